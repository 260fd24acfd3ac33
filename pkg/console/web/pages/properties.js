import {h} from '../lib/dom.js';
import {Draft} from '../parts/draft.js';
import {Form} from '../parts/form.js';
import {card} from '../parts/widgets.js';

/**
 * Draws all of a kind's properties, its own first.
 * @param {Page} page
 * @param {Kind} kind
 * @param {import('../parts/controls.js').Slot} slot
 */
export function propertyCards({admin, session}, kind, slot) {
  const form = new Form(admin), common = kind.inputs.filter((input) => session.common.includes(input.name));
  const own = kind.inputs.filter((input) => !common.includes(input));
  return h('div', 'stack', own.length > 0 && card('Settings', null, form.fields(own, slot)), card('General', null, form.fields(common, slot)));
}

/** @param {Tab} tab */
export function propertiesTab(tab) {
  const draft = new Draft(tab, tab.object);
  return h('div', 'stack narrow', propertyCards(tab, tab.kind, draft.slot), tab.admin && draft.bar);
}
