// The objects directly below one, a page at a time, with the live values of those that are items.

import {call, poll} from '../lib/api.js';
import {h, patch} from '../lib/dom.js';
import {moment, words} from '../lib/format.js';
import {address, nameOf} from '../lib/paths.js';
import {millisecondsOf, qualityText, severity, valueText} from '../lib/values.js';
import {kindIcon} from '../parts/icons.js';
import {badge, card, objectLink, table} from '../parts/widgets.js';

/** @param {Tab} tab */
export async function contentsTab(tab) {
  const {path} = tab.object, after = tab.query.get('after') ?? '', body = h('div');
  const {entries, more} = await call('ConsoleService/Explore', {path, after, limit: 40}, tab.signal);
  /** @type {Map<string, Point | undefined>} */
  const values = new Map();
  const draw = () => patch(body, table(['Name', 'Kind', '#Value', 'State', 'Time'], entries.map((entry) => {
    const point = values.get(entry.path), state = tab.fleet.objects.get(entry.path)?.state ?? (!entry.enabled && 'disabled');
    return [
      h('span', 'title', kindIcon(tab.session, entry.kind), objectLink(tab, entry.path, entry.display_alias || nameOf(entry.path))), h('span', 'muted', words(entry.kind)),
      point && [h('span', 'clipped', valueText(point).slice(0, 200)), h('small', {}, ` ${entry.units}`)],
      state ? badge(state) : point && badge(severity(point.quality), qualityText(point.quality)), point && moment(millisecondsOf(point.time_ns))];
  })));
  draw();
  poll(tab.signal, 3000, async () => {
    await Promise.all(entries.filter((entry) => entry.kind === 'Item').map(async (item) =>
      values.set(item.path, await call('PointService/Read', {path: item.path}, tab.signal).then((answer) => answer.point, () => undefined)))); // its own page says why
    draw();
  }, () => {});
  const turn = (/** @type {string} */ label, /** @type {string} */ to) => h('a', {class: 'button', href: address('object', {path, tab: 'contents', after: to})}, label);
  return card('Contents', [after && turn('First page', ''), more && turn('Next page', entries[entries.length - 1].path)], body);
}
