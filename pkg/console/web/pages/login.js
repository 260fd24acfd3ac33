import {ask} from '../lib/api.js';
import {fill, h} from '../lib/dom.js';
import {failure} from '../parts/widgets.js';

/**
 * @param {string} complaint why the last session ended, if that needs saying
 * @param {(value?: unknown) => void} done
 */
export function loginPage(complaint, done) {
  document.title = 'Log in · Penstock';
  const token = h('input', {id: 'token', type: 'password', autocomplete: 'current-password', required: true, placeholder: 'penstock-user-…'});
  const outcome = h('div', {}, complaint && failure(complaint));
  const onsubmit = (/** @type {Event} */ event) => {
    event.preventDefault();
    ask('login', {token: token.value.trim()}).then(done, (error) => fill(outcome, failure(error)));
  };
  requestAnimationFrame(() => token.focus());
  return h('main', 'login', h('form', {class: 'card', onsubmit},
    h('h1', 'brand', h('img', {src: 'icon.svg', alt: ''}), 'Penstock'),
    h('input', {autocomplete: 'username', value: 'penstock', hidden: true}), // password managers want one
    h('label', {for: 'token'}, 'Token'), token, outcome,
    h('button', 'primary', 'Log in'),
    h('p', 'muted', 'An admin makes one with ', h('code', {}, 'ctl user add NAME --role viewer'))));
}
