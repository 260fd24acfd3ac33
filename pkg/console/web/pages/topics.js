// A broker's topics, and the latest messages of one.

import {collect, poll} from '../lib/api.js';
import {h, patch} from '../lib/dom.js';
import {count, moment} from '../lib/format.js';
import {nameOf} from '../lib/paths.js';
import {readable} from '../lib/values.js';
import {dialog} from '../parts/dialog.js';
import {button, card, failure, nothing, objectLink, table} from '../parts/widgets.js';

const mostTopics = 500;
const latestMessages = 50;

/** @param {Tab} tab */
export function topicsTab(tab) {
  const body = h('div'), failed = (/** @type {unknown} */ error) => patch(body, failure(error));
  const filter = h('input', {'type': 'search', 'placeholder': 'Filter, such as plant/+/temp', 'aria-label': 'Topic filter', 'onchange': () => load().catch(failed)});
  let applied = '';
  async function load(wanted = filter.value) {
    applied = wanted;
    const topics = (await collect('TopicService/ListTopics', {broker: tab.object.path, filter: wanted}, tab.signal, mostTopics + 1)).flatMap((answer) => answer.topics);
    if (wanted !== applied) return;
    patch(body, topics.length === 0 ? nothing('There are no such topics yet.')
      : table(['Topic', '#Stored', 'Last message', '#Subscribers', 'Routes', 'Settings', ''], topics.slice(0, mostTopics).map((topic) => row(tab, topic))),
    topics.length > mostTopics && nothing(`These are the first ${mostTopics}. A filter shows others.`));
  }
  poll(tab.signal, 3000, () => load(applied), failed);
  return card('Topics', filter, body);
}

/**
 * @param {Tab} tab
 * @param {TopicInfo} topic
 */
function row(tab, topic) {
  return [
    h('code', 'name', topic.name), count(topic.messages), h('time', {}, moment(topic.last_message)), h('span', {title: topic.subscribers.join('\n')}, count(topic.subscribers.length)),
    topic.routes.map((r) => h('div', {}, r.name, r.queued !== '0' && h('span', 'behind', ` · ${count(r.queued)} queued`),
      r.error && h('div', 'lost', r.error))),
    topic.object ? objectLink(tab, topic.object, nameOf(topic.object)) : h('span', 'muted', 'defaults'),
    topic.messages !== '0' && !/[+#]/.test(topic.name) && button('Messages', () => showMessages(tab, topic.name), 'quiet')];
}

/**
 * @param {Tab} tab
 * @param {string} topic
 */
async function showMessages(tab, topic) {
  const messages = (await collect('TopicService/ReadTopic', {broker: tab.object.path, topic, last: latestMessages}, tab.signal)).flatMap((answer) => answer.messages);
  const start = (/** @type {string} */ base64) => readable(base64.slice(0, 4000)) + (base64.length > 4000 ? '…' : '');
  dialog(topic, table(['Time', 'QoS', 'Payload'], messages.reverse().map((m) => [
    h('time', {}, moment(m.time, {milliseconds: true})), `${m.qos}${m.retain ? ', retained' : ''}`,
    [h('code', 'reason', start(m.payload)), m.fields.map((f) => h('div', 'muted', `${f.name}: ${f.json ?? start(f.text ?? '')}`)), m.error && h('div', 'lost', m.error)]])));
}
