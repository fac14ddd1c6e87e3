// Bringing elements up to date in place. A node that has not changed stays, and so keeps its focus and its place on screen.

import { fill } from "./dom.js";

/** @type {WeakMap<Element, string>} */
const keys = new WeakMap();

/**
 * Makes a table's body show some rows. Those that it has already must be in the same order, or they are moved.
 * @param {HTMLTableSectionElement} body
 * @param {{key: string, element: HTMLTableRowElement}[]} rows
 */
export function patchRows(body, rows) {
  const wanted = new Set(rows.map(({ key }) => key));
  /** @type {Map<string, Element>} */
  const kept = new Map();
  for (const shown of [...body.rows]) {
    const key = keys.get(shown) ?? "";
    if (wanted.has(key) && !kept.has(key)) kept.set(key, shown);
    else shown.remove();
  }

  for (const [i, { key, element }] of rows.entries()) {
    const shown = kept.get(key);
    kept.delete(key); // A second row with this key is a new one.
    const current = shown ?? element;
    if (body.rows[i] !== current) body.insertBefore(current, body.rows[i] ?? null);
    if (shown) patch(shown, element);
    keys.set(body.rows[i], key);
  }
}

/**
 * @param {ChildNode} shown
 * @param {ChildNode} wanted
 */
function patch(shown, wanted) {
  const alike = shown.cloneNode().isEqualNode(wanted.cloneNode()) && shown.childNodes.length === wanted.childNodes.length;
  if (!alike) {
    shown.replaceWith(wanted);
    return;
  }
  // A button that looks the same may stand for newer data.
  if (shown instanceof HTMLElement && wanted instanceof HTMLElement) shown.onclick = wanted.onclick;
  for (const [i, child] of [...wanted.childNodes].entries()) patch(shown.childNodes[i], child);
}

/**
 * Gives an element these children, in this order. Moving a child would drop the focus, so the one that has it
 * stays in place, and the others go around it.
 * @param {Element} parent
 * @param {Element[]} children
 */
export function arrange(parent, children) {
  const present = [...parent.children];
  if (present.length === children.length && present.every((child, i) => child === children[i])) return;
  const at = children.findIndex((child) => child.contains(document.activeElement));
  if (at < 0) return fill(parent, ...children);
  for (const child of present) if (child !== children[at]) child.remove();
  children[at].before(...children.slice(0, at));
  children[at].after(...children.slice(at + 1));
}
