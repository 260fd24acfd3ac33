// Keeps the status of all that the user may see, and the rates that follow from its ledgers.

import {call, poll, refusedAs} from './api.js';

const pause = 2000;
const patience = 20e3;
const rateSpan = 15e3;
const pastLength = 300;

/** A backlog counts as behind from this age, in seconds. */
export const behindAfter = 30;

/**
 * Rates are points a second and age is in seconds. What is not known is undefined.
 * @typedef {{inRate?: number, outRate?: number, queued?: number, age?: number, stale: boolean}} Figures
 * @typedef {FlowStatus & Figures} Flow
 */

/**
 * Adds up flows. A point that goes to two stores counts twice.
 * @param {Flow[]} flows
 * @returns {Figures}
 */
export function total(flows) {
  const known = (/** @type {'inRate' | 'outRate' | 'queued' | 'age'} */ name) => flows.flatMap((f) => f[name] ?? []);
  const sum = (/** @type {number[]} */ list) => list.length === 0 && flows.length > 0 ? undefined : list.reduce((a, b) => a + b, 0);
  const ages = known('age');
  return {
    inRate: sum(known('inRate')), outRate: sum(known('outRate')), queued: sum(known('queued')),
    age: ages.length > 0 ? Math.max(...ages) : undefined, stale: flows.some((f) => f.stale),
  };
}

export class Fleet {
  /** By path, parents first. @type {Map<string, ObjectStatus>} */
  objects = new Map();
  /** @type {Flow[]} */
  flows = [];
  /** The totals since the console was opened, or the latest of them. @type {Figures[]} */
  past = [];
  /** Why the latest look failed, if it did. @type {unknown} */
  error;

  /** The recent ledgers of each flow. @type {Map<string, {time: number, ledger: Ledger}[]>} */
  #readings = new Map();
  #events = new EventTarget();
  #skew;
  /** Settles after the first look, even a failed one. */
  loaded = new Promise((resolve) => this.#events.addEventListener('look', resolve, {once: true}));

  /** @param {Session} session */
  constructor(session) {
    this.#skew = Date.parse(session.now) - Date.now();
  }

  /** The node's time, which the browser's clock may differ from. */
  now() {
    return Date.now() + this.#skew;
  }

  /** @param {AbortSignal} signal */
  start(signal) {
    poll(signal, pause, () => this.refresh(signal), (error) => this.#announce(error));
  }

  /**
   * Draws after each look, and at once if there has been one.
   * @param {AbortSignal} signal
   * @param {() => void} draw
   */
  watch(signal, draw) {
    this.#events.addEventListener('look', draw, {signal});
    if (this.past.length > 0) draw();
  }

  /** @param {AbortSignal} signal */
  async refresh(signal) {
    const {objects} = await call('StatusService/Status', {}, AbortSignal.any([signal, AbortSignal.timeout(patience)])).catch((error) => {
      if (error.name === 'TimeoutError') throw new Error('the node does not answer in time');
      if (refusedAs(error, 'InvalidArgument')) return {objects: []}; // nothing in the user's subtree has a status
      throw error;
    });
    this.objects = new Map(objects.map((o) => [o.path, o]));
    // A flow is listed at both its ends, of which the user may see only one.
    const flows = new Map(objects.flatMap((o) => o.flows).map((f) => [`${f.source}\n${f.store}`, f]));
    const earlier = this.#readings;
    this.#readings = new Map();
    this.flows = [...flows].map(([key, f]) => ({
      ...f, ...this.#rates(key, f, earlier.get(key)), queued: f.ledger && Number(f.ledger.queued),
      age: f.oldest_queued ? (this.now() - Date.parse(f.oldest_queued)) / 1000 : undefined,
    }));
    this.past = [...this.past.slice(1 - pastLength), total(this.flows)];
    this.#announce(undefined);
  }

  /**
   * @param {string} key
   * @param {FlowStatus} flow
   * @param {{time: number, ledger: Ledger}[]} earlier
   */
  #rates(key, {ledger, stale, as_of: asOf}, earlier = []) {
    if (!ledger || stale) return {};
    const time = asOf ? Date.parse(asOf) : this.now(), recent = earlier.filter((r) => r.time < time && time - r.time < rateSpan);
    this.#readings.set(key, [...recent, {time, ledger}]);
    const first = recent.find((r) => time - r.time >= pause / 2);
    if (!first) return {};
    const rate = (/** @type {keyof Ledger} */ name) => Math.max(0, Number(ledger[name]) - Number(first.ledger[name])) * 1000 / (time - first.time);
    return {inRate: rate('accepted'), outRate: rate('delivered')};
  }

  /** @param {unknown} error */
  #announce(error) {
    this.error = error;
    this.#events.dispatchEvent(new Event('look'));
  }
}
