// The status of a component, store or source.

import {h, patch} from '../lib/dom.js';
import {total} from '../lib/fleet.js';
import {bytes, count, counted, duration, moment, words} from '../lib/format.js';
import {age, backlog, errorLink, fillsSoon, gauge, isBehind, perSecond, untilFull} from '../parts/figures.js';
import {badge, card, light, nothing, notice, objectLink, table, tile} from '../parts/widgets.js';

/** @type {(keyof Ledger)[]} */
const ledgerColumns = ['accepted', 'delivered', 'queued', 'filtered', 'set_aside', 'dropped'];

/** @param {Tab} tab */
export function statusTab(tab) {
  const body = h('div', 'stack');
  tab.fleet.watch(tab.signal, () => {
    const status = tab.fleet.objects.get(tab.object.path);
    patch(body, status && describe(tab, status));
  });
  return body;
}

/**
 * @param {Tab} tab
 * @param {ObjectStatus} status
 */
function describe(tab, status) {
  const {path, journal, input, broker, routes, nodes} = status, isStore = tab.kind.class === 'store' || tab.fleet.flows.some((f) => f.store === path);
  const hasFlows = isStore || tab.kind.class === 'component';
  const flows = tab.fleet.flows.filter((f) => (isStore ? f.store : f.source) === path), figures = total(flows), tone = isBehind(figures) ? 'warn' : '';
  const ledger = (/** @type {Ledger | undefined} */ of) => ledgerColumns.map((name) => h('span', name === 'dropped' && Number(of?.dropped) > 0 ? 'lost' : '', count(of?.[name])));
  return [
    h('div', 'stack', troubles(status)),
    hasFlows && h('div', 'tiles',
      tile('Delivering', perSecond(figures.outRate), ['arriving: ', perSecond(figures.inRate)]),
      tile('Backlog', [backlog(figures), h('small', {}, ' points')], Boolean(figures.queued) && journal?.time_until_drained && `drained in ${duration(journal.time_until_drained)}`, tone),
      tile('Oldest point', duration(figures.age), figures.queued === 0 && 'nothing waits', tone),
      journal && [journalTile(journal), tile('Full in', untilFull(journal), 'at the present rate', fillsSoon(journal) ? 'warn' : '')],
      isStore && tile('Errors', count(status.script_error_count), status.last_execution_time && `last good run ${moment(status.last_execution_time)}`)),
    input && h('div', 'tiles', inputTiles(input)),
    broker && h('div', 'tiles', brokerTiles(broker), journal && journalTile(journal)),
    broker && card('Listeners', null, table(['Address'], broker.listeners.map((address) => [h('code', {}, address)]))),
    routes.length > 0 && card('Routes', null, table(['Route', '#Queued', 'Error'], routes.map((r) => [h('span', 'name', r.name), count(r.queued), h('span', 'reason lost', r.error)]))),
    !hasFlows && !input && !broker && routes.length === 0 && nothing(`It is ${status.state}. Its points count in the flows of its component.`),
    hasFlows && card('Flows', null, flows.length === 0 ? nothing('No points flow yet.') : table(
      [isStore ? 'From' : 'To', '#Rate', '#Oldest', ...ledgerColumns.map((name) => `#${words(name)}`)],
      [...flows.map((f) => [
        h('span', 'title', light(f.connected ? 'good' : 'offline'), objectLink(tab, isStore ? f.source : f.store), f.stale && h('small', {}, `as of ${moment(f.as_of)}`)),
        perSecond(f.outRate), age(f), ...ledger(f.ledger)]),
      ...flows.length > 1 ? [[h('b', {}, 'All'), perSecond(figures.outRate), age(figures), ...ledger(status.ledger)]] : []])),
    nodes.length > 0 && card('Nodes', null, table(['Address', 'State', 'Role', 'Release'], nodes.map((n) =>
      [n.address, n.reachable ? badge('good', 'reachable') : badge('offline', 'out of reach'), n.leader ? 'leader' : words(n.role), n.version]))),
  ];
}

/** @param {JournalStatus} journal */
const journalTile = (journal) => tile(`Journal, of ${bytes(journal.max_bytes)}`, bytes(journal.bytes), gauge(journal));

/** @param {InputStatus} input */
const inputTiles = ({connected, received, accepted, points, skipped, set_aside: setAside, kafka}) => [
  tile('Upstream', connected ? 'connected' : 'not connected', '', connected ? '' : 'warn'),
  tile('Received', count(received), 'since its host started'), tile('Accepted', count(accepted), `with ${count(points)} points`),
  tile('Skipped', count(skipped), 'of those received'), tile('Set aside', count(setAside), 'of those received'),
  kafka && tile('Yet to read', count(kafka.lag), `in ${counted(kafka.partitions.length, 'partition')}`),
  kafka && kafka.missed !== '0' && tile('Missed', count(kafka.missed), 'deleted before they were read', 'warn')];

/** @param {BrokerStatus} b */
const brokerTiles = (b) => [
  tile('Clients', count(b.clients), `${counted(b.sessions, 'session')}, ${counted(b.subscriptions, 'subscription')}`),
  tile('Stored', count(b.stored_messages), `of ${count(b.accepted_messages)}, in ${counted(b.topics, 'topic')}`),
  tile('Sent', count(b.sent_messages), 'since it started'),
  tile('Lost', count(b.lost_messages), 'purged before delivery', b.lost_messages === '0' ? '' : 'warn')];

/** @param {ObjectStatus} status */
function troubles(status) {
  const past = status.state !== 'bad', when = status.script_error_time && ` at ${moment(status.script_error_time)}`;
  return [
    status.last_error && notice(past ? 'info' : 'bad', h('span', {}, past && [`The last error${when ?? ''}: `], h('code', {}, status.last_error)), errorLink(status)),
    status.warnings.map((warning) => notice('warn', warning)),
    status.stale && notice('warn', 'A node is out of reach, so some figures are the last known ones.'),
  ];
}
