// The page for a token that can only write. It has no figures to show, so it shows how to write.

import { request } from "./api.js";
import { h, note } from "./dom.js";
import { loader } from "./loader.js";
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
  /** @type {View[]} */
  const parts = [];
  const targets = loader(() => loadTargets(parts));
  parts.push(targets);

  function refresh() {
    for (const part of parts) part.refresh?.();
  }
  return { element: h("div", {}, heading, h("section", { className: "card padded" }, targets.element)), refresh };
}

/**
 * Lists what the token can write to. A table that a stream feeds takes no writes of its own.
 * @param {View[]} opened Gains each request that the reader opens.
 */
async function loadTargets(opened) {
  const [{ streams }, { tables }] = await Promise.all([list("streams"), list("tables")]);
  const targets = [
    ...streams.map(({ name }) => target(name, true, opened)),
    ...tables.filter((table) => !table.stream).map(({ name }) => target(name, false, opened)),
  ];
  if (targets.length === 0) return note("No table or stream that this token can write to is declared.");
  targets[0].open = true;
  return h("div", { className: "targets" }, ...targets);
}

/**
 * @param {"streams" | "tables"} kind
 * @returns {Promise<Record<string, {name: string, stream?: string}[]>>}
 */
async function list(kind) {
  return (await request(`v1/${kind}`)).json();
}

/**
 * The request is made only when it is opened, since there may be a thousand.
 * @param {string} name
 * @param {boolean} isStream
 * @param {View[]} opened
 */
function target(name, isStream, opened) {
  const element = h("details", {}, h("summary", {}, `Write to ${name}`));

  function load() {
    const view = readyRequest(name, isStream);
    opened.push(view);
    element.append(view.element);
  }
  element.addEventListener("toggle", load, { once: true });
  return element;
}
