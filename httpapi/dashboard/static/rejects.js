// The tab of writes that were set aside, to correct, retry or discard.

import { call } from "./api.js";
import { ask } from "./dialog.js";
import { button, field, h, note } from "./dom.js";
import { clip, count, outcome, plural, reason, time } from "./format.js";
import { grid, row } from "./grid.js";
import { spell } from "./json.js";
import { pagedLoader } from "./loader.js";

/** @import { Page, Tab } from "./table.js" */
/** @import { Reject } from "./types.js" */

const headings = [
  { title: "ID" },
  { title: "Queued (UTC)" },
  { title: "Write", className: "data" },
  { title: "Reason", className: "prose" },
  { title: "Actions", className: "controls" },
];

/**
 * @param {Page} page
 * @returns {Tab}
 */
export function rejects(page) {
  const { element, reload } = pagedLoader(async (cursor) => {
    /** @type {{rejects: Reject[], next: string | null}} */
    const { rejects: found, next } = await call("GET", page.name, `/rejects?limit=50&cursor=${cursor}`);
    const rows = found.map((reject) => rejectRow(page, reject));
    return { content: rows.length > 0 ? grid("Rejects", headings, rows).element : note("No rejects."), next };
  });
  const buttons = [
    button("Refresh", reload),
    button("Retry all", () => page.act(() => retryAll(page))),
    button("Discard all…", () => discard(page, "", "every reject")),
  ];
  const tools = h(
    "div",
    { className: "tools" },
    h("p", { className: "remark" }, "Writes that an update could not apply"),
    h("div", { className: "actions" }, ...buttons),
  );
  return { element: h("div", {}, tools, element), reload };
}

/**
 * @param {Page} page
 * @param {Reject} reject
 */
function rejectRow(page, reject) {
  const buttons = [
    button("Edit and retry…", () => edit(page, reject)),
    button("Discard…", () => discard(page, `/${reject.id}`, `reject ${reject.id}`)),
  ];
  return row(headings, [
    String(reject.id),
    time(reject.queued_at),
    clip(spell(reject.write), 400),
    clip(reject.error, 400),
    h("div", { className: "actions" }, ...buttons),
  ]);
}

/**
 * The text is sent as it was typed, so no number is ever rounded.
 * @param {Page} page
 * @param {Reject} reject
 */
function edit(page, reject) {
  const editor = h("textarea", { value: spell(reject.write, 2), rows: 12, required: true, spellcheck: false });
  const original = editor.value;
  ask(`Reject ${reject.id}`, "Retry", [h("p", {}, reason(reject.error)), field("Write", editor)], async () => {
    if (!editor.value.trim()) throw new Error("the write is empty: to drop it, discard the reject");
    const correction = editor.value === original ? undefined : editor.value;
    const counts = await call("POST", page.name, `/rejects/${reject.id}/retry`, correction);
    page.changed(`Applied ${outcome(counts)}.`);
  });
}

/** @param {Page} page */
async function retryAll(page) {
  const { retried, rejected } = await call("POST", page.name, "/rejects/retry");
  return `Retried ${plural(retried, "reject")}: ${count(rejected)} failed again.`;
}

/**
 * @param {Page} page
 * @param {string} route Under /rejects.
 * @param {string} which
 */
function discard(page, route, which) {
  const dialog = ask(
    `Discard ${which}?`,
    "Discard",
    [h("p", {}, "A discarded write is never applied, and cannot be brought back.")],
    async () => {
      await call("DELETE", page.name, `/rejects${route}`);
      page.changed(`Discarded ${which}.`);
    },
  );
  dialog.confirm.className = "danger";
}
