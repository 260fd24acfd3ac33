// The map itself: components on the left, grouped by core, stores on the right, and a wire for each flow.

import {h, patch, svg} from '../lib/dom.js';
import {total} from '../lib/fleet.js';
import {counted, duration, roughly, words} from '../lib/format.js';
import {addressOf, lineage, nameOf, parentOf, shortPath} from '../lib/paths.js';
import {age, backlog, fillsSoon, gauge, isBehind, perSecond, secondsUntilFull, untilFull} from './figures.js';
import {classOf, icon, kindIcon} from './icons.js';
import {light, objectLink} from './widgets.js';

/** With more rows than this, each core starts folded into one. */
const unfoldedRows = 24;
const storeGap = 10;

/**
 * A component, source or store. One beyond the user's reach has no status.
 * @typedef {{path: string, status?: ObjectStatus}} Stop
 * @typedef {{head: Stop, members: Stop[]}} Site
 * @typedef {import('../lib/fleet.js').Flow} Flow
 */

/**
 * Sorts all that the fleet knows into sites and stores. A broker stands for its topics, while they are well.
 * @param {Page} page
 */
function arrange({fleet, session}) {
  /** @type {Map<string, Site>} */
  const sites = new Map();
  /** @type {Stop[]} */
  const stores = [];
  const known = [...fleet.objects.values()].filter((o) => o.kind !== 'Topic' || o.state === 'bad').sort((a, b) => byPath(a.path, b.path));
  for (const status of known) {
    const stop = {path: status.path, status}, site = lineage(status.path).map((path) => sites.get(path)).findLast(Boolean);
    if (classOf(session, status.kind) === 'store') stores.push(stop);
    else if (site && !status.kind.endsWith('Core')) site.members.push(stop);
    else sites.set(status.path, {head: stop, members: []});
  }
  for (const {source, store} of fleet.flows) {
    if (!fleet.objects.has(source)) sites.set(source, {head: {path: source}, members: []});
    if (!stores.some((s) => s.path === store)) stores.push({path: store, status: fleet.objects.get(store)});
  }
  return {sites: [...sites.values()], stores};
}

const {compare} = new Intl.Collator('en', {numeric: true});

/**
 * Puts Line2 before Line10, and what is below an object right after it.
 * @param {string} a
 * @param {string} b
 */
function byPath(a, b) {
  const [left, right] = [lineage(a), lineage(b)], fork = left.findIndex((step, i) => step !== right[i]);
  return fork < 0 || fork >= right.length ? left.length - right.length : compare(left[fork], right[fork]) || (left[fork] < right[fork] ? -1 : 1);
}

