// A line with a band from its minimum to its maximum, drawn by uPlot.

import {h} from '../lib/dom.js';
import {moment, rounded} from '../lib/format.js';
import uPlot from '../uplot/uPlot.esm.js';

const height = 340;

/** @typedef {{time: number, min: number | null, mean: number | null, max: number | null}} Sample with its time in milliseconds */

/**
 * Breaks the line where points are missing for much longer than is usual.
 * @param {Sample[]} samples
 */
function withGaps(samples) {
  const steps = samples.slice(1).map((s, i) => s.time - samples[i].time), usual = steps.toSorted((a, b) => a - b)[steps.length >> 1];
  return samples.flatMap((s, i) => steps[i] > 10 * usual ? [s, {time: s.time + usual, min: null, mean: null, max: null}] : [s]);
}

/**
 * @param {AbortSignal} signal
 * @param {(from: number, to: number) => void} zoom is told what the user has dragged over
 */
export function chart(signal, zoom) {
  const element = h('div', 'chart');
  // A canvas takes no CSS variables, so a hidden element resolves them.
  const probe = element.appendChild(h('span', {hidden: true}));
  const colour = (/** @type {string} */ name) => () => {
    probe.style.color = `var(--${name})`;
    return getComputedStyle(probe).color;
  };
  const axis = {stroke: colour('muted'), font: `12px ${getComputedStyle(document.body).fontFamily}`, grid: {stroke: colour('grid'), width: 1}, ticks: {show: false}};
  /** @type {uPlot.Series} */
  const edge = {stroke: colour('band'), width: 1, points: {show: false}, value: (_, n) => n ?? '–'};
  /** @type {uPlot.Series} */
  const middle = {stroke: colour('accent'), width: 1.5, points: {fill: colour('accent'), filter: dots}, value: (_, n) => n == null ? '–' : rounded(n)};
  let span = /** @type {[number, number]} */ ([0, 1]);
  const plot = new uPlot({
    width: 600, height, ms: 1,
    scales: {x: {range: () => span}},
    axes: [
      {...axis, space: 90, values: (_, ticks, __, ___, step) => ticks.map((t) => tickLabel(t, step))},
      {...axis, values: (_, ticks) => ticks.map((n) => String(Number(n.toPrecision(14)))), size: (_, labels) => 24 + 7.5 * Math.max(3, ...(labels ?? []).map((l) => l.length))}],
    series: [
      {label: 'Time', value: (_, t) => t == null ? '–' : moment(t, {milliseconds: true})},
      {label: 'Min', ...edge}, {label: 'Mean', ...middle}, {label: 'Max', ...edge}],
    bands: [{series: [3, 1], fill: colour('band')}],
    cursor: {y: false, drag: {setScale: false, dist: 6}, bind: {dblclick: () => null}},
    hooks: {setSelect: [({select: {left, width}}) => {
      if (width > 0) zoom(plot.posToVal(left, 'x'), plot.posToVal(left + width, 'x'));
      plot.setSelect({left: 0, top: 0, width: 0, height: 0}, false);
    }]},
  }, [[], [], [], []], element);

  const resizes = new ResizeObserver(() => requestAnimationFrame(() => element.clientWidth > 0 && plot.setSize({width: element.clientWidth, height})));
  resizes.observe(element);
  matchMedia('(prefers-color-scheme: dark)').addEventListener('change', () => plot.redraw(), {signal});
  signal.addEventListener('abort', () => {
    resizes.disconnect();
    plot.destroy();
  });
  return {
    element,
    /**
     * @param {Sample[]} samples
     * @param {number} from
     * @param {number} to
     */
    show(samples, from, to) {
      const all = withGaps(samples);
      span = [from, to];
      plot.setData([all.map((s) => s.time), all.map((s) => s.min), all.map((s) => s.mean), all.map((s) => s.max)]);
    },
  };
}

/**
 * Where there is no room to mark every point, marks those that no line reaches.
 * @param {uPlot} plot
 * @param {number} series
 * @param {boolean} roomy
 */
function dots({data}, series, roomy) {
  const values = [...data[series]];
  return roomy ? null : values.flatMap((value, i) => value != null && values[i - 1] == null && values[i + 1] == null ? i : []);
}

/**
 * @param {number} time
 * @param {number} step between ticks, in milliseconds
 */
function tickLabel(time, step) {
  const [date, clock] = moment(time, {milliseconds: true}).split(' ');
  return clock === '00:00:00.000' ? date : clock.slice(0, step < 1000 ? 12 : step < 60e3 ? 8 : 5);
}
