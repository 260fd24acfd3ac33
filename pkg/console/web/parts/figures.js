// Shows a status's figures, alike on the map and on an object's page.

import {h, svg} from '../lib/dom.js';
import {behindAfter} from '../lib/fleet.js';
import {bytes, duration, roughly} from '../lib/format.js';
import {lineOf} from '../lib/lua.js';
import {addressOf} from '../lib/paths.js';

/** @typedef {import('../lib/fleet.js').Figures} Figures */

/** @param {Figures} figures */
export const isBehind = ({age = 0}) => age >= behindAfter;

/** @param {number | undefined} rate */
export const perSecond = (rate) => [roughly(rate), rate !== undefined && h('small', {}, '/s')];

/** @param {Figures} figures */
export function backlog(figures) {
  const title = figures.stale && 'Last known: a source is out of reach';
  return h('span', {class: `${isBehind(figures) ? 'behind' : ''} ${figures.stale ? 'stale' : ''}`, title}, roughly(figures.queued));
}

/** @param {Figures} figures */
export const age = (figures) => h('span', isBehind(figures) ? 'behind' : '', duration(figures.age));

/** @param {JournalStatus | undefined} journal */
export const secondsUntilFull = (journal) => journal?.time_until_full ? parseFloat(journal.time_until_full) : Infinity;

/** @param {JournalStatus | undefined} journal */
export const fillsSoon = (journal) => secondsUntilFull(journal) < 86400;

/** @param {JournalStatus | undefined} journal */
export const untilFull = (journal) => journal && !journal.time_until_full ? 'never' : duration(journal?.time_until_full);

/** @param {JournalStatus} journal */
export function gauge({bytes: used, max_bytes: max}) {
  return h('meter', {value: used, max, low: 0.7 * Number(max), high: 0.9 * Number(max), optimum: 0, title: `${bytes(used)} of ${bytes(max)}`});
}

/** Leads to the line where a buffer's script failed, if it did. @param {ObjectStatus} status */
export function errorLink({path, kind, last_error: error}) {
  const line = kind === 'Buffer' ? lineOf(error) : 0;
  return line > 0 && h('a', {class: 'go', href: addressOf(path, 'script')}, `Go to line ${line}`);
}

/** @param {(number | undefined)[]} values */
export function sparkline(values) {
  const known = values.filter((v) => v !== undefined), top = 1.1 * Math.max(1, ...known);
  const points = known.map((v, i) => `${(100 * i / (known.length - 1)).toFixed(1)},${(29 - 28 * v / top).toFixed(1)}`).join(' ');
  return svg('svg', {'class': 'sparkline', 'viewBox': '0 0 100 30', 'preserveAspectRatio': 'none', 'aria-hidden': 'true'},
    known.length > 1 && [svg('polygon', {points: `0,30 ${points} 100,30`}), svg('polyline', {points})]);
}
