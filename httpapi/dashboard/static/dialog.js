// Modal dialogs. The browser traps the focus, gives it back, and closes them on Escape.

import { setBusy } from "./actions.js";
import { breakable, button, code, form, h, setText } from "./dom.js";
import { reason } from "./format.js";

/** @import { Outcome } from "./outcome.js" */
/** @import { Page } from "./table.js" */

const irrevocable = "The request has been sent, and cannot be cancelled.";

/**
 * Shows a form for an action. It stays open if submit fails, with the reason, or returns null to ask for more.
 *
 * Hanging up would not stop the server, so Cancel is off while a request is under way. If the dialog is closed
 * all the same, as by Escape, the page goes on to show what becomes of the request.
 * @param {Page} page
 * @param {{title: string, action: string, content: Node[], submit: () => Promise<Outcome | null>}} question
 */
export function ask(page, { title, action, content, submit }) {
  const progress = h("p", { className: "remark", role: "status" });
  const failure = h("p", { className: "error", role: "alert" });
  const confirm = h("button", { className: "primary" }, action);
  const cancel = button("Cancel", () => dialog.close());
  /** @type {Promise<Outcome | null> | undefined} The request that the page has still to hear of. */
  let sent;

  async function run() {
    if (sent) return;
    showWaiting(true);
    setText(failure, "");
    sent = submit();
    const outcome = await sent.catch((error) => setText(failure, reason(error)));
    showWaiting(false);
    if (outcome) dialog.close();
    if (dialog.open) sent = undefined;
  }

  /** @param {boolean} waiting */
  function showWaiting(waiting) {
    setBusy(confirm, waiting);
    cancel.disabled = waiting;
    setText(progress, waiting ? irrevocable : "");
  }

  function handOver() {
    const work = sent?.then((outcome) => outcome ?? { text: "Nothing was done, since it needed your consent." });
    if (work) page.follow(confirm.ariaBusy ? irrevocable : "Working…", work);
  }

  const buttons = h("div", { className: "actions" }, cancel, confirm);
  const dialog = showDialog(title, form(run, h("h2", {}, ...breakable(title)), ...content, failure, progress, buttons));
  dialog.addEventListener("close", handOver);
  return { confirm };
}

/**
 * @param {string} title
 * @param {string} text
 */
export function showWhole(title, text) {
  const buttons = h("div", { className: "actions" }, h("button", {}, "Close"));
  const body = form(() => dialog.close(), h("h2", {}, ...breakable(title)), code(text), buttons);
  const dialog = showDialog(title, body);
  dialog.className = "whole";
}

/**
 * @param {string} title
 * @param {Node} body
 */
function showDialog(title, body) {
  const dialog = h("dialog", { ariaLabel: title, onclose: () => dialog.remove() }, body);
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}
