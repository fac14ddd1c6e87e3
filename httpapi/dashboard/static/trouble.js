// The kinds of trouble that a table can be in. The list sorts, marks and filters by them.

import { plural } from "./format.js";

/** @import { Depth } from "./types.js" */

/** A backlog is old once its oldest record has waited so many seconds, as for the alert MergeqBacklogOld. */
const oldAge = 15 * 60;

/**
 * @typedef {object} Trouble
 * @property {string} id
 * @property {string} title
 * @property {"bad" | "warn"} tone
 * @property {(status: Depth) => boolean} affects
 * @property {(status: Depth) => string} [mark] The words on a table's row, if not the title.
 */

/** @param {Depth["state"]} state */
const inState = (state) => ({ id: state, title: state, affects: (/** @type {Depth} */ status) => status.state === state });

/**
 * The worst comes first.
 * @type {Trouble[]}
 */
export const troubles = [
  { ...inState("gap"), tone: "bad" },
  { ...inState("failing"), tone: "bad" },
  { ...inState("unknown"), tone: "warn" },
  {
    id: "rejects",
    title: "with rejects",
    tone: "bad",
    affects: (status) => Boolean(status.rejects),
    mark: (status) => plural(status.rejects ?? 0, "reject"),
  },
  {
    id: "old",
    title: "old backlog",
    tone: "warn",
    affects: (status) => Boolean(status.depth) && (status.oldest_age_seconds ?? 0) >= oldAge,
  },
  { ...inState("paused"), tone: "warn" },
];

/** @param {Depth} status */
export const troublesOf = (status) => troubles.filter((trouble) => trouble.affects(status));

/**
 * Ranks a table by its worst trouble. With none, it is 0.
 * @param {Depth} status
 */
export function severity(status) {
  const worst = troubles.findIndex((trouble) => trouble.affects(status));
  return worst < 0 ? 0 : troubles.length - worst;
}
