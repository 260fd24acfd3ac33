// Exports tables that a spreadsheet cannot take for formulas.

import {h} from './dom.js';

const number = /^-?\d+(\.\d+)?(e[-+]?\d+)?$/;

// A spreadsheet that splits at semicolons, tabs or line ends also starts a cell after each of those.
const formula = /(?<=^|[;\t\r\n])(?=[ "]{0,64}[=+\-@＝＋－＠])|^(?=[\s"]*[=+\-@＝＋－＠])/gu;

/** @param {string} text */
function cell(text) {
  if (number.test(text)) return text;
  const inert = text.replace(formula, "'");
  return /^[\w/.:-]*$/.test(inert) ? inert : `"${inert.replaceAll('"', '""')}"`;
}

/** @param {string[][]} rows */
export const csv = (rows) => rows.map((row) => `${row.map(cell).join(',')}\r\n`).join('');

/**
 * @param {string} name without the extension
 * @param {string[]} parts from csv
 */
export function download(name, parts) {
  const url = URL.createObjectURL(new Blob(parts, {type: 'text/csv;charset=utf-8'}));
  h('a', {href: url, download: `${name.replace(/[^\p{L}\p{N}_-]+/gu, '_')}.csv`}).click();
  setTimeout(() => URL.revokeObjectURL(url), 60e3);
}
