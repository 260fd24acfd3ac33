// The changes to one object that are not saved yet, and the bar that saves them.

import {edit, getObject, refusedAs} from '../lib/api.js';
import {fill, h} from '../lib/dom.js';
import {mergePatch, parse} from '../lib/properties.js';
import {pointOut, settle} from './form.js';
import {button, messageOf, notice, report} from './widgets.js';

export class Draft {
  #page;
  #object;
  #inputs;
  #outcome = h('div');
  /** Is told how each save went, with "" for well. @type {(error: string) => void} */
  onsave = (error) => error ? pointOut(document.body, error) : this.#page.reload();
  saveButton = button('Save', () => this.#save(), 'primary');
  bar = h('div', {class: 'savebar', hidden: true}, this.#outcome,
    h('div', 'tools', h('span', 'muted', 'Changes are not saved yet.'), button('Discard', () => this.#page.reload()), this.saveButton));
  /** @type {import('./controls.js').Slot} */
  slot = {get: () => this.values, set: () => this.changed()};

  /**
   * @param {Page} page
   * @param {ModelObject} object
   */
  constructor(page, object) {
    this.#page = page;
    this.#object = object;
    this.#inputs = page.session.kinds.find((k) => k.name === object.kind)?.inputs ?? [];
    /** @type {Properties} */
    this.values = parse(object.properties);
  }

  /**
   * @param {ModelObject} object
   * @param {Properties} values
   */
  static #differ(object, values) {
    return Object.keys(mergePatch(parse(object.properties), values)).length > 0;
  }

  changed() {
    this.bar.hidden = !Draft.#differ(this.#object, this.values);
    this.#page.unsaved[this.bar.hidden ? 'delete' : 'add'](this);
  }

  /** Sends only what differs, with the revision that it was made on. */
  async #save() {
    try {
      const sent = settle(this.#inputs, this.values);
      report('Saved.', await edit(this.#object, 'SET', {properties: JSON.stringify(mergePatch(parse(this.#object.properties), sent))}));
      const stored = await getObject(this.#object.path, this.#page.signal);
      if (Draft.#differ(stored, sent)) return this.#page.reload(); // it has others' changes too, or secrets that are hidden now
      Object.assign(this.#object, stored); // the page's other controls need the new revision too
      fill(this.#outcome);
      this.changed();
      this.onsave('');
    } catch (error) {
      if (this.#page.signal.aborted) throw error; // the user has left, and must hear of it still
      const text = messageOf(error).replace(', or use --overwrite', '');
      fill(this.#outcome, notice('bad', refusedAs(error, 'Aborted') && 'Nothing was saved. ', text));
      this.onsave(text);
    }
  }
}
