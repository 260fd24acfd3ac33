// The table of each core's data store sets.

import {getObject} from '../lib/api.js';
import {fill, h} from '../lib/dom.js';
import {shortPath} from '../lib/paths.js';
import {empty} from '../lib/properties.js';
import {control} from '../parts/controls.js';
import {Draft} from '../parts/draft.js';
import {member} from '../parts/form.js';
import {classOf, kindIcon} from '../parts/icons.js';
import {button, card, failure, nothing, objectLink, removeButton, table} from '../parts/widgets.js';

/** @param {Kind | undefined} kind */
export const hasSets = (kind) => kind?.inputs.some((input) => input.name === 'data_store_sets') ?? false;

/** @param {Page} page */
export async function setsPage(page) {
  await page.fleet.loaded;
  const cores = [...page.fleet.objects.values()].filter((o) => hasSets(page.session.kinds.find((k) => k.name === o.kind)));
  const cards = await Promise.all(cores.map((o) => getObject(o.path, page.signal).then((core) => setsCard(page, core), failure)));
  return [h('h1', {}, 'Data store sets'),
    h('p', 'muted', 'An item’s archive property names a set, which is looked up on the nearest core first. Every store in the set gets each point.'),
    cards.length > 0 ? cards : nothing('No core is in your part of the model.')];
}

/**
 * @param {Page} page
 * @param {ModelObject} core
 */
export function setsCard(page, core) {
  const draft = new Draft(page, core), body = h('div'), slot = member(draft.slot, 'data_store_sets');
  /** @type {Properties[]} */
  const sets = slot.get() ?? [];
  const stores = [...page.fleet.objects.values()].filter((o) => classOf(page.session, o.kind) === 'store');
  const update = (/** @type {() => unknown} */ step) => () => {
    step();
    slot.set(sets.length > 0 ? sets : undefined);
    draw();
  };
  draft.onsave = () => {}; // another core's table may have changes too

  const text = (/** @type {Properties} */ set, /** @type {string} */ name) => page.admin
    ? control({name, type: 'string', doc: ''}, member({get: () => set, set: () => draft.changed()}, name, true), name) : h('span', 'name', set[name]);
  const chips = (/** @type {Properties} */ set) => {
    /** @type {string[]} */
    const listed = set.stores ?? [];
    /** @type {HTMLSelectElement} */
    const select = h('select', {'aria-label': 'Add a store', 'class': 'adding', 'onchange': update(() => set.stores = [...listed, select.value])},
      h('option', {}, '+ Store'), stores.filter((o) => !listed.includes(o.path)).map((o) => h('option', {value: o.path}, shortPath(o.path))));
    return h('div', 'chips', listed.map((path) => h('span', 'chip', kindIcon(page.session, page.fleet.objects.get(path)?.kind ?? 'store'), objectLink(page, path),
      page.admin && removeButton(path, update(() => set.stores = listed.filter((other) => other !== path))))), page.admin && select);
  };
  const draw = () => fill(body, sets.length === 0 ? nothing('It has no sets of its own.') : table(['Set', 'Description', 'Stores', ''], sets.map((set, i) =>
    [text(set, 'name'), text(set, 'description'), chips(set), page.admin && removeButton(`the set ${set.name ?? ''}`, update(() => sets.splice(i, 1)))])));
  draw();
  const element = card(core.path, page.admin && button('Add a set', update(() => sets.push(empty()))), body, page.admin && draft.bar);
  element.classList.add('sets');
  return element;
}
