// Tables of data, and the controls that page through them.

import { h, setText } from "./dom.js";

/** @import { Child } from "./dom.js" */

/** @typedef {{title: string | Node, detail?: string, className?: string}} Heading The class is also that of the column's cells. */

/**
 * @param {string} label
 * @param {Heading[]} headings
 */
export function grid(label, headings) {
  const head = headings.map(({ title, detail, className = "" }) =>
    h("th", { scope: "col", className }, title, detail && h("small", {}, detail)),
  );
  const body = h("tbody");
  const table = h("table", {}, h("thead", {}, h("tr", {}, ...head)), body);
  // It can take the focus so that the keyboard can scroll it.
  return { element: h("div", { className: "grid", tabIndex: 0, role: "region", ariaLabel: label }, table), head, body };
}

/**
 * @param {Heading[]} headings
 * @param {Child[]} cells
 */
export function row(headings, cells) {
  const elements = headings.map(({ title, className = "" }, i) => {
    const cell = h("td", { className }, cells[i]);
    // On a phone, some grids show each cell under its own title.
    if (typeof title === "string") cell.dataset.title = title;
    return cell;
  });
  return h("tr", {}, ...elements);
}

/** @param {(by: number) => void} turn */
export function pager(turn) {
  const previous = h("button", { type: "button", onclick: () => turn(-1) }, "Previous");
  const next = h("button", { type: "button", onclick: () => turn(1) }, "Next");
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
