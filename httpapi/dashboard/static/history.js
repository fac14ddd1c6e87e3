// The tab of past updates, seeks and other events.

import { place, remember } from "./address.js";
import { call } from "./api.js";
import { showWhole } from "./dialog.js";
import { button, h } from "./dom.js";
import { count, move, plural, time } from "./format.js";
import { listing, pageSize } from "./listing.js";
import { writesOutcome } from "./outcome.js";

/** @import { Page, Tab } from "./table.js" */
/** @import { HistoryEvent, Span } from "./types.js" */

/** Every kind but "update". The server filters by kind alone, so an update that rejected writes is hidden too. */
const notableKinds = ["fill", "seek", "gap", "pause", "resume", "retry", "discard"];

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
  const notable = h("input", { type: "checkbox", checked: place().choices.has("notable") });
  const events = listing("History", load, { className: "stacked" });
  notable.addEventListener("change", () => {
    remember({ notable: notable.checked ? "true" : "" });
    events.restart();
  });

  /**
   * @param {string} cursor
   * @param {AbortSignal} signal
   */
  async function load(cursor, signal) {
    const query = new URLSearchParams({ limit: String(pageSize), cursor });
    if (notable.checked) for (const kind of notableKinds) query.append("kind", kind);
    /** @type {{updates: HistoryEvent[], next: string | null}} */
    const { updates, next } = await call("GET", page.name, `/updates?${query}`, { signal });
    const empty = notable.checked ? "Nothing has happened but updates." : "No events yet. Writes are not listed here.";
    return { headings, lines: updates.map(eventLine), next, empty };
  }

  const hint = h("p", { className: "remark" }, "Events of all servers, newest first");
  const tools = h("div", { className: "tools" }, hint, h("label", {}, notable, "Hide updates"));
  return { ...events, element: h("div", {}, tools, events.element) };
}

/** @param {HistoryEvent} event */
function eventLine(event) {
  const took = event.duration_ms != null && `${count(Math.ceil(event.duration_ms))} ms`;
  return { key: JSON.stringify(event), cells: [time(event.at), event.kind, describe(event), moves(event.partitions), took] };
}

/** @param {Span[]} [spans] */
function moves(spans) {
  const moved = (spans ?? []).filter((span) => span.from !== span.to).map(move);
  if (moved.length <= 1) return moved[0];
  return button(plural(moved.length, "partition"), () => showWhole("Offsets", moved.join("\n")), "plain");
}

/** @param {HistoryEvent} event */
function describe(event) {
  switch (event.kind) {
    case "update":
    case "retry":
      return describeWrites(event);
    case "fill":
      return h("div", {}, `Filling ${event.table}`, describeWrites(event));
    case "seek":
      return describeSeek(event);
    case "gap":
      return h("div", { className: "tone-warning" }, `Passed over a gap: the log was ${event.cause}.`);
    case "discard":
      return `Discarded ${plural(event.discarded, "reject")}.`;
    case "pause":
    case "resume":
      return describePause(event);
  }
}

/** @param {HistoryEvent} event */
function describeWrites(event) {
  const { text, tone = "done" } = writesOutcome(event);
  return h("div", { className: `tone-${tone}` }, text);
}

/** @param {HistoryEvent} event */
function describeSeek({ skipped, repeated, note }) {
  const effects = [
    skipped > 0 && `Skipped ${plural(skipped, "record")}.`,
    repeated > 0 && `Went back over ${plural(repeated, "record")}.`,
  ].filter(Boolean);
  const summary =
    effects.length > 0 ? h("div", { className: "tone-warning" }, effects.join(" ")) : "Skipped and repeated nothing.";
  return h("div", {}, summary, note && h("div", {}, `Note: ${note}`));
}

/**
 * An event that an earlier release stored lacks `changed`.
 * @param {HistoryEvent} event
 */
function describePause({ kind, changed, paused }) {
  const after = `Paused afterwards: ${partitionList(paused ?? [])}.`;
  if (!changed) return after;
  const done = `${kind === "pause" ? "Paused" : "Resumed"} ${partitionList(changed)}.`;
  const othersPaused = paused?.some((partition) => !changed.includes(partition));
  return othersPaused ? `${done} ${after}` : done;
}

/** @param {number[]} numbers */
function partitionList(numbers) {
  if (numbers.length === 0) return "no partition";
  return `${numbers.length === 1 ? "partition" : "partitions"} ${numbers.join(", ")}`;
}
