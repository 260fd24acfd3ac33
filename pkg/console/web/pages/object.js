// An object's page: its heading, and the tabs that its kind has.

import {call, getObject} from '../lib/api.js';
import {h, patch} from '../lib/dom.js';
import {words} from '../lib/format.js';
import {addressOf, lineage, nameOf} from '../lib/paths.js';
import {parse} from '../lib/properties.js';
import {actions} from '../parts/actions.js';
import {kindIcon} from '../parts/icons.js';
import {badge, failure, notice, objectLink} from '../parts/widgets.js';
import {asideTab} from './aside.js';
import {changeLog} from './changes.js';
import {contentsTab} from './contents.js';
import {itemTab} from './item.js';
import {messagesTab} from './messages.js';
import {propertiesTab} from './properties.js';
import {scriptTab} from './script.js';
import {hasSets, setsCard} from './sets.js';
import {statusTab} from './status.js';
import {topicsTab} from './topics.js';

/** The first that an object has is the one that opens. @type {{name: string, title: string, has: (tab: Tab) => boolean, draw: (tab: Tab) => Child | Promise<Child>}[]} */
const tabs = [
  {name: 'value', title: 'Value', has: (t) => t.kind.name === 'Item', draw: itemTab},
  {name: 'topics', title: 'Topics', has: (t) => t.kind.name === 'Broker', draw: topicsTab},
  {name: 'status', title: 'Status', has: (t) => t.kind.class !== 'other' || t.fleet.objects.has(t.object.path), draw: statusTab},
  {name: 'script', title: 'Script', has: (t) => t.kind.name === 'Buffer', draw: scriptTab},
  {name: 'messages', title: 'Messages', has: (t) => t.kind.name === 'Publisher', draw: messagesTab},
  {name: 'contents', title: 'Contents', has: (t) => t.entry.has_children, draw: contentsTab},
  {name: 'aside', title: 'Set aside', has: (t) => /^(Buffer|Publisher|Broker|Topic|.*Input)$/.test(t.kind.name), draw: asideTab},
  {name: 'sets', title: 'Data store sets', has: (t) => hasSets(t.kind), draw: (t) => setsCard(t, t.object)},
  {name: 'properties', title: 'Properties', has: () => true, draw: propertiesTab},
  {name: 'changes', title: 'Changes', has: () => true, draw: (t) => changeLog(t, t.object.path)},
];

/** @param {Page} page */
export async function objectPage(page) {
  const wanted = page.query.get('path') ?? '';
  const [object, {object: entry}] = await Promise.all([
    getObject(wanted, page.signal), call('ConsoleService/Explore', {path: wanted, limit: 1}, page.signal), page.fleet.loaded]);
  const kind = page.session.kinds.find((k) => k.name === object.kind);
  if (!kind) return notice('bad', `This node does not know the kind ${object.kind}: it runs an older release than the master.`);
  const {path} = object, tab = {...page, object, entry, kind};
  const offered = tabs.filter((t) => t.has(tab)), current = offered.find((t) => t.name === page.query.get('tab')) ?? offered[0];
  const state = h('span'), links = h('nav', {'class': 'tabs', 'aria-label': 'Views'});
  const draw = () => {
    const status = page.fleet.objects.get(path), aside = Number(status?.aside_entries ?? 0);
    patch(state, status ? badge(status.state) : !entry.enabled && badge('disabled'));
    patch(links, offered.map((t) => h('a', {'href': addressOf(path, t.name), 'aria-current': t === current && 'page'},
      t.title, t.name === 'aside' && aside > 0 && h('span', 'tag behind', aside))));
  };
  draw();
  page.fleet.watch(page.signal, draw);
  document.title = `${nameOf(path)} · Penstock`;
  return [
    h('header', 'object',
      h('div', {},
        h('nav', {'class': 'crumbs', 'aria-label': 'Path'}, lineage(path).slice(0, -1).map((above) => [objectLink(page, above, nameOf(above)), ' / '])),
        h('h1', {}, kindIcon(page.session, kind.name), h('span', 'name', entry.display_alias || nameOf(path)), h('span', 'tag', words(kind.name)), state),
        h('p', 'muted name', [entry.display_alias && nameOf(path), parse(object.properties).description].filter(Boolean).join(' · '))),
      page.admin && actions(tab)),
    links, await Promise.resolve(tab).then(current.draw).catch(failure)];
}
