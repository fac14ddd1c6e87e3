// The tab of writes that were set aside, to correct, retry or discard.

import { actionButton, command } from "./actions.js";
import { call } from "./api.js";
import { ask } from "./dialog.js";
import { button, field, h, setText } from "./dom.js";
import { plural, reason, time } from "./format.js";
import { display } from "./json.js";
import { listing, pageSize } from "./listing.js";
import { writesOutcome } from "./outcome.js";
import { clipped } from "./value.js";

/** @import { Outcome } from "./outcome.js" */
/** @import { Page, Tab } from "./table.js" */
/** @import { Reject } from "./types.js" */

const headings = [
  { title: "ID" },
  { title: "Queued (UTC)" },
  { title: "Write", className: "data" },
  { title: "Reason", className: "prose" },
];
const controls = { title: "Actions", className: "controls" };

/**
 * @param {Page} page
 * @returns {Tab}
 */
export function rejects(page) {
  /** The rejects that the list stands for. Retrying or discarding all of them leaves later ones alone. */
  let shown = { count: 0, through: 0 };
  const retryButton = actionButton("Retry all", () => page.follow("Retrying the rejects…", retryAll(page, shown.through)));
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

  /**
   * @param {string} cursor
   * @param {AbortSignal} signal
   */
  async function load(cursor, signal) {
    const query = new URLSearchParams({ limit: String(pageSize), cursor });
    /** @type {{rejects: Reject[], next: string | null, count: number, last_id: number}} */
    const list = await call("GET", page.name, `/rejects?${query}`, { signal });
    return {
      headings: page.allows("admin") ? [...headings, controls] : headings,
      lines: list.rejects.map((reject) => rejectLine(page, reject)),
      next: list.next,
      empty: "No rejects.",
      onShown: () => show({ count: list.count, through: list.last_id }),
    };
  }

  const list = listing("Rejects", load, { className: "stacked" });
  const actions = page.allows("admin") && h("div", { className: "actions" }, retryButton, discardButton);
  return { ...list, element: h("div", {}, h("div", { className: "tools" }, summary, actions), list.element) };
}

/**
 * @param {Page} page
 * @param {Reject} reject
 */
function rejectLine(page, reject) {
  const buttons = [button("Edit and retry…", () => edit(page, reject)), button("Discard…", () => discardOne(page, reject))];
  const cells = [
    String(reject.id),
    time(reject.queued_at),
    clipped(`Reject ${reject.id}`, reject.write),
    clipped(`The reason for reject ${reject.id}`, reject.error),
    h("div", { className: "actions" }, ...buttons),
  ];
  return { key: String(reject.id), cells };
}

/**
 * The text is sent as it was typed, so no number is ever rounded.
 * @param {Page} page
 * @param {Reject} reject
 */
function edit(page, reject) {
  const editor = h("textarea", { value: display(reject.write, 2), rows: 12, required: true, spellcheck: false });
  const original = editor.value;

  async function submit() {
    if (!editor.value.trim()) throw new Error("the write is empty: to drop it, discard the reject");
    const body = editor.value === original ? undefined : editor.value;
    return writesOutcome(await command("POST", page.name, `/rejects/${reject.id}/retry`, { body }));
  }
  const content = [h("p", {}, reason(reject.error)), field("Write", editor)];
  ask(page, { title: `Reject ${reject.id}`, action: "Retry", content, submit });
}

/**
 * @param {Page} page
 * @param {number} through
 */
async function retryAll(page, through) {
  return writesOutcome(await command("POST", page.name, `/rejects/retry?through=${through}`));
}

/**
 * It shows the write, since the list may have moved under the pointer.
 * @param {Page} page
 * @param {Reject} reject
 */
function discardOne(page, { id, write }) {
  confirmDiscard(page, `reject ${id}`, [h("code", {}, clipped(`Reject ${id}`, write))], async () => {
    await command("DELETE", page.name, `/rejects/${id}`);
    return { text: `Discarded reject ${id}.` };
  });
}

/**
 * @param {Page} page
 * @param {number} total
 * @param {number} through
 */
function discardAll(page, total, through) {
  confirmDiscard(page, `${plural(total, "reject")}, up to ID ${through}`, [], async () => {
    const { discarded } = await command("DELETE", page.name, `/rejects?through=${through}`);
    return { text: `Discarded ${plural(discarded, "reject")}.` };
  });
}

/**
 * @param {Page} page
 * @param {string} which
 * @param {Node[]} details
 * @param {() => Promise<Outcome>} submit
 */
function confirmDiscard(page, which, details, submit) {
  const warning = h("p", {}, "A discarded write is never applied, and cannot be brought back.");
  const { confirm } = ask(page, { title: `Discard ${which}?`, action: "Discard", content: [...details, warning], submit });
  confirm.className = "danger";
}
