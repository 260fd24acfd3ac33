// Draws a form from property declarations, so a new kind or property needs nothing here.

import {fill, h} from '../lib/dom.js';
import {empty, isSection, redacted, textOf} from '../lib/properties.js';
import {control, textArea} from './controls.js';
import {button, removeButton} from './widgets.js';

/** @typedef {import('./controls.js').Slot} Slot */

/**
 * Gives the slot of a member. A section that is not optional exists only while it has members.
 * @param {Slot} parent
 * @param {string} key
 * @param {boolean} [lasting] the parent stays when it is empty
 * @returns {Slot}
 */
export const member = (parent, key, lasting) => ({
  get: () => parent.get()?.[key],
  set(value) {
    const members = parent.get() ?? empty();
    if (value === undefined) delete members[key];
    else members[key] = value;
    parent.set(lasting || Object.keys(members).length > 0 ? members : undefined);
  },
});

export class Form {
  /** @param {boolean} editable */
  constructor(editable) {
    this.editable = editable;
  }

  /**
   * @param {Input[]} inputs
   * @param {Slot} slot of the section that has them
   * @param {string} [section] its dotted name
   * @param {boolean} [lasting]
   * @returns {HTMLElement}
   */
  fields(inputs, slot, section = '', lasting = false) {
    const rows = inputs.map((input) => this.#field(input, member(slot, input.name, lasting), section ? `${section}.${input.name}` : input.name));
    const hideReplaced = () => inputs.forEach(({unless}, i) => rows[i]?.toggleAttribute('hidden', Boolean(unless && slot.get()?.[unless])));
    hideReplaced();
    return h('div', {class: 'fields', oninput: hideReplaced}, rows);
  }

  /**
   * @param {Input} input
   * @param {Slot} slot
   * @param {string} name
   */
  #field(input, slot, name) {
    if (!this.editable && slot.get() === undefined && (input.optional || input.element || !input.members && !input.default)) return null;
    if (input.members) return this.#section(input, slot, name);
    return h('div', {'class': 'field', 'data-name': name},
      h('div', 'about', h('span', 'label', input.name, input.required && h('em', {}, 'required')), h('small', {}, input.doc)), this.#value(input, slot, name));
  }

  /**
   * @param {Input} input
   * @param {Slot} slot
   * @param {string} name
   */
  #section(input, slot, name) {
    const body = h('div'), draw = () => fill(body, (!input.optional || slot.get()) && this.fields(input.members ?? [], slot, name, input.optional));
    const heading = [h('span', 'label', input.name), h('small', {}, input.doc)];
    draw();
    if (!input.optional) return body.textContent === '' ? null : h('details', {'class': 'section', 'open': slot.get() !== undefined, 'data-name': name}, h('summary', {}, heading), body);
    let kept = slot.get() ?? empty();
    const box = h('input', {type: 'checkbox', name, checked: slot.get() !== undefined, onchange() {
      kept = slot.get() ?? kept;
      slot.set(box.checked ? kept : undefined);
      draw();
    }});
    return h('div', {'class': 'section', 'data-name': name}, h('label', 'switch', this.editable && box, heading), body);
  }

