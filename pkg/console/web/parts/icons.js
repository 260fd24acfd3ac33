import {svg} from '../lib/dom.js';

/** Outlines on a 16 by 16 grid, by kind, class of kind or purpose. @type {Record<string, string>} */
const outlines = {
  Core: 'M2.5 2.5h11v4.5h-11zM2.5 9h11v4.5h-11zM5 4.75h.1M5 11.25h.1',
  LocalCore: 'M2 13.5v-7l4 2v-2l4 2v-6h4v11z',
  component: 'M6 2v3M10 2v3M4 5h8v3a4 4 0 0 1-8 0zM8 12v2.5',
  Folder: 'M2 3.5h4l1.5 2H14v7.5H2z',
  Item: 'M1.5 8.5h3l2-5 3 9 2-4h3',
  Buffer: 'M5.5 4.5 2 8l3.5 3.5M10.5 4.5 14 8l-3.5 3.5',
  Publisher: 'M14 2 2 6.5l5 2.5 2.5 5zM14 2 7 9',
  store: 'M3 4c0-2.5 10-2.5 10 0s-10 2.5-10 0v8c0 2.5 10 2.5 10 0V4M3 8c0 2.5 10 2.5 10 0',
  source: 'M1.5 8H10M7 5l3 3-3 3M9.5 2.5h4v11h-4',
  Connection: 'M6 10l4-4M7 4.5l1-1a3 3 0 0 1 4.5 4.5l-1 1M9 11.5l-1 1A3 3 0 0 1 3.5 8l1-1',
  Broker: 'M8 8h.1M5.5 5.5a3.5 3.5 0 0 0 0 5M10.5 5.5a3.5 3.5 0 0 1 0 5M3.5 3.5a6.4 6.4 0 0 0 0 9M12.5 3.5a6.4 6.4 0 0 1 0 9',
  Topic: 'M6.5 2.5l-1.5 11M11 2.5l-1.5 11M3 6h10.5M2.5 10H13',
  other: 'M8 2l5.5 3v6L8 14l-5.5-3V5z',
  chevron: 'M6 4l4 4-4 4',
  menu: 'M2.5 4h11M2.5 8h11M2.5 12h11',
  remove: 'M4 4l8 8M12 4l-8 8',
};

/** @param {string} name */
export const icon = (name) => svg('svg', {'class': 'icon', 'viewBox': '0 0 16 16', 'aria-hidden': 'true'}, svg('path', {d: outlines[name]}));

/**
 * A kind with no icon of its own has that of its class.
 * @param {Session} session
 * @param {string} kind
 */
export function kindIcon(session, kind) {
  const own = kind === 'DataStoreGroup' ? 'Folder' : kind;
  return icon(own in outlines ? own : classOf(session, kind));
}

/**
 * @param {Session} session
 * @param {string} kind
 */
export const classOf = (session, kind) => session.kinds.find((k) => k.name === kind)?.class ?? 'other';
