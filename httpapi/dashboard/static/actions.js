// Actions that take a while: their buttons, and the messages that say how they are going.

import { call, Problem } from "./api.js";
import { button, fill, h } from "./dom.js";
import { failure } from "./outcome.js";

/** @import { Outcome } from "./outcome.js" */
/** @import { Page } from "./table.js" */

/**
 * Calls a route that changes something. A call that gets no answer may have done so all the same.
 * @type {typeof call}
 */
export async function command(...parameters) {
  try {
    return await call(...parameters);
  } catch (cause) {
    if (cause instanceof Problem) throw cause;
    throw new Error("no answer came from the server, so this may or may not have been done: the history will tell", { cause });
  }
}

/**
 * Marks a button as busy or not. It is not disabled, since that would drop the focus.
 * @param {HTMLButtonElement} element
 * @param {boolean} busy
 */
export function setBusy(element, busy) {
  element.ariaBusy = busy ? "true" : null;
  element.ariaDisabled = element.ariaBusy;
}

/**
 * A button that is busy until its action ends, and ignores presses until then. Other buttons still work.
 * @param {string} label
 * @param {() => Promise<void>} act
 * @param {string} [className]
 */
export function actionButton(label, act, className) {
  const element = button(label, press, className);

  function press() {
    if (element.ariaBusy) return;
    setBusy(element, true);
    act().finally(() => setBusy(element, false));
  }
  return element;
}

/**
 * A message for each action. They float over the page, so that nothing moves under the pointer when one appears.
 * @param {Page} page
 * @param {() => Promise<unknown>} reload Brings the page up to date.
 */
export function messages(page, reload) {
  const element = h("div", { className: "messages", ariaLive: "polite" });

  /**
   * @param {string} doing
   * @param {Promise<Outcome>} work
   * @param {() => void} [cancel] Given if the work can be stopped without a trace.
   */
  async function follow(doing, work, cancel) {
    for (const finished of element.querySelectorAll(".message:not(.working)")) finished.remove();
    const message = h("div", { className: "message done working" }, doing, cancel && button("Cancel", cancel, "plain"));
    element.append(message);

    const { text, tone = "done", hasRejects } = await work.catch(failure);
    // What can be cancelled changes nothing, so there is nothing new to wait for.
    if (!cancel) await reload();
    const link = hasRejects && page.allows("read") && h("a", { href: `#/tables/${page.name}/rejects` }, "See the rejects");
    const dismiss = button("×", () => message.remove(), "plain dismiss");
    dismiss.ariaLabel = "Dismiss";
    message.className = `message ${tone}`;
    fill(message, h("p", {}, text, " ", link), dismiss);
  }
  return { element, follow };
}
