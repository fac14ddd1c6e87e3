// The recent past of one table, or of all, as this tab has seen it.

/** How far back the charts reach, in seconds. */
export const span = 120;

/** Rates are averaged over so many seconds, since updates come in bursts. */
const smoothing = 10;

/** @typedef {"records" | "accepted" | "merged" | "rows"} Flow */

/** @typedef {{at: number, gap: boolean}} Moment With a gap, nothing is known of the time since the step before. */

/**
 * A Step is a depth, and what has flowed since the step before. What is not known is null.
 * @typedef {Moment & Record<Flow | "depth", number | null>} Step
 */

/** @typedef {{at: number, value: number | null}} Point */

export class Series {
  /** @type {Step[]} */
  #steps = [];

  /** @param {Step} step */
  add(step) {
    this.#steps = this.#steps.filter(({ at }) => at >= step.at - span - smoothing);
    this.#steps.push(step);
  }

  /** @returns {Point[]} */
  depths() {
    return this.#steps.flatMap(({ at, gap, depth }) => [...(gap ? [{ at, value: null }] : []), { at, value: depth }]);
  }

  /**
   * @param {Flow} flow
   * @returns {Point[]}
   */
  rates(flow) {
    return this.#steps.map(({ at }, i) => ({ at, value: this.rate(flow, i) }));
  }

  /**
   * Returns a flow per second, up to a step or else the latest. The average never reaches back across an unknown step.
   * @param {Flow} flow
   */
  rate(flow, end = this.#steps.length - 1) {
    const steps = this.#steps;
    let start = end;
    let sum = 0;
    while (start > 0 && steps[end].at - steps[start].at < smoothing) {
      const flowed = steps[start][flow];
      if (flowed == null) break;
      sum += flowed;
      start--;
    }
    return start < end ? sum / (steps[end].at - steps[start].at) : null;
  }

  /** Returns the share of writes that merging has spared the database. */
  saved() {
    const total = (/** @type {Flow} */ flow) => this.#steps.slice(1).reduce((sum, step) => sum + (step[flow] ?? 0), 0);
    return total("merged") > 0 ? Math.max(0, 1 - total("rows") / total("merged")) : null;
  }
}
