// The first page: the guide while the server is new, the totals, and every table.

import { charts } from "./charts.js";
import { h, setText } from "./dom.js";
import { count, plural } from "./format.js";
import { guide } from "./guide.js";
import { tableList } from "./list.js";
import { rights } from "./rights.js";
import { severity } from "./trouble.js";

/** @import { Live } from "./live.js" */
/** @import { Depth, View } from "./types.js" */

/**
 * @param {Live} live
 * @returns {View}
 */
export function overview(live) {
  const title = h("h1", { tabIndex: -1 });
  const summary = h("p", { className: "remark" });
  const steps = guide(live);
  const totals = charts(live);
  const list = tableList(live);

  function refresh() {
    const statuses = [...live.tables.values()].map((table) => table.status);
    const empty = statuses.length === 0;
    const words = empty ? describeEmpty() : { title: "Tables", summary: summarize(statuses) };
    setText(title, words.title);
    setText(summary, words.summary);
    totals.element.hidden = empty;
    list.element.hidden = empty;
    steps.refresh();
    totals.draw(live.total, statuses);
    list.refresh();
  }
  const heading = h("div", { className: "heading" }, title, summary);
  return { element: h("div", {}, heading, steps.element, totals.element, list.element), refresh, open: list.open };
}

/** A token that is limited to some tables cannot tell whether the server has others. */
function describeEmpty() {
  if (!rights.tables) return { title: "No tables yet", summary: "Tables appear here as they are declared." };
  return {
    title: "No tables for this token",
    summary: `It is only for ${rights.tables.join(", ")}, and no such table is declared. The server may have others.`,
  };
}

/** @param {Depth[]} statuses */
function summarize(statuses) {
  const troubled = statuses.filter((status) => severity(status) > 0).length;
  const rejects = statuses.reduce((sum, status) => sum + (status.rejects ?? 0), 0);
  const parts = [`${count(statuses.length - troubled)} ok`];
  if (troubled > 0) parts.push(`${count(troubled)} in trouble`);
  if (rejects > 0) parts.push(plural(rejects, "reject"));
  return parts.join(" · ");
}
