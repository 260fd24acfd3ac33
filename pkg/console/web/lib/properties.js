// Reads and compares an object's properties, with every digit of their numbers and any name as a key.

/** What the node shows in place of a secret, and takes to mean "keep it". */
export const redacted = '<redacted>';

/** @returns {Properties} */
export const empty = () => Object.create(null);

/**
 * @param {unknown} value
 * @returns {value is Properties}
 */
export const isSection = (value) => typeof value === 'object' && value !== null && !Array.isArray(value) && !JSON.isRawJSON(value);

/** @param {string} text */
export function parse(text) {
  return JSON.parse(text, (_, value, context = {source: ''}) => {
    if (typeof value === 'number') return JSON.rawJSON(context.source);
    return isSection(value) ? Object.assign(empty(), value) : value;
  });
}

/** Indents text that is JSON, and leaves any other as it is. @param {string} text */
export function indented(text) {
  try {
    return JSON.stringify(parse(text), null, 2);
  } catch {
    return text;
  }
}

/** @param {unknown} value */
export const textOf = (value) => typeof value === 'string' ? value : JSON.stringify(value) ?? '';

/**
 * Gives the JSON merge patch from one state to another.
 * @param {Properties} before
 * @param {Properties} after
 */
export function mergePatch(before, after) {
  const changes = empty();
  for (const key of new Set([...Object.keys(before), ...Object.keys(after)])) {
    if (isSection(before[key]) && isSection(after[key])) {
      const nested = mergePatch(before[key], after[key]);
      if (Object.keys(nested).length > 0) changes[key] = nested;
    } else if (JSON.stringify(before[key]) !== JSON.stringify(after[key])) {
      changes[key] = after[key] ?? null;
    }
  }
  return changes;
}
