// The first page: the totals, and every table.

import { charts } from "./charts.js";
import { code, h, setText } from "./dom.js";
import { count, plural } from "./format.js";
import { tableList } from "./list.js";

/** @import { Live } from "./live.js" */
/** @import { Depth, View } from "./types.js" */

/**
 * @param {Live} live
 * @returns {View}
 */
export function overview(live) {
  const summary = h("p", { className: "remark" });
  const totals = charts(live);
  const list = tableList(live);
  const heading = h("div", { className: "heading" }, h("h1", { tabIndex: -1 }, "Tables"), summary);

  function refresh() {
    const statuses = [...live.tables.values()].map((table) => table.status);
    setText(summary, summarize(statuses));
    totals.draw(live.total, statuses);
    list.refresh();
  }
  return { element: h("div", {}, heading, totals.element, list.element), refresh };
}

/** @param {Depth[]} statuses */
function summarize(statuses) {
  const states = ["ok", "paused", "failing", "gap", "unknown"].flatMap((state) => {
    const n = statuses.filter((status) => status.state === state).length;
    return n > 0 ? `${count(n)} ${state}` : [];
  });
  const rejects = statuses.reduce((sum, status) => sum + (status.rejects ?? 0), 0);
  return [...states, ...(rejects > 0 ? [plural(rejects, "reject")] : [])].join(" · ");
}

/**
 * What to do first, as commands for this server.
 * @param {boolean} withToken
 * @returns {View}
 */
export function welcome(withToken) {
  const url = new URL("v1/tables/page_stats", location.href);
  const curl = withToken ? `curl -H "Authorization: Bearer $MERGEQ_TOKEN"` : "curl";
  const element = h(
    "section",
    { className: "card notice" },
    h("h1", { tabIndex: -1 }, "No tables yet"),
    h("p", {}, "Declare one, with a rule for how each column merges:"),
    code(`${curl} -X PUT ${url} -d '{
  "key": ["page"],
  "columns": [{"name": "page", "type": "text"},
              {"name": "views", "type": "int", "merge": "sum"}]}'`),
    h("p", {}, "Then write to it. It appears here at once."),
    code(`${curl} ${url}/writes -d '{"page": "/", "views": 1}'`),
  );
  return { element };
}
