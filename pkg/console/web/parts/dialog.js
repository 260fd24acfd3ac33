import {fill, h} from '../lib/dom.js';
import {button, failure} from './widgets.js';

/**
 * Shows something over the page. With an action it stays open until that succeeds or the user cancels.
 * @param {string} title
 * @param {Child} content
 * @param {{label: string, work: () => Promise<unknown>, danger?: boolean}} [action]
 */
export function dialog(title, content, action) {
  const outcome = h('div');
  const act = action && button(action.label, () => action.work().then(() => box.close(), (error) => fill(outcome, failure(error))), action.danger ? 'danger' : 'primary');
  /** @type {HTMLDialogElement} */
  const box = h('dialog', {
    'aria-label': title,
    'onclose': () => box.remove(),
    'onkeydown': (/** @type {KeyboardEvent} */ event) => {
      if (event.key === 'Enter' && event.target instanceof HTMLInputElement) act?.click();
    },
  }, h('h2', {}, title), content, outcome, h('footer', {}, button(action ? 'Cancel' : 'Close', () => box.close()), act));
  document.body.append(box);
  box.showModal();
}
