// The parts of the API's answers that the dashboard reads. /openapi.json has them in full.

/**
 * @typedef {object} Depth
 * @property {string} table
 * @property {"ok" | "paused" | "failing" | "gap" | "unknown"} state
 * @property {boolean} [withdrawn] The table takes no writes, and is listed until its queue is empty.
 * @property {string} [stream] The name again, if it is that of a declared stream.
 * @property {string[]} [tables] The tables that such a stream feeds.
 * @property {number | null} depth
 * @property {number | null} oldest_age_seconds
 * @property {number | null} rejects
 * @property {string | null} last_success_at
 * @property {string | null} last_error
 * @property {Partition[]} partitions
 */

/** @typedef {{partition: number, low: number, offset: number, high: number, depth: number | null, paused: boolean, fill?: number}} Partition */
/** @typedef {{table: string, accepted: number, merged: number, rows: number}} Activity */
/** @typedef {{partition: number, from: number, to: number}} Span */
/** @typedef {{writes: number, duplicates: number, ignored: number, rejected: number, rows: {inserted: number, changed: number, deleted: number}}} Counts */
/** @typedef {{partitions: Span[], skipped: number, repeated: number, counts_twice: string[], note?: string}} SeekResult */
/** @typedef {{seeks: number, partitions: Span[], partial?: number, gap?: string}} Expectation */
/** @typedef {{kind: string, at: string, duration_ms?: number, table?: string, cause: string, changed?: number[], paused?: number[], discarded: number} & Counts & SeekResult} HistoryEvent */
/** @typedef {{partition: number, offset: number, timestamp: string, writes?: unknown[], value?: string}} QueueRecord */
/** @typedef {{id: number, partition: number, offset: number, queued_at: string, write: unknown, error: string}} Reject */
/** @typedef {{name: string, type: string, merge?: string}} Column */
/** @typedef {{key: string[], columns: Column[]}} Definition */

/**
 * A View is a part of the page. It is refreshed whenever there are new figures.
 * One that fills the window may have open, which is called at first and whenever the address changes.
 * @typedef {{element: HTMLElement, refresh?: () => void, open?: (tab: string) => void}} View
 */

export {};
