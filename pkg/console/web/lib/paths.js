// Paths of the model, in which ^ escapes / and itself, and the addresses of their pages.

/** @param {string} path */
const steps = (path) => path.match(/\/(?:\^.|[^/])+/gsu) ?? [];

/** The last name, unescaped. @param {string} path */
export const nameOf = (path) => steps(path).at(-1)?.slice(1).replace(/\^(.)/gsu, '$1') ?? path;

/** @param {string} path */
export const parentOf = (path) => steps(path).slice(0, -1).join('');

/**
 * @param {string} parent
 * @param {string} name
 */
export const childOf = (parent, name) => `${parent}/${name.replace(/[/^]/g, '^$&')}`;

/** The paths from the top down to this one. @param {string} path */
export const lineage = (path) => steps(path).map((_, i, all) => all.slice(0, i + 1).join(''));

/**
 * @param {string} path
 * @param {string} root
 */
export const within = (path, root) => path === root || path.startsWith(`${root}/`);

/** Leaves out what nearly all paths start with. @param {string} path */
export const shortPath = (path) => path.replace(/^\/System\/(Core\/)?/, '');

/**
 * @param {string} page
 * @param {Record<string, string>} [query]
 */
export function address(page, query = {}) {
  const search = String(new URLSearchParams(query)).replaceAll('%2F', '/');
  return `#/${page}${search && '?'}${search}`;
}

/**
 * @param {string} path
 * @param {string} [tab]
 */
export const addressOf = (path, tab) => address('object', tab ? {path, tab} : {path});
