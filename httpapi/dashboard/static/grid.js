// Tables of data, and the controls that page through them.

import { button, h, setText } from "./dom.js";

/** @import { Child } from "./dom.js" */
/** @import { Depth } from "./types.js" */

/** @typedef {{title: string | Node, className?: string}} Heading The class is also that of the column's cells. */

/**
 * @param {string} label
 * @param {Heading[]} headings
 * @param {HTMLTableRowElement[]} [rows]
 */
export function grid(label, headings, rows = []) {
  const head = headings.map(({ title, className = "" }) => h("th", { scope: "col", className }, title));
  const body = h("tbody", {}, ...rows);
  const table = h("table", {}, h("thead", {}, h("tr", {}, ...head)), body);
  // It can take the focus so that the keyboard can scroll it.
  return { element: h("div", { className: "grid", tabIndex: 0, role: "region", ariaLabel: label }, table), head, body };
}

/**
 * @param {Heading[]} headings
 * @param {Child[]} cells
 */
export function row(headings, cells) {
  return h("tr", {}, ...headings.map(({ className = "" }, i) => h("td", { className }, cells[i])));
}

/** @param {(by: number) => void} turn */
export function pager(turn) {
  const previous = button("Previous", () => turn(-1));
  const next = button("Next", () => turn(1));
  const place = h("span");
  const element = h("nav", { className: "pager", ariaLabel: "Pages", hidden: true }, place, previous, next);

  /**
   * @param {number} page From 0.
   * @param {boolean} more
   * @param {string} [text]
   */
  function set(page, more, text = `Page ${page + 1}`) {
    const focused = document.activeElement;
    previous.disabled = page === 0;
    next.disabled = !more;
    element.hidden = previous.disabled && next.disabled;
    // A disabled button would drop the focus.
    if (focused === next && next.disabled) previous.focus();
    if (focused === previous && previous.disabled) next.focus();
    setText(place, text);
  }
  return { element, set };
}

/**
 * Makes an element show a table's state.
 * @param {HTMLElement} element
 * @param {Depth["state"]} state
 * @param {boolean} [withdrawn]
 */
export function showState(element, state, withdrawn) {
  element.className = `state ${state}`;
  setText(element, withdrawn ? `${state}, withdrawn` : state);
}
