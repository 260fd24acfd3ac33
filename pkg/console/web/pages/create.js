// The wizard for a new object: its kind, then its name and properties, then a review.

import {change} from '../lib/api.js';
import {fill, h} from '../lib/dom.js';
import {words} from '../lib/format.js';
import {address, addressOf, childOf} from '../lib/paths.js';
import {empty} from '../lib/properties.js';
import {pointOut, settle} from '../parts/form.js';
import {kindIcon} from '../parts/icons.js';
import {button, card, failure, messageOf, notice, report} from '../parts/widgets.js';
import {differences} from './changes.js';
import {propertyCards} from './properties.js';

const groups = {component: 'Components', source: 'Sources', store: 'Stores', other: 'Others'};

/** @param {number} current */
const steps = (current) => h('ol', 'steps', ['Kind', 'Properties', 'Review'].map((name, i) => h('li', {'aria-current': i === current && 'step'}, name)));

/** @param {Page} page */
export function createPage(page) {
  const {session, query} = page, under = query.get('under') ?? (session.root === '/System' ? '/System/Core' : session.root);
  const kind = session.kinds.find((k) => k.name === query.get('kind'));
  if (!page.admin) return notice('bad', 'Only an admin may create objects.');
  if (kind) return describe(page, kind, under);
  const offered = session.kinds.filter((k) => k.name !== 'Core'); // there is only ever one
  return [h('h1', {}, 'New object'), steps(0), Object.entries(groups).map(([group, title]) => [h('h2', 'heading', title),
    h('div', 'kinds', offered.filter((k) => k.class === group).map((k) => h('a', {class: 'card', href: address('create', {under, kind: k.name})},
      h('b', {}, kindIcon(session, k.name), words(k.name)), h('small', {}, k.doc))))])];
}

/**
 * @param {Page} page
 * @param {Kind} kind
 * @param {string} under
 */
function describe(page, kind, under) {
  const values = empty(), touch = () => page.unsaved.add(values);
  const name = h('input', {'name': 'name', 'aria-label': 'Name', 'autocomplete': 'off', 'oninput': touch});
  const parent = h('input', {'name': 'under', 'aria-label': 'Below', 'value': under, 'list': 'parents'});
  const components = [...page.fleet.objects.values()].filter((o) => o.journal || o.nodes.length > 0);
  const field = (/** @type {string} */ label, /** @type {string} */ doc, /** @type {Child} */ content) =>
    h('div', 'field', h('div', 'about', h('span', 'label', label), h('small', {}, doc)), content);
  const outcome = h('div'), progress = h('div', {}, steps(1)), review = h('div', 'stack');

  const request = () => {
    if (name.value.trim() === '') throw new Error('The object needs a name.');
    const path = childOf(parent.value.replace(/(?<!\^)\/$/, ''), name.value.trim());
    return {edits: [{operation: 'OPERATION_CREATE', path, kind: kind.name, properties: JSON.stringify(settle(kind.inputs, values))}]};
  };
  const turnTo = (/** @type {Child} */ content) => {
    form.hidden = Boolean(content);
    fill(review, content);
    fill(progress, steps(content ? 2 : 1));
  };
  const create = async () => {
    const wanted = request();
    report('Created.', await change(wanted));
    page.unsaved.clear();
    history.pushState(null, '', addressOf(wanted.edits[0].path));
    page.reload();
  };
  const check = async () => {
    try {
      const tried = await change({...request(), dry_run: true});
      fill(outcome);
      turnTo([card('This will happen', null, differences(page, tried.differences, false)), tried.notes.map((note) => notice('info', note)),
        h('div', 'tools', button('Back', () => turnTo(null)), button('Create', create, 'primary'))]);
    } catch (error) {
      fill(outcome, failure(error));
      pointOut(form, messageOf(error));
    }
  };
  const form = h('div', 'stack',
    card('Place', null, h('div', 'fields', field('name', 'The last step of its path.', name),
      field('below', 'The nearest component above an object runs it. Missing folders are created.', parent),
      h('datalist', {id: 'parents'}, components.map((o) => h('option', {value: o.path}))))),
    propertyCards(page, kind, {get: () => values, set: touch}),
    h('div', 'savebar', outcome, h('div', 'tools', h('a', {class: 'button', href: address('create', {under})}, 'Back'), button('Review', check, 'primary'))));
  requestAnimationFrame(() => name.focus());
  return h('div', 'stack narrow', h('h1', {}, `New ${words(kind.name)}`), h('p', 'muted', kind.doc), progress, form, review);
}
