// The page for a token that can only write. It has no figures to show, so it shows how to write.

import { request } from "./api.js";
import { loaded } from "./controls.js";
import { h, note } from "./dom.js";
import { readyRequest } from "./requests.js";

/** @import { View } from "./types.js" */

/** @returns {View} */
export function writeOnlyPage() {
  const heading = h(
    "div",
    { className: "heading" },
    h("h1", { tabIndex: -1 }, "This token can only write"),
    h("p", { className: "remark" }, "To see the queues, sign in with one that has the monitor, read or update scope."),
  );
  return { element: h("div", {}, heading, h("section", { className: "card padded" }, loaded(loadTargets))) };
}

/** Lists what the token can write to. A table that a stream feeds takes no writes of its own. */
async function loadTargets() {
  /** @type {{name: string, stream?: string}[][]} */
  const [streams, tables] = await Promise.all(
    ["streams", "tables"].map(async (kind) => (await (await request(`v1/${kind}`)).json())[kind]),
  );
  const targets = [
    ...streams.map(({ name }) => target(name, true)),
    ...tables.filter((table) => !table.stream).map(({ name }) => target(name, false)),
  ];
  if (targets.length === 0) return note("No table or stream that this token can write to is declared.");
  targets[0].open = true;
  return h("div", { className: "targets" }, ...targets);
}

/**
 * The request is made only when it is opened, since there may be a thousand.
 * @param {string} name
 * @param {boolean} isStream
 */
function target(name, isStream) {
  const element = h("details", {}, h("summary", {}, `Write to ${name}`));
  element.addEventListener("toggle", () => element.append(readyRequest(name, isStream)), { once: true });
  return element;
}
