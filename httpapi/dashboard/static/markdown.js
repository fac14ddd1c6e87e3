// The Markdown that the API's descriptions use: paragraphs, bulleted lists, code spans and links.

import { h } from "./dom.js";

/** Returns an element for each paragraph or list. */
export function markdown(text = "") {
  const blocks = text.split(/\n{2,}/).filter((block) => block.trim());
  return blocks.map((block) => (block.startsWith("- ") ? list(block) : h("p", {}, ...inline(block))));
}

/** @param {string} block */
function list(block) {
  const items = block.split(/^- /m).slice(1);
  return h("ul", {}, ...items.map((item) => h("li", {}, ...inline(item))));
}

/** @param {string} text */
function inline(text) {
  // Splitting by a group leaves the plain text at the even places.
  return text.split(/(`[^`]+`|\[[^\]]+\]\((?:#|https:)[^)]+\))/).map((part, i) => {
    if (i % 2 === 0) return part;
    if (part.startsWith("`")) return h("code", {}, part.slice(1, -1));
    const [label, href] = part.slice(1, -1).split("](");
    return h("a", { href }, label);
  });
}
