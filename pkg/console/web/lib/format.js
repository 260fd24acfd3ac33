// Writes figures for people. One that is not known is a dash, and never 0.

/** @typedef {number | string | undefined} Figure */

const unknown = '–';
const grouped = new Intl.NumberFormat('en');
const compact = new Intl.NumberFormat('en', {notation: 'compact', maximumSignificantDigits: 3});

/** Keeps every digit. @param {Figure} n */
export const count = (n) => n === undefined ? unknown : grouped.format(BigInt(n));

/** Rounds, to fit a narrow column. @param {Figure} n */
export function roughly(n) {
  if (n === undefined) return unknown;
  return Number(n) >= 1e5 ? compact.format(Number(n)) : grouped.format(Number(Number(n).toFixed(Number(n) < 10 ? 1 : 0)));
}

/** Rounds a mean to seven digits, but keeps all before the point and two after. @param {number} n */
export const rounded = (n) => String(Number(Math.abs(n) < 1e5 ? n.toPrecision(7) : n.toFixed(2)));

/**
 * @param {number | string} n
 * @param {string} one
 */
export const counted = (n, one, many = `${one}s`) => `${count(n)} ${Number(n) === 1 ? one : many}`;

/** @param {Figure} n */
export function bytes(n) {
  if (n === undefined) return unknown;
  const power = Math.min(4, Math.floor(Math.log2(Math.max(1, Number(n))) / 10));
  return `${roughly(Number(n) / 1024 ** power)} ${['B', 'KiB', 'MiB', 'GiB', 'TiB'][power]}`;
}

/** @param {Figure} seconds a number, or a protobuf duration */
export function duration(seconds) {
  if (seconds === undefined) return unknown;
  const s = Math.max(0, parseFloat(String(seconds)));
  if (s < 1) return '<1 s';
  if (s < 120) return `${Math.floor(s)} s`;
  if (s < 2 * 3600) return `${Math.floor(s / 60)} min`;
  if (s < 2 * 86400) return `${Math.floor(s / 3600)} h`;
  return s < 730 * 86400 ? `${Math.floor(s / 86400)} d` : `${Math.floor(s / 86400 / 365)} y`;
}

/**
 * Writes a time in the browser's zone.
 * @param {Figure} time RFC 3339, or milliseconds since 1970
 */
export function moment(time, {milliseconds = false} = {}) {
  if (time === undefined) return unknown;
  const date = new Date(time);
  return new Date(date.getTime() - date.getTimezoneOffset() * 60e3).toISOString().slice(0, milliseconds ? 23 : 19).replace('T', ' ');
}

/** Makes words of a name such as LocalCore or set_aside. @param {string} name */
export const words = (name) => name.replace(/([a-z])([A-Z])/g, '$1 $2').replaceAll('_', ' ').replace(/\b(Mqtt|Opc|Ua)\b/g, (s) => s.toUpperCase());
