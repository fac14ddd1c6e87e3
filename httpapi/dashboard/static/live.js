// The figures that the page shows, and how each poll of the server adds to them.

import { getFigures } from "./api.js";
import { Series } from "./series.js";

/** @import { Flow, Moment, Step } from "./series.js" */
/** @import { Activity, Depth } from "./types.js" */

/** @typedef {{status: Depth, series: Series, high: number | null}} LiveTable high is the sum of its high watermarks. */

/** A wait for an answer is a gap if it is longer than so many seconds, and twice as long as the wait before. */
const minGap = 5;

/** After so many seconds without an answer from a server, its counts are forgotten. */
const serverMemory = 45;

/** The flows of a step that follows a gap. What the counters grew by cannot be placed in time. */
const afterGap = { records: null, accepted: null, merged: null, rows: null };

/**
 * How much a counter grew. A first sight is no growth, nor is a log that was replaced.
 * @param {number | null | undefined} before
 * @param {number | null | undefined} now
 */
const growth = (before, now) => (before == null || now == null ? 0 : Math.max(0, now - before));

export class Live {
  /** @type {Map<string, LiveTable>} */
  tables = new Map();
  total = new Series();

  /**
   * The last counts of each server that has answered lately. Behind a load balancer, one
   * server's counts must only be compared with its own.
   * @type {Map<string, {at: number, counts: Map<string, Activity>}>}
   */
  servers = new Map();

  /** The time of the last answer, and the wait before it, in seconds. */
  #last = { at: 0, wait: 0 };
  #interrupted = true;

  /** Notes that a poll failed or was left out, so that the charts show a gap. */
  interrupt() {
    this.#interrupted = true;
  }

  /**
   * Notes an answer, and reports whether a gap comes before it. A server that is slow all along makes no gaps.
   * @param {number} at
   */
  #noteAnswer(at) {
    const wait = at - this.#last.at;
    const gap = this.#interrupted || wait > Math.max(minGap, 2 * this.#last.wait);
    this.#last = { at, wait: this.#interrupted ? 0 : wait };
    this.#interrupted = false;
    return gap;
  }

  /** Asks the server, and adds a step to each series. */
  async poll() {
    const [depths, activity] = await Promise.all([getFigures("v1/depth"), getFigures("v1/activity")]);
    this.record(Date.now() / 1000, depths.tables, activity);
  }

  /**
   * @param {number} at
   * @param {Depth[]} depths
   * @param {{server: string, tables: Activity[]}} activity
   */
  record(at, depths, activity) {
    const gap = this.#noteAnswer(at);
    for (const [server, seen] of this.servers) if (gap || at - seen.at > serverMemory) this.servers.delete(server);
    const before = this.servers.get(activity.server)?.counts;
    const counts = new Map(activity.tables.map((entry) => [entry.table, entry]));
    this.servers.set(activity.server, { at, counts });

    // A table that was seen before keeps its series and its last high watermark.
    this.tables = new Map(
      depths.map((status) => [status.table, { series: new Series(), high: null, ...this.tables.get(status.table), status }]),
    );
    const steps = [...this.tables].map(([name, table]) => advance(table, { at, gap }, before?.get(name), counts.get(name)));
    this.total.add(sum({ at, gap }, steps));
  }
}

/**
 * Adds a step to a table's series. Its records come from the high watermarks, so they are those of every server.
 * @param {LiveTable} table
 * @param {Moment} moment
 * @param {Activity} [before]
 * @param {Activity} [now]
 * @returns {Step}
 */
function advance(table, { at, gap }, before, now) {
  const { depth, partitions } = table.status;
  const high = partitions.length > 0 ? partitions.reduce((total, p) => total + p.high, 0) : null;
  const step = {
    at,
    gap,
    depth,
    records: table.high == null || high == null ? null : growth(table.high, high),
    accepted: growth(before?.accepted, now?.accepted),
    merged: growth(before?.merged, now?.merged),
    rows: growth(before?.rows, now?.rows),
    ...(gap ? afterGap : {}),
  };
  table.high = high;
  table.series.add(step);
  return step;
}

/**
 * Adds up the tables' steps. A total is unknown if it is so for every table.
 * @param {Moment} moment
 * @param {Step[]} steps
 * @returns {Step}
 */
function sum(moment, steps) {
  /** @param {Flow | "depth"} name */
  function of(name) {
    const known = steps.flatMap((step) => step[name] ?? []);
    return known.length > 0 ? known.reduce((total, n) => total + n) : null;
  }
  return {
    ...moment,
    depth: of("depth"),
    records: of("records"),
    accepted: of("accepted"),
    merged: of("merged"),
    rows: of("rows"),
  };
}
