// The list of tables: filtered, sorted and paged, so that a thousand cost no more than fifty.

import { button, fill, h, note, setText } from "./dom.js";
import { ago, compact, count, duration, percent } from "./format.js";
import { grid, pager, row, showState } from "./grid.js";
import { plot } from "./plot.js";

/** @import { Live, LiveTable } from "./live.js" */

const pageSize = 50;
const severity = { ok: 0, paused: 1, unknown: 2, failing: 3, gap: 4 };

/**
 * Sorting puts the highest rank first, and ties in the order of their names.
 * @type {{title: string, className?: string, rank?: (t: LiveTable) => number | null, text?: (t: LiveTable) => string}[]}
 */
const columns = [
  { title: "Table", className: "name", rank: () => 0 },
  { title: "State", rank: (t) => severity[t.status.state] },
  { title: "Depth, last 2 min", className: "number wide" },
  { title: "Depth", className: "number", rank: (t) => t.status.depth, text: (t) => count(t.status.depth) },
  {
    title: "Oldest",
    className: "number",
    rank: (t) => t.status.oldest_age_seconds,
    text: (t) => duration(t.status.depth ? t.status.oldest_age_seconds : null),
  },
  {
    title: "Records/s",
    className: "number wide",
    rank: (t) => t.series.rate("records"),
    text: (t) => compact(t.series.rate("records")),
  },
  { title: "Saved", className: "number wide", rank: (t) => t.series.saved(), text: (t) => percent(t.series.saved()) },
  { title: "Rejects", className: "number wide rejects", rank: (t) => t.status.rejects, text: (t) => count(t.status.rejects) },
  { title: "Updated", className: "number wide", text: (t) => ago(t.status.last_success_at) },
];

/** The choices outlast a visit to a table. The order is the index of a column: at first the state, so trouble is on top. */
const chosen = { filter: "", order: 1, page: 0 };

/** @param {Live} live */
export function tableList(live) {
  /** @param {Partial<typeof chosen>} change */
  const choose = (change) => {
    Object.assign(chosen, { page: 0 }, change);
    refresh();
  };
  const filter = h("input", {
    type: "search",
    value: chosen.filter,
    placeholder: "Filter by name or state",
    ariaLabel: "Filter tables",
  });
  filter.addEventListener("input", () => choose({ filter: filter.value }));
  const headings = columns.map((column, order) => ({
    ...column,
    title: column.rank ? button(column.title, () => choose({ order })) : column.title,
  }));
  const table = grid("Tables", headings);
  const pages = pager((by) => choose({ page: chosen.page + by }));
  const nothing = note("No table matches.");
  /** @type {Map<string, ReturnType<typeof tableRow>>} */
  let rows = new Map();

  function refresh() {
    const matches = select(live);
    chosen.page = Math.max(0, Math.min(chosen.page, Math.ceil(matches.length / pageSize) - 1));
    const start = chosen.page * pageSize;
    const names = matches.slice(start, start + pageSize);
    pages.set(
      chosen.page,
      start + pageSize < matches.length,
      `${count(start + 1)}–${count(start + names.length)} of ${count(matches.length)}`,
    );
    nothing.hidden = names.length > 0;
    // Only the first column, the name, sorts upward.
    const direction = chosen.order === 0 ? "ascending" : "descending";
    for (const [i, th] of table.head.entries()) th.ariaSort = i === chosen.order ? direction : null;
    // Rows stay put while the focus is among them, since moving one would drop it.
    const hasFocus = table.body.contains(document.activeElement);
    const reordered = String(names) !== String([...rows.keys()]);
    if (reordered && !hasFocus) {
      rows = new Map(names.map((name) => [name, rows.get(name) ?? tableRow(name)]));
      fill(table.body, ...[...rows.values()].map(({ element }) => element));
    }
    for (const [name, { show }] of rows) show(live.tables.get(name));
  }
  return {
    element: h("section", { className: "card" }, h("div", { className: "tools" }, filter, pages.element), table.element, nothing),
    refresh,
  };
}

/**
 * Returns the names of the tables that match, in order.
 * @param {Live} live
 */
function select(live) {
  const text = chosen.filter.trim().toLowerCase();
  return [...live.tables]
    .filter(
      ([name, table]) => name.includes(text) || table.status.state === text || (text === "withdrawn" && table.status.withdrawn),
    )
    .map(([name, table]) => ({ name, rank: columns[chosen.order].rank?.(table) ?? -1 }))
    .sort((a, b) => b.rank - a.rank)
    .map(({ name }) => name);
}

/** @param {string} name */
function tableRow(name) {
  const state = h("span");
  const trend = plot("trend", 1);
  const element = row(columns, [h("a", { href: `#/tables/${name}` }, name), state, trend.element]);

  /** @param {LiveTable} [table] */
  function show(table) {
    element.hidden = !table;
    if (!table) return;
    showState(state, table.status.state, table.status.withdrawn);
    state.title = table.status.last_error ?? "";
    element.classList.toggle("has-rejects", Boolean(table.status.rejects));
    trend.draw(table.series.depths());
    for (const [i, { text }] of columns.entries()) if (text) setText(element.cells[i], text(table));
  }
  return { element, show };
}
