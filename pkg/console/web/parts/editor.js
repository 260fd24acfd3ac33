// A code editor: a transparent text area over coloured lines that wrap as it does.

import {h} from '../lib/dom.js';
import {tokenize} from '../lib/lua.js';

const indent = '  ';

/**
 * @param {string} source
 * @param {((source: string) => void) | undefined} changed without it, the code can only be read
 */
export function editor(source, changed) {
  const lines = h('div', {'class': 'code', 'aria-hidden': changed && 'true'}), flag = h('span', 'flag');
  const area = h('textarea', {'spellcheck': 'false', 'autocapitalize': 'off', 'autocomplete': 'off', 'aria-label': 'Script', 'name': 'script'});
  /** The tokens that each line shows, as JSON. @type {string[]} */
  let drawn = [];
  let tabLeaves = false;

  /** Replaces only the lines that changed, so typing costs little in a long script. */
  function draw() {
    const tokens = tokenize(area.value), keys = tokens.map((line) => JSON.stringify(line)), shorter = Math.min(keys.length, drawn.length);
    let start = 0, end = 0;
    while (start < shorter && keys[start] === drawn[start]) start++;
    while (start + end < shorter && keys.at(-1 - end) === drawn.at(-1 - end)) end++;
    for (const old of [...lines.children].slice(start, drawn.length - end)) old.remove();
    const following = lines.children[start] ?? null;
    for (const line of tokens.slice(start, keys.length - end)) {
      lines.insertBefore(h('div', 'line', line.map((t) => t.class ? h('span', t.class, t.text) : t.text)), following);
    }
    drawn = keys;
  }

  // execCommand is the only way to insert text that the browser can undo.
  const insert = (/** @type {string} */ text) => document.execCommand('insertText', false, text);
  area.onkeydown = (event) => {
    const plain = !event.ctrlKey && !event.metaKey && !event.shiftKey && !event.isComposing, before = area.value.slice(0, area.selectionStart);
    if (plain && event.key === 'Tab' && !tabLeaves) {
      event.preventDefault();
      if (area.selectionStart === area.selectionEnd) insert(indent);
    } else if (plain && event.key === 'Enter') {
      event.preventDefault();
      insert(`\n${/^[ \t]*/.exec(before.slice(before.lastIndexOf('\n') + 1))?.[0]}`);
    }
    tabLeaves = event.key === 'Escape';
  };
  area.oninput = () => {
    draw();
    changed?.(area.value);
  };
  area.value = source;
  draw();

  return {
    element: h('div', 'editor', h('div', 'sheet', lines, changed && area)),
    /**
     * Shows an error at its line, in place of any other. Line 0 shows none.
     * @param {number} line
     * @param {string} message
     */
    mark(line, message, reveal = false) {
      lines.querySelector('.failed')?.classList.remove('failed');
      flag.remove();
      const at = line > 0 ? lines.children[Math.min(line, lines.children.length) - 1] : undefined;
      flag.textContent = message.split('\n')[0].replace(/^.*?script:\d+: /, '');
      at?.classList.add('failed');
      at?.append(flag);
      if (reveal) requestAnimationFrame(() => at?.scrollIntoView({block: 'nearest'}));
    },
  };
}
