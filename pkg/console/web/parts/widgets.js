// The small pieces that all pages share.

import {h} from '../lib/dom.js';
import {addressOf, shortPath, within} from '../lib/paths.js';
import {icon} from './icons.js';

/** @param {unknown} error */
export const messageOf = (error) => error instanceof Error ? error.message : String(error);

/**
 * @param {'bad' | 'warn' | 'info'} tone
 * @param {...Child} content
 */
export const notice = (tone, ...content) => h('div', {class: `notice ${tone}`, role: tone === 'bad' ? 'alert' : 'note'}, content);

/** @param {unknown} error */
export const failure = (error) => notice('bad', messageOf(error));

/** @param {...Child} content */
export const nothing = (...content) => h('p', 'nothing', content);

/** Each state has a shape as well as a colour. @param {string} state */
export const light = (state) => h('span', {'class': `light ${state}`, 'role': 'img', 'aria-label': state, 'title': state});

/** @param {string} state */
export const badge = (state, text = state) => h('span', `badge ${state}`, light(state), text);

/**
 * Links to an object, unless it is beyond the user's reach.
 * @param {Page} page
 * @param {string} path
 * @param {Child} [content]
 */
export const objectLink = (page, path, content = shortPath(path)) =>
  within(path, page.session.root) ? h('a', {class: 'name', href: addressOf(path), title: path}, content) : h('span', 'name', content);

/**
 * @param {string} title
 * @param {Child} tools
 * @param {...Child} content
 */
export const card = (title, tools, ...content) => h('section', 'card', h('header', {}, h('h2', {}, title), h('div', 'tools', tools)), content);

/**
 * @param {string} label
 * @param {Child} value
 * @param {Child} [detail]
 */
export const tile = (label, value, detail, tone = '') => h('div', `tile ${tone}`, h('span', 'label', label), h('strong', {}, value), h('span', 'detail', detail));

/**
 * @param {string[]} headings one that starts with # is over numbers
 * @param {Child[][]} rows
 */
export function table(headings, rows) {
  const align = (/** @type {number} */ column) => headings[column].startsWith('#') ? 'number' : '';
  return h('div', 'scroller', h('table', {},
    h('thead', {}, h('tr', {}, headings.map((text, i) => h('th', align(i), text.replace(/^#/, ''))))),
    h('tbody', {}, rows.map((row) => h('tr', {}, row.map((content, i) => h('td', align(i), content)))))));
}

/**
 * A button that rests while its work runs, and shows a failure.
 * @param {Child} label
 * @param {() => unknown} work
 */
export function button(label, work, style = '') {
  return h('button', {type: 'button', class: style, async onclick(/** @type {Event} */ event) {
    const self = /** @type {HTMLButtonElement} */ (event.currentTarget);
    if (self.ariaBusy) return;
    self.ariaBusy = 'true';
    try {
      await work();
    } catch (error) {
      if (!(error instanceof DOMException && error.name === 'AbortError')) toast(messageOf(error), 'bad');
    } finally {
      self.ariaBusy = null;
    }
  }}, label);
}

/**
 * @param {string} what
 * @param {() => void} onclick
 */
export const removeButton = (what, onclick) => h('button', {'type': 'button', 'class': 'quiet square', 'aria-label': `Remove ${what}`, 'title': 'Remove', onclick}, icon('remove'));

/**
 * Good news goes by itself, and any other stays until it is closed.
 * @param {string} text
 * @param {'bad' | 'warn' | 'info'} tone
 */
function toast(text, tone = 'info') {
  const shown = notice(tone, h('span', {}, text), removeButton('this message', () => shown.remove()));
  document.querySelector('.toasts')?.append(shown);
  if (tone === 'info') setTimeout(() => shown.remove(), 4000);
}

/**
 * Says that a change was made, and what of it is not in effect yet.
 * @param {string} done
 * @param {{notes: string[]}} answer
 */
export const report = (done, {notes}) => toast([done, ...notes].join('\n'), notes.length > 0 ? 'warn' : 'info');
