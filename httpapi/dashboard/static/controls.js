// Small controls and pieces of text that several views share.

import { breakable, button, code, h, setText } from "./dom.js";
import { arrange } from "./patch.js";

/**
 * A row of buttons, of which one is pressed. It is hidden while there is nothing to choose between.
 * @param {string} label
 * @param {(id: string) => void} choose
 */
export function choices(label, choose) {
  const element = h("div", { className: "choices", role: "group", ariaLabel: label });
  /** @type {Map<string, HTMLButtonElement>} */
  let buttons = new Map();

  /**
   * @param {Map<string, string>} titles The title of each choice, by its id.
   * @param {string} chosen
   */
  function show(titles, chosen) {
    buttons = new Map([...titles.keys()].map((id) => [id, buttons.get(id) ?? button("", () => choose(id))]));
    for (const [id, control] of buttons) {
      setText(control, titles.get(id) ?? "");
      control.ariaPressed = String(id === chosen);
    }
    element.hidden = buttons.size < 2;
    arrange(element, [...buttons.values()]);
  }
  return { element, show };
}

/** A block of code with a button that copies it. */
export function copyable(text = "") {
  const block = code(text);
  const outcome = h("span", { role: "status" });

  async function copy() {
    try {
      await navigator.clipboard.writeText(block.textContent ?? "");
      setText(outcome, "Copied");
    } catch {
      // Browsers offer the clipboard only over HTTPS and on localhost.
      getSelection()?.selectAllChildren(block);
      setText(outcome, "Selected: copy it with your keyboard");
    }
  }

  /** @param {string} text */
  function set(text) {
    setText(block, text);
    setText(outcome, "");
  }
  return { element: h("div", { className: "copyable" }, h("div", {}, outcome, button("Copy", copy)), block), set };
}

/**
 * Returns a link to a table's page. Its name can wrap after an underscore, and nowhere else.
 * @param {string} name
 */
export function tableLink(name) {
  return h("a", { href: `#/tables/${name}`, title: name }, ...breakable(name));
}
