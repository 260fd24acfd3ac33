// What an admin can do to an object as a whole.

import {call, edit, getObject} from '../lib/api.js';
import {h} from '../lib/dom.js';
import {address, addressOf, parentOf, shortPath} from '../lib/paths.js';
import {parse} from '../lib/properties.js';
import {dialog} from './dialog.js';
import {button, light, notice, report, table} from './widgets.js';

/** @param {Tab} tab */
export function actions(tab) {
  const {object, kind} = tab, values = parse(object.properties), enabled = values.enabled !== false;
  const fixed = ['/System', '/System/Core', tab.session.root].includes(object.path);
  const toggle = async () => {
    report(enabled ? 'Disabled.' : 'Enabled.', await edit(object, 'SET', {properties: JSON.stringify({enabled: enabled ? false : null})}));
    tab.reload();
  };
  const disable = () => dialog('Disable it?', h('p', {}, h('b', 'name', object.path), ' and all below it stop until they are enabled again.'), {label: 'Disable', work: toggle});
  return h('div', 'tools',
    h('a', {class: 'button', href: address('create', {under: object.path})}, 'New below'),
    (kind.name === 'Connection' || values.sink || kind.name.endsWith('Input')) && button('Check connection', () => check(object)),
    kind.class === 'component' && tab.session.root === '/System' && tab.fleet.objects.get(object.path)?.nodes.length === 0 && button('Join token', () => invite(object), 'primary'),
    enabled ? button('Disable', disable) : button('Enable', toggle, 'primary'),
    !fixed && [button('Move', () => move(tab)), button('Remove', () => remove(tab))]);
}

/** @param {ModelObject} object */
async function check({path}) {
  const {findings} = await call('CheckService/Check', {path});
  dialog('Connection', table(['', 'From', 'To', 'Result'], findings.map((f) => [light(f.ok ? 'good' : 'bad'), shortPath(f.host), f.subject, f.detail])));
}

/** @param {ModelObject} object */
async function invite({path, kind}) {
  const {token, notes} = await call('ModelService/CreateJoinToken', {path});
  dialog('Start its node', [h('p', {}, 'Run this on its machine. The token serves one node.'),
    h('pre', 'block', `${kind === 'Connector' ? 'connector' : 'core'} run --data DIR --join ${token}`), notes.map((note) => notice('info', note))]);
}

/**
 * @param {Tab} tab
 * @param {string} path
 */
function leaveFor(tab, path) {
  history.replaceState(null, '', addressOf(path));
  tab.reload();
}

/** @param {Tab} tab */
function move(tab) {
  const path = h('input', {'value': tab.object.path, 'aria-label': 'New path'});
  dialog('Move or rename', [h('p', {}, 'It keeps its id, its backlog and its history.'), path], {label: 'Move', async work() {
    report('Moved.', await edit(tab.object, 'MOVE', {new_path: path.value}));
    leaveFor(tab, path.value);
  }});
}

/** @param {Tab} tab */
function remove(tab) {
  const {path, removing: force} = tab.object;
  const fate = force ? ' is waiting to drain. Removing it now drops what is queued or set aside there, for good.' : ' and all below it go, once nothing is queued there.';
  dialog('Remove it?', h('p', {}, h('b', 'name', path), fate), {label: force ? 'Remove now' : 'Remove', danger: true, async work() {
    const answer = await edit(tab.object, 'REMOVE', {force}), draining = await getObject(path).then(() => true, () => false);
    report(draining ? 'It goes once it has drained.' : 'Removed.', answer);
    leaveFor(tab, draining ? path : parentOf(path));
  }});
}
