// The recent past of one table, or of all, as this tab has seen it.

/** How far back the charts reach, in seconds. */
export const span = 120;

/** Rates are averaged over so many seconds, since updates come in bursts. */
const smoothing = 10;

/** After so many seconds without a poll, nothing is known of the time between. */
export const maxStep = 30;

/** @typedef {"records" | "accepted" | "merged" | "rows"} Flow */

/**
 * A Step is a depth, and what has flowed since the step before.
 * @typedef {{at: number, depth: number | null} & Record<Flow, number>} Step
 */

/** @typedef {{at: number, value: number | null}} Point */

export class Series {
  /** @type {Step[]} */
  #steps = [];

  /** @param {Step} step */
  add(step) {
    const last = this.#steps.at(-1);
    if (last && step.at - last.at > maxStep) this.#steps = [];
    this.#steps = this.#steps.filter(({ at }) => at >= step.at - span - smoothing);
    this.#steps.push(step);
  }

  /** @returns {Point[]} */
  depths() {
    return this.#steps.map(({ at, depth }) => ({ at, value: depth }));
  }

  /**
   * @param {Flow} flow
   * @returns {Point[]}
   */
  rates(flow) {
    return this.#steps.map(({ at }, i) => ({ at, value: this.rate(flow, i) }));
  }

  /**
   * Returns a flow per second, up to a step or else the latest. Nothing is known at the first.
   * @param {Flow} flow
   */
  rate(flow, end = this.#steps.length - 1) {
    if (end < 1) return null;
    const steps = this.#steps;
    let start = end;
    let sum = 0;
    while (start > 0 && steps[end].at - steps[start].at < smoothing) {
      sum += steps[start][flow];
      start--;
    }
    return sum / (steps[end].at - steps[start].at);
  }

  /** Returns the share of writes that merging has spared the database. */
  saved() {
    const total = (/** @type {Flow} */ flow) => this.#steps.slice(1).reduce((sum, step) => sum + step[flow], 0);
    return total("merged") > 0 ? Math.max(0, 1 - total("rows") / total("merged")) : null;
  }
}
