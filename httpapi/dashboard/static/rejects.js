// The tab of writes that were set aside, to correct, retry or discard.

import { call } from "./api.js";
import { ask } from "./dialog.js";
import { button, field, h, note, setText } from "./dom.js";
import { clip, count, outcome, plural, reason, time } from "./format.js";
import { grid, row } from "./grid.js";
import { display } from "./json.js";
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
  /** The rejects that the list stands for. Retrying or discarding all of them leaves later ones alone. */
  let shown = { count: 0, through: 0 };
  const retryButton = button("Retry all", () => page.act(() => retryAll(page, shown.through)));
  const discardButton = button("Discard all…", () => discardAll(page, shown.count, shown.through));
  const summary = h("p", { className: "remark" });

  /** @param {typeof shown} tally */
  function show(tally) {
    shown = tally;
    setText(summary, `${tally.count > 0 ? plural(tally.count, "write") : "Writes"} that an update could not apply`);
    retryButton.disabled = tally.count === 0;
    discardButton.disabled = tally.count === 0;
  }
  show(shown);

  const { element, reload } = pagedLoader(async (cursor) => {
    /** @type {{rejects: Reject[], next: string | null, count: number, last_id: number}} */
    const list = await call("GET", page.name, `/rejects?limit=50&cursor=${cursor}`);
    const rows = list.rejects.map((reject) => rejectRow(page, reject));
    const content = rows.length > 0 ? grid("Rejects", headings, rows).element : note("No rejects.");
    return { content, next: list.next, onShown: () => show({ count: list.count, through: list.last_id }) };
  });
  const actions = h("div", { className: "actions" }, button("Refresh", reload), retryButton, discardButton);
  return { element: h("div", {}, h("div", { className: "tools" }, summary, actions), element), reload };
}

/**
 * @param {Page} page
 * @param {Reject} reject
 */
function rejectRow(page, reject) {
  const buttons = [button("Edit and retry…", () => edit(page, reject)), button("Discard…", () => discardOne(page, reject.id))];
  return row(headings, [
    String(reject.id),
    time(reject.queued_at),
    clip(display(reject.write), 400),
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
  const editor = h("textarea", { value: display(reject.write, 2), rows: 12, required: true, spellcheck: false });
  const original = editor.value;
  ask(`Reject ${reject.id}`, "Retry", [h("p", {}, reason(reject.error)), field("Write", editor)], async () => {
    if (!editor.value.trim()) throw new Error("the write is empty: to drop it, discard the reject");
    const correction = editor.value === original ? undefined : editor.value;
    const counts = await call("POST", page.name, `/rejects/${reject.id}/retry`, { body: correction });
    page.changed(`Applied ${outcome(counts)}.`);
  });
}

/**
 * @param {Page} page
 * @param {number} through
 */
async function retryAll(page, through) {
  const { retried, rejected } = await call("POST", page.name, `/rejects/retry?through=${through}`);
  return `Retried ${plural(retried, "reject")}: ${count(rejected)} failed again.`;
}

/**
 * @param {Page} page
 * @param {number} id
 */
function discardOne(page, id) {
  confirmDiscard(`reject ${id}`, async () => {
    await call("DELETE", page.name, `/rejects/${id}`);
    page.changed(`Discarded reject ${id}.`);
  });
}

/**
 * @param {Page} page
 * @param {number} total
 * @param {number} through
 */
function discardAll(page, total, through) {
  confirmDiscard(`${plural(total, "reject")}, up to ID ${through}`, async () => {
    const { discarded } = await call("DELETE", page.name, `/rejects?through=${through}`);
    page.changed(`Discarded ${plural(discarded, "reject")}.`);
  });
}

/**
 * @param {string} which
 * @param {() => Promise<void>} discard
 */
function confirmDiscard(which, discard) {
  const warning = h("p", {}, "A discarded write is never applied, and cannot be brought back.");
  ask(`Discard ${which}?`, "Discard", [warning], discard).confirm.className = "danger";
}
