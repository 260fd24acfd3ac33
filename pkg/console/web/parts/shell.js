// The frame around the pages, and the choice among them.

import {fill, h, patch} from '../lib/dom.js';
import {Fleet} from '../lib/fleet.js';
import {address} from '../lib/paths.js';
import {changesPage} from '../pages/changes.js';
import {createPage} from '../pages/create.js';
import {mapPage} from '../pages/map.js';
import {objectPage} from '../pages/object.js';
import {setsPage} from '../pages/sets.js';
import {icon} from './icons.js';
import {Tree} from './tree.js';
import {button, failure, messageOf, notice} from './widgets.js';

/** @type {Map<string, {title: string, listed?: boolean, draw: (page: Page) => Child | Promise<Child>}>} */
const pages = new Map(Object.entries({
  map: {title: 'Map', listed: true, draw: mapPage},
  sets: {title: 'Data store sets', listed: true, draw: setsPage},
  changes: {title: 'Changes', listed: true, draw: changesPage},
  create: {title: 'New object', draw: createPage},
  object: {title: 'Object', draw: objectPage},
}));

/**
 * @param {Session} session
 * @param {AbortSignal} lasting aborts when the session ends
 * @param {() => Promise<void>} logOut
 */
export function shell(session, lasting, logOut) {
  const admin = session.role === 'admin', fleet = new Fleet(session), tree = new Tree(session, fleet, lasting);
  const main = h('main'), links = h('nav', {'aria-label': 'Pages'}), banner = h('div', 'banner');
  const frame = h('div', 'shell',
    h('header', 'top',
      h('button', {'class': 'quiet square menu', 'aria-label': 'Model tree', 'onclick': () => frame.classList.toggle('browsing')}, icon('menu')),
      h('a', {class: 'brand', href: address('map')}, h('img', {src: 'icon.svg', alt: ''}), h('span', {}, 'Penstock')),
      links,
      h('span', {class: 'who', title: `${session.role} of ${session.root}, on ${session.node}`}, h('b', {}, session.user), ` · ${session.role}`),
      button('Log out', logOut, 'quiet')),
    tree.element, h('div', 'content', banner, main), h('div', {'class': 'toasts', 'aria-live': 'polite'}));

  let visit = new AbortController(), unsaved = new Set();
  async function show() {
    const [, wanted = '', search = ''] = /^#\/(\w+)\??(.*)/s.exec(location.hash) ?? [];
    const name = pages.has(wanted) ? wanted : 'map', {title, draw} = pages.get(name) ?? {title: '', draw: mapPage};
    visit.abort();
    visit = new AbortController();
    unsaved = new Set();
    /** @type {Page} */
    const page = {session, admin, fleet, unsaved, query: new URLSearchParams(search), signal: AbortSignal.any([lasting, visit.signal]), reload};
    document.title = `${title} · Penstock`;
    frame.classList.remove('browsing');
    document.querySelector('dialog')?.close();
    main.ariaBusy = 'true';
    fill(links, [...pages].map(([key, p]) => p.listed && h('a', {'href': address(key), 'aria-current': key === name && 'page'}, p.title)),
      admin && h('a', {'href': address('create'), 'aria-current': name === 'create' && 'page'}, '+ New'));
    tree.select(name === 'object' ? page.query.get('path') ?? '' : '');
    const content = await Promise.resolve(page).then(draw).catch(failure);
    if (page.signal.aborted) return;
    fill(main, content);
    main.ariaBusy = null;
  }

  function reload() {
    tree.refresh();
    fleet.refresh(lasting).catch(() => {}); // the next regular look reports it
    show();
  }

  addEventListener('hashchange', (event) => {
    if (unsaved.size > 0 && !confirm('Leave this page and lose your changes?')) history.replaceState(null, '', event.oldURL);
    else show().then(() => main.parentElement?.scrollTo(0, 0));
  }, {signal: lasting});
  addEventListener('beforeunload', (event) => unsaved.size > 0 && event.preventDefault(), {signal: lasting});
  fleet.watch(lasting, () => {
    frame.classList.toggle('outdated', Boolean(fleet.error));
    patch(banner, Boolean(fleet.error) && notice('bad', `The figures are not current: ${messageOf(fleet.error)}. Trying again.`));
  });
  fleet.start(lasting);
  show();
  return frame;
}
