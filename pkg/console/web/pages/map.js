// The first page: the totals, what needs attention, and the map.

import {h, patch} from '../lib/dom.js';
import {total} from '../lib/fleet.js';
import {count, duration, roughly} from '../lib/format.js';
import {addressOf, shortPath} from '../lib/paths.js';
import {backlog, errorLink, fillsSoon, isBehind, perSecond, secondsUntilFull, sparkline, untilFull} from '../parts/figures.js';
import {classOf} from '../parts/icons.js';
import {network} from '../parts/network.js';
import {button, light, nothing, objectLink, tile} from '../parts/widgets.js';

const troublesAtFirst = 3;

/** @param {Page} page */
export function mapPage(page) {
  const summary = h('div', 'tiles'), attention = h('div', 'card attention'), rest = h('div');
  let showAll = false;
  const draw = () => {
    const found = troubles(page), hidden = showAll || found.length <= troublesAtFirst + 1 ? 0 : found.length - troublesAtFirst;
    patch(summary, tiles(page));
    patch(attention, found.slice(0, found.length - hidden), hidden > 0 && button(`Show ${count(hidden)} more`, () => {
      showAll = true;
      draw();
    }, 'quiet more'));
    patch(rest, page.fleet.objects.size === 0 && nothing('No component, store or source is in ', h('a', {href: addressOf(page.session.root)}, page.session.root), '.'));
  };
  page.fleet.watch(page.signal, draw);
  return [h('h1', 'unseen', 'Map'), summary, attention, network(page), rest];
}

/** @param {Page} page */
function tiles(page) {
  const {flows, past, objects} = page.fleet, all = total(flows);
  const components = [...objects.values()].filter((o) => classOf(page.session, o.kind) === 'component');
  const unwell = ['bad', 'offline', 'disabled'].flatMap((state) => {
    const n = components.filter((o) => o.state === state).length;
    return n > 0 ? `${count(n)} ${state}` : [];
  });
  const oldest = flows.find((f) => f.age !== undefined && f.age === all.age);
  const [fullest] = components.toSorted((a, b) => secondsUntilFull(a.journal) - secondsUntilFull(b.journal)).filter((o) => o.journal);
  return [
    tile('Components', [count(components.filter((o) => o.state === 'good').length), h('small', {}, ` of ${count(components.length)} good`)], unwell.join(', ')),
    tile('Delivering', perSecond(all.outRate), sparkline(past.map((p) => p.outRate))),
    tile('Backlog', [backlog(all), h('small', {}, ' points')], sparkline(past.map((p) => p.queued)), isBehind(all) ? 'warn' : ''),
    tile('Oldest point', duration(all.age), oldest ? ['for ', objectLink(page, oldest.store)] : 'nothing waits', isBehind(all) ? 'warn' : ''),
    tile('First journal full', untilFull(fullest?.journal), fullest?.journal?.time_until_full ? objectLink(page, fullest.path) : 'at the present rate',
      fillsSoon(fullest?.journal) ? 'warn' : ''),
  ];
}

/** Gives a row for each fault, the worst first. @param {Page} page */
function troubles(page) {
  const found = [...page.fleet.objects.values()].flatMap((o) => {
    const waiting = total(page.fleet.flows.filter((f) => f.store === o.path));
    if (o.state === 'bad') return {o, tone: 'bad', text: o.last_error};
    if (o.state === 'offline' && classOf(page.session, o.kind) === 'component') return {o, tone: 'offline', text: o.warnings[0] ?? 'it cannot be reached'};
    if (fillsSoon(o.journal)) return {o, tone: 'warn', text: `its journal is full in ${untilFull(o.journal)} at the present rate`};
    if (isBehind(waiting)) return {o, tone: 'warn', text: `${roughly(waiting.queued)} queued for it, the oldest for ${duration(waiting.age)}`};
    if (o.state === 'good' && o.warnings.length > 0) return {o, tone: 'warn', text: o.warnings[0]};
    return [];
  });
  const order = ['bad', 'offline', 'warn'];
  return found.sort((a, b) => order.indexOf(a.tone) - order.indexOf(b.tone) || secondsUntilFull(a.o.journal) - secondsUntilFull(b.o.journal)).map(({o, tone, text}) =>
    h('div', 'trouble', light(tone), objectLink(page, o.path, shortPath(o.path)), h('span', {class: 'text', title: text}, text),
      tone === 'bad' ? errorLink(o) : o.aside_entries !== '0' && h('a', {class: 'go', href: addressOf(o.path, 'aside')}, 'See what is set aside')));
}
