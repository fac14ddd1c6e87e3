// The figures that the page shows, and how each poll of the server adds to them.

import { request } from "./api.js";
import { maxStep, Series } from "./series.js";

/** @import { Step } from "./series.js" */
/** @import { Activity, Depth } from "./types.js" */

/** @typedef {{status: Depth, series: Series, high: number | null}} LiveTable high is the sum of its high watermarks. */

const timeoutMs = 20_000;

/** @param {string} path */
const get = async (path) => (await request(path, { signal: AbortSignal.timeout(timeoutMs) })).json();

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

  /** Asks the server, and adds a step to each series. */
  async poll() {
    const [depths, activity] = await Promise.all([get("v1/depth"), get("v1/activity")]);
    this.record(Date.now() / 1000, depths.tables, activity);
  }

  /**
   * @param {number} at
   * @param {Depth[]} depths
   * @param {{server: string, tables: Activity[]}} activity
   */
  record(at, depths, activity) {
    for (const [server, seen] of this.servers) if (at - seen.at > maxStep) this.servers.delete(server);
    const before = this.servers.get(activity.server)?.counts;
    const counts = new Map(activity.tables.map((entry) => [entry.table, entry]));
    this.servers.set(activity.server, { at, counts });

    // A table that was seen before keeps its series and its last high watermark.
    this.tables = new Map(
      depths.map((status) => [status.table, { series: new Series(), high: null, ...this.tables.get(status.table), status }]),
    );
    const steps = [...this.tables].map(([name, table]) => advance(table, at, before?.get(name), counts.get(name)));
    this.total.add(sum(at, steps));
  }
}

/**
 * Adds a step to a table's series. Its records come from the high watermarks, so they are those of every server.
 * @param {LiveTable} table
 * @param {number} at
 * @param {Activity} [before]
 * @param {Activity} [now]
 * @returns {Step}
 */
function advance(table, at, before, now) {
  const { depth, partitions } = table.status;
  const high = partitions.length > 0 ? partitions.reduce((total, p) => total + p.high, 0) : null;
  const step = {
    at,
    depth,
    records: growth(table.high, high),
    accepted: growth(before?.accepted, now?.accepted),
    merged: growth(before?.merged, now?.merged),
    rows: growth(before?.rows, now?.rows),
  };
  table.high = high;
  table.series.add(step);
  return step;
}

/**
 * @param {number} at
 * @param {Step[]} steps
 * @returns {Step}
 */
function sum(at, steps) {
  const of = (/** @type {keyof Step} */ name) => steps.reduce((total, step) => total + (step[name] ?? 0), 0);
  const depth = steps.some((step) => step.depth != null) ? of("depth") : null;
  return { at, depth, records: of("records"), accepted: of("accepted"), merged: of("merged"), rows: of("rows") };
}
