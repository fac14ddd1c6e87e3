// The tab of past updates, seeks and other events.

import { call } from "./api.js";
import { button, h, note } from "./dom.js";
import { count, move, outcome, plural, time } from "./format.js";
import { grid, row } from "./grid.js";
import { loader } from "./loader.js";

/** @import { Page, Tab } from "./table.js" */
/** @import { HistoryEvent } from "./types.js" */

const limit = 100;
const headings = [
  { title: "Time (UTC)" },
  { title: "Event" },
  { title: "Result", className: "prose" },
  { title: "Offsets" },
  { title: "Took", className: "number" },
];

/**
 * @param {Page} page
 * @returns {Tab}
 */
export function history(page) {
  const { element, reload } = loader(async () => {
    /** @type {{updates: HistoryEvent[]}} */
    const { updates } = await call("GET", page.name, `/updates?limit=${limit}`);
    return updates.length > 0 ? grid("History", headings, updates.map(eventRow)).element : note("Nothing has happened yet.");
  });
  const tools = h(
    "div",
    { className: "tools" },
    h("p", { className: "remark" }, `The latest ${limit} events, from all servers`),
    button("Refresh", reload),
  );
  return { element: h("div", {}, tools, element), reload };
}

/** @param {HistoryEvent} event */
function eventRow(event) {
  const moved = (event.partitions ?? []).filter((span) => span.from !== span.to);
  const offsets =
    moved.length > 1 ? h("span", { title: moved.map(move).join("\n") }, plural(moved.length, "partition")) : moved.map(move)[0];
  const took = event.duration_ms != null && `${count(Math.ceil(event.duration_ms))} ms`;
  return row(headings, [time(event.at), event.kind, describe(event), offsets, took]);
}

/** @param {HistoryEvent} event */
function describe(event) {
  switch (event.kind) {
    case "update":
    case "retry":
      return outcome(event);
    case "seek":
      return `${count(event.skipped)} skipped, ${count(event.repeated)} repeated${event.note ? `: ${event.note}` : ""}`;
    case "gap":
      return `Passed over: the log was ${event.cause}`;
    case "discard":
      return plural(event.discarded, "reject");
    default:
      return `${plural(event.paused?.length ?? 0, "partition")} paused`;
  }
}
