// The model tree and its search. The node pages both, so the browser holds only what was opened.

import {call, poll} from '../lib/api.js';
import {h, patch} from '../lib/dom.js';
import {addressOf, lineage, nameOf, parentOf, shortPath, within} from '../lib/paths.js';
import {icon, kindIcon} from './icons.js';
import {button, failure, light, nothing, notice} from './widgets.js';

const pageSize = 100;
const largestPage = 1000;

/** @typedef {Answers['ConsoleService/Explore']} Listing */

export class Tree {
  #session;
  #fleet;
  #signal;
  #list = h('nav', {'aria-label': 'Model', 'onkeydown': (/** @type {KeyboardEvent} */ event) => this.#steer(event)});
  #search = h('input', {'type': 'search', 'placeholder': 'Search the model  ( / )', 'aria-label': 'Search the model', 'maxlength': 64});
  /** The children of each open object. @type {Map<string, Listing>} */
  #open = new Map();
  /** @type {Listing | undefined} */
  #found;
  /** @type {unknown} */
  #error;
  #searching = new AbortController();
  #selected = '';
  /** The selected object and those above it, which show even if their page is not loaded. @type {Entry[]} */
  #pinned = [];
  /** The worst first. A folded row shows one that is below it. @type {ObjectStatus[]} */
  #unwell = [];
  #root;
  element = h('aside', 'tree', this.#search, this.#list);

  /**
   * @param {Session} session
   * @param {import('../lib/fleet.js').Fleet} fleet
   * @param {AbortSignal} signal
   */
  constructor(session, fleet, signal) {
    this.#session = session;
    this.#fleet = fleet;
    this.#signal = signal;
    this.#root = session.root === '/System' ? '/System/Core' : session.root;
    this.#search.oninput = () => this.#find();
    this.#search.onkeydown = (event) => {
      if (event.key === 'Enter') this.#list.querySelector('a')?.click();
      else this.#steer(event);
    };
    addEventListener('keydown', (event) => {
      if (event.key !== '/' || /** @type {Element} */ (event.target).matches('input, textarea, select')) return;
      event.preventDefault();
      this.#search.select();
    }, {signal});
    fleet.watch(signal, () => this.#draw());
    poll(signal, 10e3, () => this.refresh(), () => {});
  }

  /** Reads all that is open again. */
  async refresh() {
    this.#error = undefined;
    await Promise.all([...new Set([this.#root, ...this.#open.keys()])].map(async (path) => {
      const before = this.#open.get(path), limit = Math.max(pageSize, before?.entries.length ?? 0);
      if (limit > largestPage) return;
      try {
        const listing = await this.#browse({path, limit});
        if (this.#open.get(path) === before) this.#open.set(path, listing); // unless the user closed it or paged on meanwhile
      } catch (error) {
        if (path === this.#root) this.#error = error;
        else if (!this.#error) this.#open.delete(path);
      }
    }));
    this.#draw();
  }

  /** Marks an object, and opens the way to it. @param {string} path */
  async select(path) {
    this.#selected = path;
    const way = lineage(path).filter((step) => within(step, this.#root));
    const pinned = await Promise.all(way.map(async (step) => {
      const listing = this.#open.get(step) ?? await this.#browse({path: step, limit: step === path ? 1 : pageSize}).catch(() => undefined); // the page says why
      if (listing && step !== path && !this.#open.has(step)) this.#open.set(step, listing);
      return listing?.object ?? [];
    }));
    if (this.#selected !== path) return;
    this.#pinned = pinned.flat();
    this.#draw();
    this.#list.querySelector('[aria-current]')?.scrollIntoView({block: 'nearest'});
  }

  /** @param {object} request */
  #browse(request, signal = this.#signal) {
    return call('ConsoleService/Explore', {limit: pageSize, ...request}, signal);
  }

  /**
   * Gives a listing with one more page.
   * @param {Listing | undefined} listing
   * @param {object} request
   * @param {AbortSignal} [signal]
   */
  async #extend(listing, request, signal) {
    const next = await this.#browse({...request, after: listing?.entries.at(-1)?.path}, signal);
    return {...next, entries: [...listing?.entries ?? [], ...next.entries]};
  }

  /** @param {Listing} [earlier] */
  async #find(earlier) {
    this.#searching.abort();
    const {signal} = this.#searching = new AbortController(), search = this.#search.value.trim();
    try {
      if (search && !earlier) await new Promise((resolve) => setTimeout(resolve, 120)); // for the next key
      [this.#found, this.#error] = [search ? await this.#extend(earlier, {search}, signal) : undefined, undefined];
    } catch (error) {
      if (signal.aborted) return;
      this.#error = error;
    }
    this.#draw();
  }

  /** @param {string} path */
  async #page(path) {
    this.#open.set(path, await this.#extend(this.#open.get(path), {path}));
    this.#draw();
  }

  #draw() {
    const root = this.#open.get(this.#root), found = this.#found;
    this.#unwell = ['bad', 'offline'].flatMap((state) => [...this.#fleet.objects.values()].filter((o) => o.state === state));
    patch(this.#list,
      h('div', {}, Boolean(this.#error) && failure(this.#error), root?.cut_off && notice('warn', 'The master is out of reach. This is what this node knows.')),
      found ? this.#matches(found) : root && h('ul', {}, this.#branch(root.object)));
  }

  /** @param {Listing} found */
  #matches(found) {
    if (found.entries.length === 0) return nothing('Nothing matches.');
    return h('ul', 'found',
      found.entries.map((entry) => h('li', {}, h('div', 'row', this.#link(entry, h('small', {}, shortPath(parentOf(entry.path))))))),
      found.more && h('li', {}, button('Show more', () => this.#find(found), 'quiet more')));
  }

  /**
   * @param {Entry} entry
   * @returns {Child}
   */
  #branch(entry) {
    const {path} = entry, listing = this.#open.get(path), foldable = entry.has_children && path !== this.#root;
    const toggle = button(icon('chevron'), () => this.#open.delete(path) ? this.#draw() : this.#page(path), 'toggle');
    Object.assign(toggle, {ariaExpanded: String(Boolean(listing)), ariaLabel: nameOf(path), tabIndex: -1});
    const unlisted = this.#pinned.filter((p) => listing?.more && parentOf(p.path) === path && !listing.entries.some((e) => e.path === p.path));
    return h('li', {}, h('div', 'row', foldable ? toggle : path !== this.#root && h('span', 'toggle'), this.#link(entry)),
      listing && h('ul', {},
        listing.entries.map((child) => this.#branch(child)),
        listing.more && h('li', {}, button('Show more', () => this.#page(path), 'quiet more')),
        unlisted.map((child) => this.#branch(child))));
  }

  /**
   * @param {Entry} entry
   * @param {Child} [detail]
   */
  #link({path, kind, enabled, display_alias: alias}, detail) {
    const status = this.#fleet.objects.get(path), folded = !this.#open.has(path) && !detail;
    const hidden = folded && this.#unwell.find((o) => o.path !== path && within(o.path, path));
    return h('a', {'href': addressOf(path), 'title': `${path} (${kind})`, 'class': !enabled && 'muted', 'aria-current': path === this.#selected && 'page'},
      kindIcon(this.#session, kind), h('span', 'name', alias || nameOf(path), detail),
      hidden && h('span', {class: `light below ${hidden.state}`, title: `${shortPath(hidden.path)} is ${hidden.state}`}), status && light(status.state));
  }

  /** Up and down move among the rows, and left and right fold them. @param {KeyboardEvent} event */
  #steer(event) {
    const links = [...this.#list.querySelectorAll('a')], at = links.findIndex((link) => link === event.target);
    const toggle = links[at]?.previousElementSibling;
    if (event.key === 'ArrowDown' || event.key === 'ArrowUp') {
      event.preventDefault();
      (links[Math.min(links.length - 1, at + (event.key === 'ArrowDown' ? 1 : -1))] ?? this.#search).focus();
    } else if (toggle instanceof HTMLButtonElement && event.key === (toggle.ariaExpanded === 'true' ? 'ArrowLeft' : 'ArrowRight')) {
      toggle.click();
    }
  }
}