  /**
   * @param {Input} input
   * @param {Slot} slot
   * @param {string} name
   * @returns {Child}
   */
  #value(input, slot, name) {
    const {element} = input;
    if (element && !element.element) return input.type === 'list' ? this.#list(element, slot, name) : this.#map(element, slot, name);
    if (input.members) return this.fields(input.members, slot, name, true);
    if (this.editable) return control(input, slot, name);
    return h('div', slot.get() === undefined ? 'value muted' : 'value', slot.get() === redacted ? 'a stored secret' : textOf(slot.get() ?? input.default));
  }

  /**
   * @param {Input} element
   * @param {Slot} slot
   * @param {string} name
   */
  #list(element, slot, name) {
    const box = h('div', 'collection'), blank = () => element.members ? empty() : '';
    /** @type {unknown[]} */
    const list = slot.get() ?? [];
    const store = () => slot.set(list.length > 0 ? list : undefined);
    const slotAt = (/** @type {number} */ i) => ({get: () => list[i], set(/** @type {unknown} */ value) {
      list[i] = value ?? blank();
      store();
    }});
    const remover = (/** @type {number} */ i) => this.editable && removeButton(`${name}.${i}`, () => {
      list.splice(i, 1);
      store();
      draw();
    });
    const columns = element.members?.every((m) => !m.members && !m.element) ? element.members : undefined;
    const draw = () => fill(box,
      columns ? list.length > 0 && h('div', 'scroller', h('table', 'grid',
        h('tr', {}, columns.map((c) => h('th', {title: c.doc}, c.name)), h('th')),
        list.map((_, i) => h('tr', {},
          columns.map((c) => h('td', {'data-name': `${name}.${i}.${c.name}`}, this.#value(c, member(slotAt(i), c.name, true), `${name}.${i}.${c.name}`))),
          h('td', {}, remover(i))))))
        : list.map((_, i) => h('div', `with-button ${element.members ? 'element' : ''}`, this.#value(element, slotAt(i), `${name}.${i}`), remover(i))),
      this.editable && adder(name, () => {
        list.push(blank());
        store();
        draw();
      }));
    draw();
    return box;
  }

  /**
   * @param {Input} element
   * @param {Slot} slot
   * @param {string} name
   */
  #map(element, slot, name) {
    const box = h('div', 'collection'), entries = Object.entries(slot.get() ?? {});
    const store = () => {
      const named = entries.filter(([key, value]) => key !== '' || value !== '');
      slot.set(named.length > 0 ? Object.assign(empty(), Object.fromEntries(named)) : undefined);
    };
    const slotOf = (/** @type {unknown[]} */ entry, /** @type {number} */ part) => ({get: () => entry[part], set(/** @type {unknown} */ value) {
      entry[part] = value ?? '';
      store();
    }});
    const draw = () => fill(box,
      entries.map((entry, i) => h('div', 'pair',
        this.editable ? Object.assign(textArea(entry[0], slotOf(entry, 0).set), {placeholder: 'name', ariaLabel: `a name in ${name}`}) : h('div', 'value', entry[0]),
        this.#value(element, slotOf(entry, 1), `${name}.${entry[0]}`),
        this.editable && removeButton(`${name}.${entry[0]}`, () => {
          entries.splice(i, 1);
          store();
          draw();
        }))),
      this.editable && adder(name, () => {
        entries.push(['', '']);
        draw();
      }));
    draw();
    return box;
  }
}

/**
 * @param {string} name
 * @param {() => void} add
 */
const adder = (name, add) => Object.assign(button('+ Add', add, 'quiet add'), {ariaLabel: `Add to ${name}`});

/**
 * Gives a copy of a form's values that is fit to send: without those that another stands in for.
 * @param {Input[]} inputs
 * @param {Properties} values
 */
export function settle(inputs, values) {
  /** @type {(input: Input | undefined, value: unknown) => unknown} */
  const copy = (input, value) => {
    if (Array.isArray(value)) return value.map((v) => copy(input?.element, v));
    return isSection(value) ? settle(input?.members ?? [], value) : value;
  };
  const settled = empty();
  for (const [key, value] of Object.entries(values)) {
    const input = inputs.find((candidate) => candidate.name === key);
    if (!input?.unless || !values[input.unless]) settled[key] = copy(input, value);
  }
  return settled;
}

/**
 * Marks the field that an error names, and brings it into view.
 * @param {Element} form
 * @param {string} error
 */
export function pointOut(form, error) {
  const places = [...form.querySelectorAll('[data-name]')], nameOf = (/** @type {Element} */ place) => place.getAttribute('data-name') ?? '';
  const named = places.findLast((place) => ` ${error}`.includes(` ${nameOf(place)}:`) || ` ${error}`.includes(` ${nameOf(place)}.`));
  for (const place of places) place.classList.toggle('faulty', place === named);
  for (let around = named?.closest('details'); around; around = around.parentElement?.closest('details')) around.open = true;
  named?.scrollIntoView({block: 'center'});
}
