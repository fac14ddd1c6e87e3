// The tab of a table's partitions.

import { actionButton, command } from "./actions.js";
import { fill, h, note, setText } from "./dom.js";
import { count } from "./format.js";
import { grid, row } from "./grid.js";

/** @import { Heading } from "./grid.js" */
/** @import { Page, Tab } from "./table.js" */
/** @import { Partition } from "./types.js" */

const figures = [
  { title: "Partition" },
  { title: "State" },
  { title: "Low", className: "number" },
  { title: "Offset", className: "number" },
  { title: "High", className: "number" },
  { title: "Depth", className: "number" },
];
const controls = { title: "Action", className: "controls" };

/**
 * @param {Page} page
 * @returns {Tab}
 */
export function partitions(page) {
  const headings = page.allows("admin") ? [...figures, controls] : figures;
  const table = grid("Partitions", headings);
  const unknown = note("The partitions cannot be read.");
  /** @type {ReturnType<typeof partitionRow>[]} */
  let rows = [];

  function refresh() {
    const all = page.status().partitions;
    if (rows.length !== all.length) {
      rows = all.map((p) => partitionRow(page, headings, p));
      fill(table.body, ...rows.map(({ element }) => element));
    }
    unknown.hidden = all.length > 0;
    for (const [i, p] of all.entries()) rows[i].show(p);
  }
  return { element: h("div", { className: "listing stacked" }, table.element, unknown), refresh };
}

/**
 * @param {Page} page
 * @param {Heading[]} headings
 * @param {Partition} current
 */
function partitionRow(page, headings, current) {
  async function toggle() {
    const { partition, paused } = current;
    await command("POST", page.name, `/${paused ? "resume" : "pause"}?partition=${partition}`);
    return { text: `Partition ${partition} is ${paused ? "resumed" : "paused"}.` };
  }
  const state = h("span");
  const pause = actionButton("", () => page.follow(current.paused ? "Resuming…" : "Pausing…", toggle()));
  const element = row(headings, [String(current.partition), state, "", "", "", "", pause]);

  /** @param {Partition} p */
  function show(p) {
    current = p;
    const { tone, text } = stateOf(p);
    state.className = `state ${tone}`;
    setText(state, text);
    for (const [i, n] of [p.low, p.offset, p.high, p.depth].entries()) setText(element.cells[i + 2], count(n));
    setText(pause, p.paused ? "Resume" : "Pause");
    pause.ariaLabel = `${pause.textContent} partition ${p.partition}`;
  }
  return { element, show };
}

/**
 * A fill is named, since its records count in the depth although they are before the offset.
 * @param {Partition} partition
 */
function stateOf({ depth, paused, fill: toFill }) {
  if (depth == null) return { tone: "bad", text: "gap" };
  if (paused) return { tone: "warn", text: "paused" };
  return { tone: "ok", text: toFill ? `${count(toFill)} to fill` : "ok" };
}

/**
 * A choice of one partition, whose value is empty for all.
 * @param {Page} page
 */
export function partitionChoice(page) {
  return h("select", {}, new Option("all", ""), ...page.status().partitions.map((p) => new Option(String(p.partition))));
}
