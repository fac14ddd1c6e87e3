// The page of one table, or of a stream with the tables that it feeds: its state, charts, actions and tabs.

import { call } from "./api.js";
import { charts } from "./charts.js";
import { button, fill, h, setText } from "./dom.js";
import { count, outcome, reason } from "./format.js";
import { showState } from "./grid.js";
import { history } from "./history.js";
import { partitions } from "./partitions.js";
import { records } from "./records.js";
import { rejects } from "./rejects.js";
import { definition, rows } from "./rows.js";
import { seek } from "./seek.js";

/** @import { Live, LiveTable } from "./live.js" */
/** @import { Depth, View } from "./types.js" */

/**
 * A Page is what a tab or dialog may ask of the page that it is on.
 * @typedef {object} Page
 * @property {string} name
 * @property {() => Depth} status
 * @property {(work: () => Promise<string>) => Promise<void>} act Runs an action, and shows what it says or why it failed.
 * @property {(message: string) => Promise<void>} changed Says what was done, and brings the page up to date.
 */

/** @typedef {View & {reload?: () => void}} Tab A tab is reloaded after each action. */

/** @type {Record<string, (page: Page) => Tab>} */
const tabs = { partitions, history, records, rows, rejects, definition };

/**
 * @param {Live} live
 * @param {LiveTable} table
 * @param {() => Promise<void>} poll Gets new figures now.
 * @returns {View & {open: (tab: string) => void}}
 */
export function tablePage(live, table, poll) {
  const name = table.status.table;
  const state = h("span");
  const message = h("p", { role: "status" });
  const failure = h("p", { className: "error", role: "alert" });
  const panel = h("div");
  const withdrawal = h(
    "p",
    { className: "remark" },
    "This table is withdrawn. It takes no writes, and is shown until those that are queued have been applied.",
  );
  const feeds = h("p", { className: "remark" });
  const figures = charts(live);
  const page = pageOf(
    name,
    message,
    () => table.status,
    async () => {
      await poll();
      tab?.reload?.();
    },
  );
  const buttons = actions(page);
  const bar = tabBar(name);
  /** @type {Tab | undefined} */
  let tab;

  function refresh() {
    table = live.tables.get(name) ?? table;
    showState(state, table.status.state, table.status.withdrawn);
    withdrawal.hidden = !table.status.withdrawn;
    feeds.hidden = !table.status.stream;
    setText(feeds, `A stream that feeds ${table.status.tables?.join(", ") || "no table"}.`);
    setText(failure, reason(table.status.last_error ?? ""));
    figures.draw(table.series, [table.status]);
    buttons.refresh();
    bar.countRejects(table.status.rejects);
    tab?.refresh?.();
  }

  /** @param {string} wanted */
  function open(wanted) {
    const id = Object.hasOwn(tabs, wanted) ? wanted : "partitions";
    bar.mark(id);
    tab = tabs[id](page);
    fill(panel, tab.element);
  }

  const heading = h(
    "div",
    { className: "heading" },
    h("a", { href: "#/", className: "up" }, "Tables"),
    h("h1", { tabIndex: -1 }, name),
    state,
    buttons.element,
  );
  const element = h(
    "div",
    {},
    heading,
    feeds,
    withdrawal,
    failure,
    message,
    figures.element,
    h("section", { className: "card" }, bar.element, panel),
  );
  return { element, refresh, open };
}

/**
 * @param {string} name
 * @param {HTMLElement} message
 * @param {() => Depth} status
 * @param {() => Promise<void>} reload
 * @returns {Page}
 */
function pageOf(name, message, status, reload) {
  let busy = false;

  /** @param {string} text */
  async function changed(text, className = "done") {
    await reload();
    message.textContent = text;
    message.className = className;
    message.scrollIntoView({ block: "nearest" });
  }

  /** @param {() => Promise<string>} work */
  async function act(work) {
    if (busy) return;
    busy = true;
    message.textContent = "Working…";
    message.className = "done";
    await work().then(changed, (error) => changed(reason(error), "error"));
    busy = false;
  }
  return { name, status, act, changed };
}

/** @param {Page} page */
function actions(page) {
  const paused = () => page.status().partitions.some((p) => p.paused);

  async function update() {
    const report = await call("POST", page.name, "/update");
    const done = report.records > 0 ? `Applied ${outcome(report)}.` : "Nothing was applied.";
    return report.complete ? done : `${done} The update stopped short, as it does at a pause.`;
  }

  async function toggle() {
    const resuming = paused();
    await call("POST", page.name, resuming ? "/resume" : "/pause");
    return resuming ? "Resumed." : "Paused. Writes still queue.";
  }

  const pause = button("", () => page.act(toggle));
  const element = h(
    "div",
    { className: "actions" },
    button("Update", () => page.act(update), "primary"),
    pause,
    button("Seek…", () => seek(page)),
  );
  return { element, refresh: () => setText(pause, paused() ? "Resume" : "Pause") };
}

/** @param {string} name */
function tabBar(name) {
  const badge = h("span", { className: "badge" });
  const links = new Map(
    Object.keys(tabs).map((id) => [id, h("a", { href: `#/tables/${name}/${id}` }, id, id === "rejects" && badge)]),
  );
  return {
    element: h("nav", { className: "tabs", ariaLabel: "Parts of the table" }, ...links.values()),
    countRejects: (/** @type {number | null} */ n) => setText(badge, n ? count(n) : ""),
    mark(/** @type {string} */ current) {
      for (const [id, link] of links) link.ariaCurrent = id === current ? "page" : null;
    },
  };
}
