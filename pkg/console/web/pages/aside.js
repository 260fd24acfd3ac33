// What a store or input has set aside, with replay.

import {call, collect} from '../lib/api.js';
import {csv, download} from '../lib/csv.js';
import {fill, h} from '../lib/dom.js';
import {bytes, count, counted, moment} from '../lib/format.js';
import {nameOf, shortPath} from '../lib/paths.js';
import {indented} from '../lib/properties.js';
import {readable} from '../lib/values.js';
import {dialog} from '../parts/dialog.js';
import {button, card, nothing, notice, objectLink, table} from '../parts/widgets.js';

const step = 100;
const entries = (/** @type {number | string} */ n) => counted(n, 'entry', 'entries');

/** @param {Tab} tab */
export async function asideTab(tab) {
  const {path} = tab.object, body = h('div'), tools = h('div', 'tools'), outcome = h('div');
  /** @type {Set<string>} */
  const chosen = new Set();
  /** @type {Aside[]} */
  let listed = [];

  async function load(most = step) {
    listed = await collect('StatusService/ListAside', {path}, tab.signal, most + 1);
    chosen.clear();
    drawTools();
    fill(body, listed.length === 0 ? nothing('Nothing is set aside.') : table(['', 'Time', 'What', 'Reason', ''], listed.slice(0, most).map(row)),
      listed.length > most && button('Show more', () => load(2 * most), 'quiet more'));
  }

  /** @param {Aside} entry */
  function row(entry) {
    const box = h('input', {'type': 'checkbox', 'aria-label': 'Choose', 'onchange'() {
      chosen[box.checked ? 'add' : 'delete'](entry.id);
      drawTools();
    }});
    return [tab.admin && box, h('time', {}, moment(entry.time)), entry.item ? objectLink(tab, entry.item) : h('span', 'name', entry.topic || entry.origin),
      h('span', 'reason', entry.reason), button('Show', () => show(tab, entry), 'quiet')];
  }

  /** With no ids, the node takes all. */
  function drawTools() {
    const ids = [...chosen], which = ids.length > 0 ? count(ids.length) : 'all';
    const purge = () => dialog(`Purge ${ids.length > 0 ? entries(ids.length) : 'all entries'}?`, h('p', {}, 'They are lost for good, and count as dropped.'),
      {label: 'Purge', danger: true, work: async () => finish('info', `Purged ${entries((await call('StatusService/PurgeAside', {path, ids})).purged)}.`)});
    const replay = async () => {
      const {replayed, failed, failures} = await call('StatusService/ReplayAside', {path, ids});
      await finish(failed === '0' ? 'info' : 'warn', `Replayed ${entries(replayed)}.${failed === '0' ? '' : ` ${count(failed)} failed again, such as: ${failures[0]?.reason}`}`);
    };
    const skip = async () => finish('info', `Set aside a point of ${(await call('StatusService/SkipPoint', {path})).entry.item}.`);
    fill(tools, tab.admin && tab.kind.class === 'store' && tab.fleet.objects.get(path)?.state === 'bad' && button('Skip the failing point', skip),
      listed.length > 0 && [button('Export CSV', () => exportAll(tab)), tab.admin && [button(`Purge ${which}`, purge), button(`Replay ${which}`, replay, 'primary')]]);
  }

  /**
   * @param {'info' | 'warn'} tone
   * @param {string} text
   */
  async function finish(tone, text) {
    await load();
    fill(outcome, notice(tone, text));
  }

  await load();
  return [outcome, card('Oldest first', tools, body)];
}

/**
 * @param {Tab} tab
 * @param {Aside} listed
 */
async function show(tab, {id}) {
  const entry = await call('StatusService/ListAside', {path: tab.object.path, id, with_payload: true}, tab.signal);
  const facts = [['Source', shortPath(entry.source)], ['Item', entry.item], ['Origin', entry.origin], ['Topic', entry.topic], ['Key', readable(entry.key)],
    ...entry.headers.map((header) => [header.key, readable(header.value)]), ['Size', bytes(entry.payload_size)]];
  dialog(`Set aside at ${moment(entry.time)}`, [notice('warn', entry.reason),
    h('p', 'summary', facts.map(([label, value]) => value && h('span', {}, `${label} `, h('b', {}, value)))), h('pre', 'block', indented(readable(entry.payload)))]);
}

/** @param {Tab} tab */
async function exportAll({object: {path}, signal}) {
  const all = await collect('StatusService/ListAside', {path, with_payload: true}, signal);
  download(`${nameOf(path)}-aside`, [csv([['id', 'time', 'source', 'item', 'topic', 'reason', 'payload'],
    ...all.map((e) => [e.id, e.time, e.source, e.item, e.topic, e.reason, readable(e.payload)])])]);
}
