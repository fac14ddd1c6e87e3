// Parts of a page that are fetched once.

import { fill, h, note } from "./dom.js";
import { reason } from "./format.js";

/** @import { View } from "./types.js" */

/**
 * Shows what load returns, or why it failed. After a failure, a refresh tries again.
 * @param {() => Promise<Node>} load
 * @returns {View}
 */
export function loader(load) {
  const element = h("div", {}, note("Loading…"));
  let failed = false;

  async function attempt() {
    failed = false;
    try {
      fill(element, await load());
    } catch (error) {
      failed = true;
      fill(element, h("p", { className: "error" }, reason(error)));
    }
  }
  attempt();
  return { element, refresh: () => failed && attempt() };
}
