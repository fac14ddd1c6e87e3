// The kinds of trouble that a table can be in. They mark it, and the list sorts and filters by them.

import { fill, h } from "./dom.js";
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

/**
 * Says in words how a table is. Only one with no trouble at all is "ok".
 * @param {Depth} status
 */
function marksOf(status) {
  const mark = (/** @type {string} */ tone, /** @type {string} */ text) => h("span", { className: `state ${tone}` }, text);
  const marks = troublesOf(status).map((trouble) => mark(trouble.tone, trouble.mark?.(status) ?? trouble.title));
  if (marks.length === 0) marks.push(mark("ok", "ok"));
  if (status.withdrawn) marks.push(mark("neutral", "withdrawn"));
  return marks;
}

/**
 * Makes an element show a table's marks. It is changed only if they differ.
 * @param {HTMLElement} element
 * @param {Depth} status
 */
export function showMarks(element, status) {
  const marks = marksOf(status);
  if (marks.map((mark) => mark.textContent).join("") !== element.textContent) fill(element, ...marks);
}