/** @param {Page} page */
export function network(page) {
  const left = h('div', 'sites'), wires = svg('svg', {'class': 'wires', 'aria-hidden': 'true'}), right = h('div', 'stores');
  /** The sites that the user has folded or unfolded. @type {Map<string, boolean>} */
  const chosen = new Map();
  /** The flows from each row. @type {Map<string, Flow[]>} */
  const outgoing = new Map();
  let pointedAt = '';

  const pointing = (/** @type {string} */ path) => ({'data-path': path, 'onpointerenter': () => point(path), 'onpointerleave': () => point('')});
  const point = (/** @type {string} */ path) => {
    pointedAt = path;
    connect();
  };

  /**
   * @param {Stop} stop
   * @param {Stop[]} covered those whose figures the row adds up
   * @param {Child} lead
   */
  function row({path, status}, covered, lead) {
    const flows = page.fleet.flows.filter((f) => covered.some((c) => c.path === f.source)), figures = total(flows);
    const journals = covered.flatMap((c) => c.status?.journal ?? []), share = (/** @type {JournalStatus} */ j) => Number(j.bytes) / Number(j.max_bytes);
    const [soonest] = journals.toSorted((a, b) => secondsUntilFull(a) - secondsUntilFull(b)), [fullest] = journals.toSorted((a, b) => share(b) - share(a));
    const isComponent = !status || classOf(page.session, status.kind) === 'component', idle = flows.length === 0;
    outgoing.set(path, flows);
    return h('div', {class: `stop ${isComponent ? '' : 'feeder'}`, ...pointing(path)},
      h('span', 'title', lead, status && [light(status.state), kindIcon(page.session, status.kind)], objectLink(page, path, nameOf(path))),
      isComponent ? [
        [perSecond(figures.inRate), perSecond(figures.outRate), backlog(figures), age(figures)].map((figure) => h('span', 'number', !idle && figure)),
        h('span', 'journal', fullest && gauge(fullest), h('span', fillsSoon(soonest) ? 'behind' : 'muted', untilFull(soonest))),
      ] : h('span', 'remark', status.state === 'bad' ? status.last_error : words(status.kind)));
  }

  /**
   * @param {Site} site
   * @param {boolean} crowded
   */
  function siteCard({head, members}, crowded) {
    const unfolded = chosen.get(head.path) ?? !crowded;
    const onclick = () => {
      chosen.set(head.path, !unfolded);
      draw();
    };
    const toggle = members.length > 0 ? h('button', {'class': 'toggle', 'aria-label': nameOf(head.path), 'aria-expanded': String(unfolded), onclick}, icon('chevron')) : h('span', 'toggle');
    const indent = (/** @type {Stop} */ stop) => h('span', members.some((m) => m !== stop && lineage(stop.path).includes(m.path)) ? 'indent deep' : 'indent');
    return h('div', 'card site', row(head, unfolded ? [head] : [head, ...members], toggle),
      unfolded ? members.map((member) => row(member, [member], indent(member))) : members.length > 0 && h('div', 'lights',
        members.filter(({status}) => status?.state === 'bad' || classOf(page.session, status?.kind ?? '') === 'component').map(lamp)));
  }

  /** Stands for a member of a folded site. @param {Stop} stop */
  function lamp({path, status}) {
    const behind = status?.state === 'good' && page.fleet.flows.some((f) => f.source === path && isBehind(f));
    const title = `${nameOf(path)}: ${behind ? 'behind' : status?.state}`;
    return h('a', {'href': addressOf(path), 'class': `light ${behind ? 'warn' : status?.state}`, title, 'aria-label': title});
  }

  /** @param {Stop} stop */
  function storeCard({path, status}) {
    const flows = page.fleet.flows.filter((f) => f.store === path), figures = total(flows), aside = Number(status?.aside_entries ?? 0);
    return h('div', {class: `card store ${status?.state ?? ''}`, ...pointing(path)},
      h('div', 'title', status && [light(status.state), kindIcon(page.session, status.kind)], objectLink(page, path, nameOf(path)),
        h('small', 'name', shortPath(parentOf(path)))),
      h('div', 'facts', flows.length === 0 ? 'no flows' : [h('span', {}, perSecond(figures.outRate)), h('span', {}, backlog(figures), ' queued'),
        isBehind(figures) && age(figures), aside > 0 && h('a', {class: 'behind', href: addressOf(path, 'aside')}, `${roughly(aside)} set aside`)]));
  }

  function draw() {
    const {sites, stores} = arrange(page), crowded = sites.reduce((n, site) => n + 1 + site.members.length, 0) > unfoldedRows;
    outgoing.clear();
    patch(left, sites.length > 0 && h('div', 'stop heading', h('span', {}, 'Component'), ['In', 'Out', 'Backlog', 'Oldest', 'Journal full in'].map((text) => h('span', 'number', text))),
      sites.map((site) => siteCard(site, crowded)));
    patch(right, stores.length > 0 && h('div', 'heading', counted(stores.length, 'store')), stores.map(storeCard));
    connect();
  }

  /** Puts each store level with its sources, as far as there is room, and draws the wires. */
  function connect() {
    const top = left.getBoundingClientRect().top;
    const middles = new Map(stopsIn(left).map(([path, element]) => {
      const box = element.getBoundingClientRect();
      return [path, box.top - top + box.height / 2];
    }));
    const links = [...outgoing].flatMap(([from, flows]) =>
      [...Map.groupBy(flows, (f) => f.store)].map(([to, bundle]) => ({from, to, flows: bundle, y: middles.get(from) ?? 0})));
    const cards = stopsIn(right).map(([path, element]) => {
      const levels = links.filter((l) => l.to === path).map((l) => l.y), host = lineage(path).findLast((above) => middles.has(above));
      const wish = levels.length > 0 ? levels.reduce((a, b) => a + b) / levels.length : middles.get(host ?? '') ?? 0;
      return {path, element, height: element.offsetHeight, wish};
    }).sort((a, b) => a.wish - b.wish);
    const ends = new Map();
    let free = left.firstElementChild?.clientHeight ?? 0, needed = cards.reduce((sum, c) => sum + c.height + storeGap, -storeGap);
    for (const {path, element, height, wish} of cards) {
      const y = Math.max(free, Math.min(wish - height / 2, left.offsetHeight - needed));
      element.style.top = `${y}px`;
      ends.set(path, y + height / 2);
      [free, needed] = [y + height + storeGap, needed - height - storeGap];
    }
    right.style.minHeight = `${free}px`;
    const isPointedAt = (/** @type {{from: string, to: string}} */ link) => link.from === pointedAt || link.to === pointedAt, singled = links.some(isPointedAt);
    const urgency = (/** @type {{flows: Flow[]}} */ link) => Number(isBehind(total(link.flows))); // which draws a wire over the others
    patch(wires, links.sort((a, b) => urgency(a) - urgency(b)).map((link) => wire(link, ends.get(link.to), singled && !isPointedAt(link))));
  }

  /**
   * @param {{from: string, to: string, flows: Flow[], y: number}} link
   * @param {number} end
   * @param {boolean} dim
   */
  function wire({from, to, flows, y}, end, dim) {
    const figures = total(flows), width = wires.clientWidth, rate = figures.outRate ?? 0;
    const classes = Object.entries({
      moving: rate > 0, behind: isBehind(figures), bad: page.fleet.objects.get(to)?.state === 'bad', broken: !flows.some((f) => f.connected), dim,
    }).flatMap(([name, holds]) => holds ? name : []);
    return svg('g', classes.join(' '),
      svg('title', {}, `${shortPath(from)} → ${shortPath(to)}: ${roughly(figures.outRate)}/s, ${roughly(figures.queued)} queued, oldest ${duration(figures.age)}`),
      svg('path', {'d': `M0 ${y}C${width / 2} ${y} ${width / 2} ${end} ${width - 6} ${end}`, 'stroke-width': (1.5 + Math.log10(1 + rate) / 3).toFixed(1)}),
      svg('circle', {cx: 0, cy: y, r: 3}), svg('polygon', {points: `${width - 8},${end - 4.5} ${width},${end} ${width - 8},${end + 4.5}`}));
  }

  const resizes = new ResizeObserver(() => requestAnimationFrame(connect));
  resizes.observe(left);
  page.signal.addEventListener('abort', () => resizes.disconnect());
  page.fleet.watch(page.signal, draw);
  return h('div', 'network', left, wires, right);
}

/**
 * @param {Element} column
 * @returns {[string, HTMLElement][]}
 */
const stopsIn = (column) => [...column.querySelectorAll('div')].flatMap((element) => element.dataset.path ? [[element.dataset.path, element]] : []);
