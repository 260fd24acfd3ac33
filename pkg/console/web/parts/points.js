// The archived points of a span, as a table and as CSV.

import {call} from '../lib/api.js';
import {csv, download} from '../lib/csv.js';
import {fill, h} from '../lib/dom.js';
import {count, moment} from '../lib/format.js';
import {nameOf} from '../lib/paths.js';
import {exactTime, millisecondsOf, qualityText, severity, typeText, valueText} from '../lib/values.js';
import {badge, button, card, failure, nothing, table} from './widgets.js';

const rowsAtOnce = 50;
/** An export is built in the browser's memory. */
const mostExported = 2_000_000;

/** @param {Point} p */
export const pointCells = (p) => [
  h('time', {title: exactTime(p.time_ns)}, moment(millisecondsOf(p.time_ns), {milliseconds: true})), h('span', 'clipped', valueText(p).slice(0, 1000)),
  h('span', 'muted', typeText(p)), badge(severity(p.quality), qualityText(p.quality))];

/** @param {Page} page */
export function rawPoints(page) {
  const body = h('div');
  /** @type {Span | undefined} */
  let listed;
  /** @type {Span} */
  let latest;

  /** @param {Point[]} earlier */
  async function load(earlier, next = '') {
    const span = listed, answer = await call('HistoryService/Raw', {span, limit: rowsAtOnce, page: next}, page.signal), points = [...earlier, ...answer.points];
    if (span !== listed) return;
    fill(body, points.length === 0 ? nothing('No points in this range.') : table(['Time', '#Value', 'Type', 'Quality'], points.map(pointCells)),
      answer.next_page && button('Show more', () => load(points, answer.next_page), 'quiet more'));
  }

  const element = card('Points, oldest first', button('Export CSV', () => exportPoints(page, latest)), body);
  element.hidden = true;
  return {
    element,
    /**
     * The export follows a range that moves with the clock. The table stays still, to be read.
     * @param {Span} span
     * @param {boolean} afresh
     */
    show(span, afresh) {
      latest = span;
      if (listed && !afresh) return;
      [listed, element.hidden] = [span, false];
      load([]).catch((error) => fill(body, failure(error)));
    },
  };
}

/**
 * @param {Page} page
 * @param {Span} span
 */
async function exportPoints(page, span) {
  const parts = [csv([['item', 'time', 'value', 'quality']])];
  for (let next = '', rows = 0; parts.length === 1 || next;) {
    const {points, next_page: following} = await call('HistoryService/Raw', {span, limit: 50_000, page: next}, page.signal);
    [next, rows] = [following, rows + points.length];
    if (rows > mostExported) throw new Error(`The range has over ${count(mostExported)} points. Choose a shorter one, or use ctl history.`);
    parts.push(csv(points.map((p) => [span.path, exactTime(p.time_ns), typeText(p) === 'null' ? '' : valueText(p), String(p.quality)])));
  }
  download(nameOf(span.path), parts);
}
