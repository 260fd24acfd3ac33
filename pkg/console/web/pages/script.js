// A buffer's script: the editor, the last error at its line, a trial run, and what the script has logged.

import {call, poll} from '../lib/api.js';
import {fill, h, patch} from '../lib/dom.js';
import {count, counted, moment} from '../lib/format.js';
import {lineOf} from '../lib/lua.js';
import {Draft} from '../parts/draft.js';
import {editor} from '../parts/editor.js';
import {member} from '../parts/form.js';
import {pointCells} from '../parts/points.js';
import {button, card, failure, nothing, notice, objectLink, table} from '../parts/widgets.js';

const logLines = 200;

/** @param {Tab} tab */
export function scriptTab(tab) {
  const {path} = tab.object, draft = new Draft(tab, tab.object), script = member(draft.slot, 'script');
  const lastError = h('div'), trial = h('div', {}, nothing('A trial runs the script as it stands here on recent points. It sends, writes and acknowledges nothing.'));
  const code = editor(script.get() ?? '', tab.admin ? (text) => script.set(text || undefined) : undefined);
  const mark = (/** @type {string} */ error) => code.mark(lineOf(error), error, true);

  let marked = '';
  tab.fleet.watch(tab.signal, () => {
    const status = tab.fleet.objects.get(path), error = status?.last_error ?? '', failing = status?.state === 'bad';
    patch(lastError, error && notice(failing ? 'bad' : 'info', h('span', {}, h('code', {}, error),
      h('small', {}, ` ${failing ? '' : 'It has worked since. '}Last at ${moment(status?.script_error_time)}, ${counted(status?.script_error_count ?? 0, 'error')} in all.`))));
    if (error !== marked && !tab.unsaved.has(draft)) code.mark(lineOf(error), error, marked === ''); // its line is one of the saved script
    marked = error;
  });
  draft.onsave = mark;

  const run = button('Trial run', async () => {
    const result = await call('ConsoleService/TryScript', {path, script: script.get() ?? ''}, tab.signal);
    fill(trial, describe(tab, result));
    mark(result.error);
  });
  run.title = 'Ctrl+Enter';
  addEventListener('keydown', (event) => {
    const target = tab.admin && (event.ctrlKey || event.metaKey) && (event.key === 's' ? draft.saveButton : event.key === 'Enter' && run);
    if (!target) return;
    event.preventDefault();
    target.click();
  }, {signal: tab.signal});

  return [lastError, h('div', 'split',
    h('div', 'stack', card('Lua', tab.admin && run, code.element), tab.admin && draft.bar),
    h('div', 'stack', tab.admin && card('Trial', null, trial), card('Log', null, log(tab))))];
}

/**
 * @param {Tab} tab
 * @param {Trial} trial
 */
function describe(tab, trial) {
  const counts = `${count(trial.acked)} of ${counted(trial.points.length, 'point')} acknowledged, ${count(trial.sent)} sent, ` +
    `${count(trial.written)} written, ${count(trial.set_aside)} set aside`;
  return [
    trial.error ? notice('bad', h('code', {}, trial.error)) : notice('info', 'The script ran with no error.'),
    h('p', 'summary', counts),
    trial.transcript && h('pre', 'block transcript', trial.transcript, trial.transcript_cut && '\n… the rest is left out'),
    trial.points.length > 0 && h('details', {}, h('summary', {}, 'The points'),
      table(['#', 'Item', 'Time', '#Value', 'Type', 'Quality'], trial.points.map((p, i) => [i + 1, objectLink(tab, p.item), ...pointCells(p)]))),
  ];
}

/** @param {Tab} tab */
function log(tab) {
  const body = h('div', 'log');
  poll(tab.signal, 2000, async () => {
    const {lines} = await call('StatusService/Logs', {path: tab.object.path}, tab.signal);
    patch(body, lines.length === 0 && nothing('The script has logged nothing.'),
      lines.slice(-logLines).reverse().map((l) => h('div', l.level, h('time', {title: moment(l.time)}, moment(l.time).slice(11)), h('span', {}, l.message))));
  }, (error) => patch(body, failure(error)));
  return body;
}
