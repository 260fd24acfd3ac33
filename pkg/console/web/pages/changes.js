// The change log.

import {change, collect} from '../lib/api.js';
import {fill, h} from '../lib/dom.js';
import {count, counted, moment} from '../lib/format.js';
import {shortPath} from '../lib/paths.js';
import {parse, textOf} from '../lib/properties.js';
import {dialog} from '../parts/dialog.js';
import {button, card, failure, nothing, objectLink, report} from '../parts/widgets.js';

const step = 30;
const mostDifferences = 500;

/** @type {Record<string, string[]>} */
const filters = {
  'All changes': [], 'Edits': ['edit', 'undo', 'removal', 'attach'], 'Users and nodes': ['user', 'token', 'join', 'cluster', 'address'], 'By scripts and pushes': ['script', 'items'],
};

/** @param {Page} page */
export const changesPage = async (page) => [h('h1', {}, 'Changes'), await changeLog(page, '')];

/**
 * @param {Page} page
 * @param {string} path
 */
export async function changeLog(page, path) {
  const list = h('div'), search = () => load(step).catch((error) => fill(list, failure(error)));
  const user = h('input', {'type': 'search', 'placeholder': 'User', 'aria-label': 'User', 'onchange': search});
  const filter = h('select', {'aria-label': 'Which changes', 'onchange': search}, Object.keys(filters).map((name) => h('option', {}, name)));
  /** @param {number} limit */
  async function load(limit) {
    const entries = await read(page, {path, user: user.value.trim(), actions: filters[filter.value], limit: limit + 1});
    fill(list, entries.length === 0 && nothing('The log has no such changes.'), entries.slice(0, limit).map((e, i) => entry(page, e, i === 0)),
      entries.length > limit && button('Show older changes', () => load(2 * limit), 'quiet more'));
  }
  await search();
  return card('Newest first', [user, filter], list);
}

/** @typedef {LogEntry & {differences: Difference[]}} Recorded */

/**
 * @param {Page} page
 * @param {object} request
 */
async function read(page, request) {
  /** @type {Recorded[]} */
  const entries = [];
  for (const answer of await collect('ModelService/ListChanges', request, page.signal)) {
    if (answer.entry) entries.push({...answer.entry, differences: []});
    const last = entries[entries.length - 1];
    last.differences = last.differences.concat(answer.differences);
  }
  return entries;
}

/**
 * @param {Page} page
 * @param {Recorded} e
 * @param {boolean} open
 */
function entry(page, e, open) {
  const [first] = e.differences, body = h('div', {}, differences(page, e.differences));
  const gist = e.count === '1' && first
    ? [`${first.action} ${first.name && `${first.kind.toLowerCase()} ${first.name} of `}`, h('b', {}, shortPath(first.path)), h('span', 'muted', ` ${first.properties.map((p) => p.name).join(', ')}`)]
    : [`${e.partial ? 'at least ' : ''}${counted(e.count, 'difference')} in `, h('b', {}, shortPath(e.path))];
  const showAll = async () => fill(body, differences(page, (await read(page, {id: e.id}))[0].differences));
  const undo = async () => dialog(`Undo change ${e.id}?`, differences(page, (await change({undo: e.id, dry_run: true})).differences, false), {label: 'Undo', async work() {
    report('Undone.', await change({undo: e.id}));
    page.reload();
  }});
  return h('details', {class: 'change', open},
    h('summary', {}, h('span', 'muted', `#${e.id}`), h('time', {}, moment(e.time)), h('span', 'name', e.user || shortPath(e.node) || 'the master'),
      h('span', 'name', h('span', 'tag', e.undoes === '0' ? e.action : `undoes #${e.undoes}`), gist)),
    body, h('div', 'tools', Number(e.count) > e.differences.length && button('Show more of it', showAll),
      page.admin && ['edit', 'undo'].includes(e.action) && button('Undo…', undo)));
}

/**
 * @param {Page} page
 * @param {Difference[]} list
 * @param {boolean} [linked]
 */
export function differences(page, list, linked = true) {
  return h('div', 'differences', list.slice(0, mostDifferences).map((d) => [
    h('p', {}, `${d.action} ${d.kind} ${d.name} `, d.old_path && `${d.old_path} → `, linked && d.action !== 'removed' ? objectLink(page, d.path, d.path) : h('b', 'name', d.path)),
    d.properties.map((p) => h('div', 'property', h('code', {}, p.name), h('div', {}, changedLines(p.old, p.new)))),
  ]), list.length > mostDifferences && h('p', 'muted', `and ${count(list.length - mostDifferences)} more: see ctl log`));
}

/**
 * Leaves out the lines at both ends that are the same, so that an edit of a long script stands out.
 * @param {string} before JSON, or ""
 * @param {string} after
 */
function changedLines(before, after) {
  const [old, now] = [before, after].map(linesOf), shorter = Math.min(old.length, now.length);
  let start = 0, end = 0;
  while (shorter > 1 && start < shorter && old[start] === now[start]) start++;
  while (shorter > 1 && start + end < shorter && old.at(-1 - end) === now.at(-1 - end)) end++;
  const [gone, added] = [old, now].map((lines) => lines.slice(start, lines.length - end));
  return [start + end > 0 && h('small', {}, `at line ${start + 1}`), gone.length > 0 && h('del', {}, gone.join('\n')), added.length > 0 && h('ins', {}, added.join('\n'))];
}

/** @param {string} json */
function linesOf(json) {
  try {
    return textOf(parse(json)).split('\n');
  } catch {
    return json === '' ? [] : [json]; // the log cuts long values short
  }
}
