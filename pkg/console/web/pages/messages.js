// What a publisher sends: its Avro schema, the mapping of its fields, and the message for one item.

import {call} from '../lib/api.js';
import {fill, h} from '../lib/dom.js';
import {counted} from '../lib/format.js';
import {tokenize} from '../lib/lua.js';
import {empty, indented} from '../lib/properties.js';
import {decode, readable} from '../lib/values.js';
import {Draft} from '../parts/draft.js';
import {Form, member} from '../parts/form.js';
import {button, card, messageOf, nothing, notice} from '../parts/widgets.js';

/** The properties that shape a message. */
const shaping = ['format', 'encoding', 'batched', 'json', 'avro', 'kura'];

/** Lua's tokens serve for JSON too. @param {string} text */
const jsonBlock = (text) => h('pre', 'block code', tokenize(indented(text)).map((line) => [line.map((t) => h('span', t.class, t.text)), '\n']));

/** @param {Tab} tab */
export async function messagesTab(tab) {
  const draft = new Draft(tab, tab.object), fields = h('div'), form = new Form(tab.admin);
  const draw = () => fill(fields, form.fields(tab.kind.inputs.filter((input) => shaping.includes(input.name)), draft.slot));
  const [schema, preview] = await Promise.all([
    call('PublisherService/Schema', {path: tab.object.path}, tab.signal).then((answer) => jsonBlock(answer.schema), (error) => nothing(messageOf(error))),
    previewCard(tab)]);
  const addFields = () => {
    const mapping = member(member(draft.slot, 'avro'), 'mapping', true), listed = mapping.get() ?? [];
    const missing = leaves(JSON.parse(draft.values.avro?.schema ?? '{}')).filter((field) => !listed.some((/** @type {Properties} */ m) => m.field === field));
    if (missing.length === 0) throw new Error('The mapping lists every field of avro.schema.');
    mapping.set([...listed, ...missing.map((field) => Object.assign(empty(), {field}))]);
    draw();
  };
  draw();
  return [h('div', 'split even', preview, card('Avro schema', null, schema)),
    card('Format and field mapping', tab.admin && button('Map the schema’s other fields', addFields), fields), tab.admin && draft.bar];
}

/**
 * Lists the dotted names of a record's fields.
 * @param {any} record
 * @returns {string[]}
 */
function leaves(record) {
  return (record.fields ?? []).flatMap((/** @type {any} */ {name, type}) => {
    const nested = [type].flat().find((t) => t?.type === 'record');
    return nested ? leaves(nested).map((leaf) => `${name}.${leaf}`) : name;
  });
}

/** @param {Tab} tab */
async function previewCard(tab) {
  const {path} = tab.object, body = h('div'), choices = h('datalist', {id: 'items'});
  const suggest = async (/** @type {string} */ search) => {
    const {entries} = await call('ConsoleService/Explore', {store: path, search: search.slice(-64), limit: 20}, tab.signal).catch(() => ({entries: []})); // a path can still be typed
    fill(choices, entries.map((entry) => h('option', {value: entry.path})));
    return entries;
  };
  const show = async () => {
    if (item.value === '') return fill(body, nothing('No item’s points go to this publisher yet. Type the path of any item.'));
    try {
      const {topic, key, payload, json} = await call('PublisherService/Preview', {path, item: item.value}, tab.signal);
      fill(body, h('p', 'summary', topic && h('span', {}, 'Topic ', h('b', {}, topic)), key && h('span', {}, 'Key ', h('b', {}, key)), h('span', {}, counted(decode(payload).length, 'byte'))),
        jsonBlock(json || readable(payload)), json && h('pre', 'block muted', readable(payload)));
    } catch (error) {
      fill(body, notice('warn', messageOf(error)));
    }
  };
  const item = h('input', {'list': 'items', 'aria-label': 'Item', 'placeholder': 'The path of an item', 'oninput': () => suggest(item.value), 'onchange': show});
  item.value = (await suggest(''))[0]?.path ?? '';
  await show();
  return card('Preview', null, h('div', 'with-button padded', item, choices, button('Refresh', show)), body);
}
