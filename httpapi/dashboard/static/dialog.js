// Modal dialogs. The browser traps the focus, gives it back, and closes them on Escape.

import { button, form, h, setText } from "./dom.js";
import { reason } from "./format.js";

/**
 * Shows a form. It stays open if submit fails, with the reason, or returns false.
 * @param {string} title
 * @param {string} action
 * @param {Node[]} content
 * @param {() => Promise<unknown>} submit
 */
export function ask(title, action, content, submit) {
  const failure = h("p", { className: "error", role: "alert" });
  const confirm = h("button", { className: "primary" }, action);
  const cancel = button("Cancel", () => dialog.close());
  let busy = false;

  async function run() {
    if (busy) return;
    busy = true;
    setText(failure, "");
    try {
      if ((await submit()) !== false) dialog.close();
    } catch (error) {
      setText(failure, reason(error));
    }
    busy = false;
  }

  const body = form(run, h("h2", {}, title), ...content, failure, h("div", { className: "actions" }, cancel, confirm));
  const dialog = h("dialog", { ariaLabel: title, onclose: () => dialog.remove() }, body);
  document.body.append(dialog);
  dialog.showModal();
  return { confirm };
}
