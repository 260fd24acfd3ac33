// The control for each type of property that holds one value. The node checks what is typed, so nothing here does.

import {h} from '../lib/dom.js';
import {parse, redacted, textOf} from '../lib/properties.js';
import {removeButton} from './widgets.js';

/**
 * Where a value is kept. Undefined means that it is not set.
 * @typedef {{get(): any, set(value: unknown): void}} Slot
 */

/** The properties that hold Lua or an Avro schema. */
const source = /(script|schema)$|^script_libraries\./;

/** @type {Record<string, string>} */
const examples = {'duration': 'such as 5s', 'size': 'such as 16MiB', 'value type': 'such as float64'};

/**
 * @param {Input} input
 * @param {Slot} slot
 * @param {string} name dotted
 */
export function control(input, slot, name) {
  const element = choose(input, slot, name), field = element.querySelector('textarea') ?? element;
  Object.assign(field, {name, ariaLabel: name, spellcheck: false});
  return element;
}

/**
 * @param {Input} input
 * @param {Slot} slot
 * @param {string} name
 * @returns {HTMLElement}
 */
function choose(input, slot, name) {
  const store = (/** @type {string} */ text) => slot.set(text === '' ? undefined : typed(input, text));
  if (input.secret || slot.get() === redacted) return secret(slot);
  if (input.type === 'bool') {
    const box = h('input', {type: 'checkbox', checked: slot.get() ?? input.default === 'true'});
    box.onchange = () => slot.set(String(box.checked) === input.default ? undefined : box.checked);
    return box;
  }
  if (input.enum) {
    const select = h('select', {}, h('option', {value: ''}, input.default && `(${input.default})`), input.enum.map((value) => h('option', {}, value)));
    return Object.assign(select, {value: textOf(slot.get()), onchange: () => store(select.value)});
  }
  // The default is filled in, since an empty string is another value.
  if (input.type === 'string' && input.default) return textArea(slot.get() ?? input.default, (text) => slot.set(text === input.default ? undefined : text));
  const range = [input.min && `from ${input.min}`, input.max && `to ${input.max}`].filter(Boolean).join(' ');
  const area = textArea(shown(input, slot.get()), store, source.test(name));
  return Object.assign(area, {placeholder: input.default ?? examples[input.type] ?? '', title: range});
}

/** @param {Input} input */
const isJSON = (input) => input.type === 'value' || input.element !== undefined;

/**
 * Text that does not fit its type stays a string, for the node to refuse.
 * @param {Input} input
 * @param {string} text
 */
function typed(input, text) {
  if (input.type === 'string') return text;
  try {
    return isJSON(input) || input.type === 'integer' ? parse(text) : text.trim();
  } catch {
    return text;
  }
}

/**
 * The reverse of typed: a string that would read as JSON gets quotes.
 * @param {Input} input
 * @param {unknown} value
 */
const shown = (input, value) => isJSON(input) && typeof value === 'string' && typed(input, value) !== value ? JSON.stringify(value) : textOf(value);

/**
 * Any string may need several lines, but Enter starts the second only with Shift, unless it is source code.
 * @param {string} value
 * @param {(text: string) => void} changed
 */
export function textArea(value, changed, isSource = false) {
  const area = h('textarea', {rows: 1, autocomplete: 'off', autocapitalize: 'off'});
  const fit = () => area.classList.toggle('lines', isSource || area.value.includes('\n'));
  area.value = value;
  area.onkeydown = (event) => {
    if (event.key === 'Enter' && !event.shiftKey && !area.classList.contains('lines')) event.preventDefault();
  };
  area.oninput = () => {
    fit();
    changed(area.value);
  };
  fit();
  return area;
}

/**
 * A stored secret stays as it is unless the user types another or removes it. A reference to one on the host is no secret.
 * @param {Slot} slot
 */
function secret(slot) {
  let untouched = slot.get() === redacted ? redacted : undefined;
  const area = textArea(untouched ? '' : textOf(slot.get()), (text) => {
    area.classList.add('masked');
    slot.set(text || untouched);
  });
  area.placeholder = untouched ? 'Stored. Type to replace it' : '';
  area.classList.toggle('masked', !area.value.startsWith('$'));
  const remove = removeButton('the stored secret', () => {
    [untouched, area.value, area.placeholder] = [undefined, '', ''];
    slot.set(undefined);
    remove.remove();
  });
  return h('div', 'with-button', area, untouched && remove);
}
