// An item's live value, its trend, and its raw points.

import {call, poll, refusedAs} from '../lib/api.js';
import {fill, h, patch} from '../lib/dom.js';
import {count, duration, moment, rounded} from '../lib/format.js';
import {address} from '../lib/paths.js';
import {millisecondsOf, plotted, qualityText, severity, typeText, valueText} from '../lib/values.js';
import {chart} from '../parts/chart.js';
import {rawPoints} from '../parts/points.js';
import {badge, button, card, failure, messageOf, notice, objectLink} from '../parts/widgets.js';

const minute = 60e3, hour = 60 * minute, day = 24 * hour;
const liveSamples = 3600;

/** @type {(length: number) => (now: number) => number[]} */
const last = (length) => (now) => [now - length, now];

/** @type {Map<string, (now: number) => number[]>} */
const ranges = new Map(Object.entries({
  '5 min': last(5 * minute), '1 h': last(hour), '8 h': last(8 * hour), '24 h': last(day),
  'Yesterday': (/** @type {number} */ now) => [-24, 0].map((hours) => new Date(now).setHours(hours, 0, 0, 0)),
  '7 d': last(7 * day), '30 d': last(30 * day), '1 y': last(365 * day),
}));

/** @param {Tab} tab */
export function itemTab(tab) {
  const {path} = tab.object, current = h('div', 'card current'), trend = trendOf(tab);
  poll(tab.signal, 1000, async () => {
    const {point} = await call('PointService/Read', {path}, tab.signal), time = millisecondsOf(point.time_ns), text = valueText(point);
    const fact = (/** @type {string} */ label, /** @type {Child} */ value) => h('div', {}, h('dt', {}, label), h('dd', {}, value));
    patch(current, h('output', text.length > 24 ? 'long' : '', text.slice(0, 10_000), text.length > 10_000 && '…', h('small', {}, ` ${tab.entry.units}`)),
      h('dl', {}, fact('Quality', badge(severity(point.quality), qualityText(point.quality))), fact('Time', moment(time, {milliseconds: true})),
        fact('Age', duration((tab.fleet.now() - time) / 1000)), fact('Type', typeText(point)), fact('Data store set', tab.entry.archive)));
    trend.sample(time, severity(point.quality) === 'bad' ? null : plotted(point));
  }, (error) => patch(current, refusedAs(error, 'NotFound') ? h('p', 'muted', messageOf(error)) : failure(error)));
  return [current, trend.element];
}

/** @param {Tab} tab */
function trendOf(tab) {
  const {path} = tab.object, choices = h('div', 'choices'), note = h('div'), summary = h('div', 'summary'), raw = rawPoints(tab);
  const plot = chart(tab.signal, (from, to) => choose({from: String(Math.floor(from)), to: String(Math.ceil(to))}));
  const bounds = ['From', 'To'].map((label) => h('input', {'type': 'datetime-local', 'step': 1, 'aria-label': label, 'onchange'() {
    const [from, to] = bounds.map((input) => Date.parse(input.value));
    if (from < to) choose({from: String(from), to: String(to)});
  }}));
  /** What the page has seen itself, for an item that no archive has. @type {import('../parts/chart.js').Sample[]} */
  const seen = [];
  let chosen = Object.fromEntries([...tab.query].filter(([key]) => ['range', 'from', 'to'].includes(key)));
  let unarchived = false, loading = new AbortController(), dueAt = 0;

  const isFixed = () => Number.isSafeInteger(Number(chosen.from)) && Number(chosen.from) < Number(chosen.to);
  const rangeName = () => isFixed() ? '' : ranges.has(chosen.range) ? chosen.range : '1 h';

  /** @param {Record<string, string>} choice */
  function choose(choice) {
    chosen = choice;
    history.replaceState(null, '', address('object', {path, ...choice}));
    load(true);
  }

  /** @param {boolean} afresh */
  async function load(afresh) {
    loading.abort();
    loading = new AbortController();
    const signal = AbortSignal.any([tab.signal, loading.signal]), now = tab.fleet.now();
    const [from, to] = ranges.get(rangeName())?.(now) ?? [Number(chosen.from), Number(chosen.to)];
    const span = {path, from_ns: `${Math.floor(from)}000000`, to_ns: `${Math.ceil(to)}000000`};
    dueAt = to < now ? Infinity : Date.now() + Math.max(2000, (to - from) / 720);
    patch(choices, [...ranges.keys()].map((range) => Object.assign(button(range, () => choose({range})), {ariaPressed: String(range === rangeName())})));
    bounds.forEach((input, i) => input !== document.activeElement && (input.value = moment([from, to][i]).replace(' ', 'T')));
    try {
      const [trend, whole] = await Promise.all([600, 1].map((intervals) => call('HistoryService/Aggregate', {span, intervals}, signal)));
      plot.show(trend.intervals.map((i) => ({
        time: millisecondsOf(i.first?.time_ns ?? i.start_ns), min: plotted(i.min), max: plotted(i.max), mean: Number.isFinite(i.mean) ? Number(i.mean) : null,
      })), from, to);
      plot.element.hidden = whole.intervals.some((all) => all.first && !all.min); // such as text
      patch(summary, sumUp(whole.intervals[0]), h('span', {}, 'from ', objectLink(tab, trend.archive)));
      fill(note);
      raw.show(span, afresh);
    } catch (error) {
      if (signal.aborted) return;
      unarchived = refusedAs(error, 'FailedPrecondition');
      dueAt = unarchived ? Infinity : Date.now() + 5000;
      plot.element.hidden = !unarchived;
      fill(summary);
      fill(note, unarchived ? notice('info', `This shows one value a second since you opened the page: ${messageOf(error)}`) : failure(error));
      element.classList.toggle('unarchived', unarchived);
    }
  }

  const element = h('div', 'stack', card('Trend', [choices, h('span', 'bounds', bounds[0], '–', bounds[1])], note, plot.element, summary), raw.element);
  load(true);
  poll(tab.signal, 500, async () => Date.now() >= dueAt && load(false), () => {});
  return {
    element,
    /**
     * @param {number} time
     * @param {number | null} value
     */
    sample(time, value) {
      if (time > (seen.at(-1)?.time ?? -Infinity) && seen.push({time, min: null, mean: value, max: null}) > liveSamples) seen.shift();
      const end = seen[seen.length - 1].time;
      if (unarchived) plot.show(seen, Math.min(seen[0].time, end - minute), end);
    },
  };
}

/** @param {Interval | undefined} all */
function sumUp(all) {
  if (!all) return h('span', {}, 'No points in this range');
  const figure = (/** @type {string} */ label, /** @type {Child} */ value) => h('span', {}, `${label} `, h('b', {}, value));
  return [figure('Points', count(Number(all.count) + Number(all.bad))), all.bad !== '0' && figure('Not usable', count(all.bad)),
    all.min && all.max && [figure('Min', valueText(all.min)), figure('Mean', rounded(Number(all.mean))), figure('Max', valueText(all.max))]];
}
