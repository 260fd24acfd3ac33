// Shows the login page or the console, whichever is due.

import {ask, refusedAs} from './lib/api.js';
import {fill} from './lib/dom.js';
import {loginPage} from './pages/login.js';
import {shell} from './parts/shell.js';
import {failure, messageOf} from './parts/widgets.js';

/**
 * Runs the console until its session ends, and gives the reason if the user did not end it.
 * @param {Session} session
 * @returns {Promise<string>}
 */
function work(session) {
  const open = new AbortController();
  return new Promise((resolve) => {
    const end = (/** @type {string} */ reason) => {
      open.abort();
      resolve(reason);
    };
    addEventListener('shutout', (event) => end(/** @type {CustomEvent} */ (event).detail), {signal: open.signal});
    fill(document.body, shell(session, open.signal, () => ask('logout').then(() => end(''))));
  });
}

/** A link may carry a token. It is in the fragment, which no request holds, and leaves the address at once. */
async function logInByLink() {
  const token = /^#token=(.+)/.exec(location.hash)?.[1];
  if (!token) return '';
  history.replaceState(null, '', location.pathname);
  return ask('login', {token}).then(() => '', messageOf);
}

async function main() {
  for (let complaint = await logInByLink(); ;) {
    const session = complaint ? undefined : await ask('session').catch((error) => {
      if (!refusedAs(error, 'Unauthenticated')) complaint = messageOf(error);
    });
    if (session) {
      complaint = await work(session);
    } else {
      await new Promise((resolve) => fill(document.body, loginPage(complaint, resolve)));
      complaint = '';
    }
  }
}

addEventListener('hashchange', () => location.hash.startsWith('#token=') && location.reload());
if ('rawJSON' in JSON) main();
else fill(document.body, failure('The console needs Chrome 123, Firefox 135, Safari 18.4 or a later browser.'));
