// Showing a value that may be long enough to swamp the page.

import { showWhole } from "./dialog.js";
import { breakable, button, h } from "./dom.js";
import { plural } from "./format.js";
import { display } from "./json.js";

const maxLength = 400;
const maxLines = 8;

/** The first of the two UTF-16 units of a character such as an emoji, at the end of a text. */
const halfCharacter = /[\ud800-\udbff]$/;

/**
 * Shows a value, or its start and a button that shows it whole.
 * @param {string} title
 * @param {unknown} value
 */
export function clipped(title, value) {
  const text = display(value);
  const start = text.slice(0, maxLength).split("\n", maxLines).join("\n");
  if (start === text) return h("div", {}, ...breakable(text, ","));
  const label = `Show all ${plural(countCharacters(text), "character")}`;
  const more = button(label, () => showWhole(title, display(value, 2)), "plain");
  return h("div", {}, ...breakable(start.replace(halfCharacter, ""), ","), "… ", more);
}

/**
 * A string's length counts UTF-16 units, and some characters have two.
 * @param {string} text
 */
const countCharacters = (text) => text.replaceAll(/[\udc00-\udfff]/g, "").length;
