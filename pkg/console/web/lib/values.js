// Writes points as text, with every digit that they have.

/** @param {string} ns since 1970 */
export const millisecondsOf = (ns) => Number((BigInt(ns) - fraction(ns, 1_000_000n)) / 1_000_000n);

/**
 * @param {string} ns
 * @param {bigint} unit
 */
const fraction = (ns, unit) => (BigInt(ns) % unit + unit) % unit;

/** RFC 3339 in UTC. @param {string} ns */
export function exactTime(ns) {
  const digits = String(fraction(ns, 1_000_000_000n)).padStart(9, '0').replace(/(000){1,2}$/, '');
  return `${new Date(millisecondsOf(ns)).toISOString().slice(0, 19)}.${digits}Z`;
}

/** @param {string} base64 */
export const decode = (base64) => Uint8Array.from(atob(base64), (c) => c.charCodeAt(0));

/** @param {Uint8Array} data */
const hex = (data) => Array.from(data, (byte) => byte.toString(16).padStart(2, '0')).join(' ');

/** Gives bytes as the text that they are, or else in hexadecimal. @param {string} base64 */
export function readable(base64) {
  const data = decode(base64), text = new TextDecoder().decode(data);
  return /\uFFFD|[^\P{Cc}\t\r\n]/u.test(text) ? hex(data) : text;
}

/**
 * @param {string} type
 * @param {number | string | boolean} value
 */
function scalar(type, value) {
  if (Object.is(value, -0)) return '-0';
  if (type === 'TYPE_DATETIME') return exactTime(String(value));
  if (type === 'TYPE_BYTES') return hex(decode(String(value)));
  if (type === 'TYPE_BOOL') return String(Boolean(Number(value)));
  // A float32 travels as a double, whose further digits mean nothing.
  for (let digits = 1; type === 'TYPE_FLOAT32' && typeof value === 'number' && digits <= 9; digits++) {
    const short = Number(value.toPrecision(digits));
    if (Math.fround(short) === value) return String(short);
  }
  return String(value);
}

/** @param {Point} p */
export function valueText(p) {
  if (p.array_value) {
    const {types: [type], doubles, ints, uints, strings, blobs} = p.array_value;
    return `[${[...doubles, ...ints, ...uints, ...strings.map((s) => JSON.stringify(s)), ...blobs].map((v) => scalar(type, v)).join(', ')}]`;
  }
  const value = p.double_value ?? p.int_value ?? p.uint_value ?? p.bool_value ?? p.string_value ?? p.bytes_value;
  return value === undefined ? 'null' : scalar(p.bytes_value === undefined ? p.type : 'TYPE_BYTES', value);
}

/** @param {Point} p */
export function typeText(p) {
  const implied = {double_value: 'float64', int_value: 'int64', uint_value: 'uint64', bool_value: 'bool', string_value: 'string', bytes_value: 'bytes'};
  const named = (/** @type {string} */ type) => type.replace('TYPE_', '').toLowerCase();
  if (p.array_value) return `${named(p.array_value.types[0])}[]`;
  return p.type === 'TYPE_UNSPECIFIED' ? Object.entries(implied).find(([field]) => field in p)?.[1] ?? 'null' : named(p.type);
}

/** What a chart can draw of a point, or null. @param {Point | undefined} p */
export function plotted(p) {
  const n = p && /^(u?int\d+|float\d+|bool)$/.test(typeText(p)) ? Number(p.bool_value ?? valueText(p)) : NaN;
  return Number.isFinite(n) ? n : null;
}

/** The top two bits of an OPC UA status code. @param {number} quality */
export const severity = (quality) => ['good', 'uncertain', 'bad', 'bad'][quality >>> 30];

/** @param {number} quality */
export const qualityText = (quality) => quality === 0 ? 'good' : `${severity(quality)} 0x${quality.toString(16).padStart(8, '0')}`;
