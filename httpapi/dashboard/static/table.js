// The page of one table, or of a stream with the tables that it feeds: its state, charts, actions and tabs.

import { actionButton, command, messages } from "./actions.js";
import { charts } from "./charts.js";
import { breakable, button, h, setText } from "./dom.js";
import { reason } from "./format.js";
import { updateOutcome } from "./outcome.js";
import { may, reaches } from "./rights.js";
import { seek } from "./seek.js";
import { tabs } from "./tabs.js";
import { showMarks } from "./trouble.js";

/** @import { Live, LiveTable } from "./live.js" */
/** @import { Outcome } from "./outcome.js" */
/** @import { Scope } from "./rights.js" */
/** @import { Depth, View } from "./types.js" */

/**
 * A Page is what a tab or dialog may ask of the page that it is on.
 * @typedef {object} Page
 * @property {string} name
 * @property {() => Depth} status
 * @property {(...scopes: Scope[]) => boolean} allows Whether the token has any of the scopes, and is for this queue.
 * @property {() => string[]} tables The table itself, or those that the stream feeds, as far as the token is for them.
 * @property {(doing: string, work: Promise<Outcome>, cancel?: () => void) => Promise<void>} follow
 *   Shows an action's progress and its outcome.
 */

/** @typedef {View & {reload?: () => Promise<void>}} Tab A tab is reloaded after each action. */

/**
 * @param {Live} live
 * @param {LiveTable} table
 * @param {() => Promise<void>} poll Gets new figures now.
 * @returns {View}
 */
export function tablePage(live, table, poll) {
  const name = table.status.table;
  /** @type {Page} */
  const page = {
    name,
    status: () => table.status,
    allows: (...scopes) => may(...scopes) && reaches(name),
    tables: () => (table.status.stream ? (table.status.tables ?? []) : [name]).filter(reaches),
    follow: (doing, work, cancel) => progress.follow(doing, work, cancel),
  };
  const top = heading(page);
  const figures = charts(live);
  const parts = tabs(page);
  const progress = messages(page, () => Promise.all([poll(), parts.reload()]));

  function refresh() {
    table = live.tables.get(name) ?? table;
    top.refresh();
    figures.draw(table.series, [table.status]);
    parts.refresh();
  }
  return { element: h("div", {}, ...top.elements, figures.element, parts.element, progress.element), refresh, open: parts.open };
}

/**
 * The name, the state and the actions, and what there is to say about them.
 * @param {Page} page
 */
function heading(page) {
  const state = h("span", { className: "states" });
  const buttons = actions(page);
  const feeds = h("p", { className: "remark" });
  const withdrawal = h(
    "p",
    { className: "remark" },
    "This table is withdrawn. It takes no writes, and is shown until those that are queued have been applied.",
  );
  const failure = h("p", { className: "error", role: "alert" });
  const up = h("a", { href: "#/", className: "up" }, "Tables");
  const title = h(
    "div",
    { className: "heading" },
    up,
    h("h1", { tabIndex: -1 }, ...breakable(page.name)),
    state,
    buttons.element,
  );

  function refresh() {
    const status = page.status();
    showMarks(state, status);
    buttons.refresh();
    feeds.hidden = !status.stream;
    setText(feeds, `A stream that feeds ${status.tables?.join(", ") || "no table"}.`);
    withdrawal.hidden = !status.withdrawn;
    setText(failure, reason(status.last_error ?? ""));
  }
  return { elements: [title, feeds, withdrawal, failure], refresh };
}

/** @param {Page} page */
function actions(page) {
  async function update() {
    // A token for a fed table alone updates the stream by that table's name.
    const name = reaches(page.name) ? page.name : page.tables()[0];
    return updateOutcome(await command("POST", name, "/update"));
  }

  const pausing = pauseButtons(page);
  const element = h(
    "div",
    { className: "actions" },
    may("update") && actionButton("Update", () => page.follow("Updating…", update()), "primary"),
    ...(page.allows("admin") ? pausing.elements : []),
    page.allows("admin") && button("Seek…", () => seek(page)),
  );
  return { element, refresh: pausing.refresh };
}

/**
 * One button pauses or resumes the whole table. While only some partitions are paused, a second pauses the rest.
 * @param {Page} page
 */
function pauseButtons(page) {
  const paused = () => page.status().partitions.some((p) => p.paused);

  async function pause() {
    await command("POST", page.name, "/pause");
    return { text: "Paused. Writes still queue." };
  }

  async function resume() {
    await command("POST", page.name, "/resume");
    return { text: "Resumed." };
  }

  const pauseRest = actionButton("Pause all", () => page.follow("Pausing…", pause()));
  const toggle = actionButton("", () => (paused() ? page.follow("Resuming…", resume()) : page.follow("Pausing…", pause())));

  function refresh() {
    const partly = paused() && page.status().partitions.some((p) => !p.paused);
    if (!partly && document.activeElement === pauseRest) toggle.focus();
    pauseRest.hidden = !partly;
    const resumeLabel = partly ? "Resume all" : "Resume";
    setText(toggle, paused() ? resumeLabel : "Pause");
  }
  return { elements: [pauseRest, toggle], refresh };
}
