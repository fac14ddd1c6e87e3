// The list of tables: filtered, sorted and paged, so that a thousand cost no more than fifty.

import { place, remember } from "./address.js";
import { choices, tableLink } from "./controls.js";
import { button, h, note, setText } from "./dom.js";
import { ago, compact, count, duration, percent } from "./format.js";
import { grid, pager, row } from "./grid.js";
import { arrange } from "./patch.js";
import { plot } from "./plot.js";
import { severity, showMarks, troubles } from "./trouble.js";

/** @import { Live, LiveTable } from "./live.js" */
/** @import { Depth } from "./types.js" */

const pageSize = 50;

/**
 * Sorting puts the highest rank first, and ties in the order of their names. The id names the sort in the address.
 * @typedef {object} Column
 * @property {string} title
 * @property {string} className
 * @property {string} [id]
 * @property {(t: LiveTable) => number | null} [rank]
 * @property {(t: LiveTable) => string} [text]
 */

/** @type {Column[]} */
const columns = [
  { id: "name", title: "Table", className: "table-name", rank: () => 0 },
  { id: "state", title: "State", className: "marks", rank: (t) => severity(t.status) },
  { title: "Depth, last 2 min", className: "number wide" },
  { id: "depth", title: "Depth", className: "number", rank: (t) => t.status.depth, text: (t) => count(t.status.depth) },
  {
    id: "oldest",
    title: "Oldest",
    className: "number medium",
    rank: (t) => t.status.oldest_age_seconds,
    text: (t) => duration(t.status.depth ? t.status.oldest_age_seconds : null),
  },
  {
    id: "rate",
    title: "Records/s",
    className: "number wide",
    rank: (t) => t.series.rate("records"),
    text: (t) => compact(t.series.rate("records")),
  },
  {
    id: "saved",
    title: "Saved",
    className: "number wide",
    rank: (t) => t.series.saved(),
    text: (t) => percent(t.series.saved()),
  },
  {
    id: "rejects",
    title: "Rejects",
    className: "number medium",
    rank: (t) => t.status.rejects,
    text: (t) => count(t.status.rejects),
  },
  { title: "Updated", className: "number wide", text: (t) => ago(t.status.last_success_at) },
];

/** The groups of tables that the list can be narrowed to. The first is the default. */
const groups = [
  { id: "", title: "in all", affects: () => true },
  { id: "trouble", title: "in trouble", affects: (/** @type {Depth} */ status) => severity(status) > 0 },
  ...troubles,
  { id: "withdrawn", title: "withdrawn", affects: (/** @type {Depth} */ status) => Boolean(status.withdrawn) },
];

/** Reads the reader's choices from the address. The default sort is by state, so that trouble is on top. */
function chosen() {
  const asked = place().choices;
  const sortedBy = (/** @type {string | null} */ id) => columns.find((column) => column.id === id);
  return {
    filter: asked.get("filter") ?? "",
    group: groups.find((group) => group.id === asked.get("show")) ?? groups[0],
    order: /** @type {Column} */ (sortedBy(asked.get("sort")) ?? sortedBy("state")),
    page: Math.max(0, Number.parseInt(asked.get("page") ?? "", 10) - 1 || 0),
  };
}

/** @param {Live} live */
export function tableList(live) {
  const filter = h("input", { type: "search", placeholder: "Filter by name", ariaLabel: "Filter tables" });
  filter.addEventListener("input", () => choose({ filter: filter.value }));
  const narrowing = choices("Tables to show", (id) => choose({ show: id }));
  const headings = columns.map(({ id, title, className }) => ({
    title: id ? button(title, () => choose({ sort: id })) : title,
    className,
  }));
  const table = grid("Tables", headings);
  const pages = pager((by) => choose({ page: String(page + by + 1) }));
  const nothing = note("No table matches.");
  const showRows = rowsIn(table.body, live);
  /** The page on show, from 0. It is before the one in the address if the list has shrunk. */
  let page = 0;

  /** @param {Record<string, string>} change */
  function choose(change) {
    remember({ page: "", ...change });
    refresh();
  }

  function refresh() {
    const choice = chosen();
    const matches = select(live, choice);
    page = Math.max(0, Math.min(choice.page, Math.ceil(matches.length / pageSize) - 1));
    const start = page * pageSize;
    const names = matches.slice(start, start + pageSize);
    pages.set(
      page,
      start + pageSize < matches.length,
      `${count(start + 1)}–${count(start + names.length)} of ${count(matches.length)}`,
    );
    nothing.hidden = names.length > 0;
    narrowing.show(groupTitles(live, choice.group.id), choice.group.id);
    const direction = choice.order.id === "name" ? "ascending" : "descending";
    for (const [i, th] of table.head.entries()) th.ariaSort = columns[i] === choice.order ? direction : null;
    showRows(names);
  }

  function open() {
    filter.value = chosen().filter;
  }
  const tools = h("div", { className: "tools" }, filter, narrowing.element, pages.element);
  return { element: h("section", { className: "card list" }, tools, table.element, nothing), refresh, open };
}

/**
 * Returns the title of each group that is worth offering, with its size.
 * @param {Live} live
 * @param {string} chosenID
 */
function groupTitles(live, chosenID) {
  const tables = [...live.tables.values()];
  const titles = new Map();
  for (const { id, title, affects } of groups) {
    const size = tables.filter((table) => affects(table.status)).length;
    if (size > 0 || id === chosenID) titles.set(id, `${count(size)} ${title}`);
  }
  return titles;
}

/**
 * Returns the names of the tables that match, in order. A stream is also found by the tables that it feeds.
 * @param {Live} live
 * @param {ReturnType<typeof chosen>} choice
 */
function select(live, { filter, group, order }) {
  const text = filter.trim().toLowerCase();
  return [...live.tables.values()]
    .filter(({ status }) => group.affects(status) && [status.table, ...(status.tables ?? [])].some((name) => name.includes(text)))
    .map((table) => ({ name: table.status.table, rank: order.rank?.(table) ?? -1 }))
    .sort((a, b) => b.rank - a.rank)
    .map(({ name }) => name);
}

/**
 * Returns a function that shows some tables' rows. The row that has the focus is kept, at the end if it has no other place.
 * @param {HTMLElement} body
 * @param {Live} live
 */
function rowsIn(body, live) {
  /** @type {Map<string, ReturnType<typeof tableRow>>} */
  let rows = new Map();

  return (/** @type {string[]} */ names) => {
    const focused = [...rows].filter(([, { element }]) => element.contains(document.activeElement)).map(([name]) => name);
    const before = rows;
    rows = new Map();
    for (const name of new Set([...names, ...focused])) {
      const table = live.tables.get(name);
      if (!table) continue;
      const entry = before.get(name) ?? tableRow(name);
      entry.show(table);
      rows.set(name, entry);
    }
    const elements = [...rows.values()].map(({ element }) => element);
    arrange(body, elements);
  };
}

/** @param {string} name */
function tableRow(name) {
  const marks = h("div");
  const trend = plot("trend", 1);
  const element = row(columns, [tableLink(name), marks, trend.element]);

  /** @param {LiveTable} table */
  function show(table) {
    showMarks(marks, table.status);
    marks.title = table.status.last_error ?? "";
    trend.draw(table.series.depths());
    for (const [i, { text }] of columns.entries()) if (text) setText(element.cells[i], text(table));
  }
  return { element, show };
}
