// The guide to a new server: declare, write, update. Its steps are ticked off by the server's own figures,
// so it does not matter who takes them, or whether the page is reloaded.

import { token } from "./api.js";
import { copyable } from "./controls.js";
import { button, fill, h } from "./dom.js";
import { readyRequest } from "./requests.js";
import { may, reaches, rights } from "./rights.js";
import { curl } from "./snippets.js";

/** @import { Live } from "./live.js" */
/** @import { Scope } from "./rights.js" */
/** @import { Depth, View } from "./types.js" */

const dismissedKey = "guide dismissed";

const exampleDefinition = `{
    "key": ["page"],
    "columns": [
      {"name": "page", "type": "text"},
      {"name": "views", "type": "int", "merge": "sum"}
    ]
  }`;

/**
 * @typedef {object} Step
 * @property {string} title
 * @property {Scope} scope
 * @property {(status: Depth) => boolean} doneFor
 * @property {(status: Depth) => View[]} explain It is given the table that has come furthest, if there is one.
 */

/** @type {Step[]} */
const steps = [
  { title: "Declare a table", scope: "admin", doneFor: () => true, explain: explainDeclaring },
  {
    title: "Write to it",
    scope: "write",
    doneFor: (status) => status.partitions.some((p) => p.high > 0),
    explain: explainWriting,
  },
  {
    title: "Run an update",
    scope: "update",
    doneFor: (status) => status.partitions.some((p) => p.offset > 0),
    explain: explainUpdating,
  },
];

/**
 * The guide begins only on a server that has applied nothing. Once begun, it stays to show its last tick.
 * @param {Live} live
 */
export function guide(live) {
  const list = h("ol");
  const ending = h("p", { role: "status" });
  const dismissal = button("Dismiss", dismiss);
  const heading = h("div", { className: "heading" }, h("h2", {}, "Get started"), dismissal);
  const element = h("section", { className: "card guide", hidden: true }, heading, list, ending);
  let shown = "";
  /**
   * The parts of the current step.
   * @type {View[]}
   */
  let body = [];

  function dismiss() {
    localStorage.setItem(dismissedKey, "yes");
    refresh();
    document.querySelector("h1")?.focus();
  }

  function refresh() {
    for (const part of body) part.refresh?.();
    const statuses = [...live.tables.values()].map((table) => table.status);
    const empty = statuses.length === 0;
    // An empty server is a new start, even at an address where the guide was dismissed.
    if (empty) localStorage.removeItem(dismissedKey);
    dismissal.hidden = empty;
    // An outage hides the offsets, and must not undo a step.
    if (statuses.some((status) => status.partitions.length === 0)) return;

    const direct = statuses.find((status) => tookDirectWrite(live, status));
    const { done, status } = direct ? { done: steps.length, status: direct } : progress(statuses);
    const wanted = may("write", "update") && !localStorage.getItem(dismissedKey);
    element.hidden = !wanted || (done === steps.length && shown === "");
    const state = `${done} ${status?.table} ${Boolean(direct)}`;
    if (element.hidden || state === shown) return;
    shown = state;
    body = done < steps.length ? explain(steps[done], status) : [];
    fill(list, ...steps.map((step, i) => stepItem(step, i - done, body)));
    fill(ending, ...(done === steps.length ? conclude(status, Boolean(direct)) : []));
  }
  return { element, refresh };
}

/**
 * Reports whether a table has applied a write without queueing any, as one in direct mode does. It needs no update.
 * @param {Live} live
 * @param {Depth} status
 */
function tookDirectWrite(live, { table, partitions }) {
  const applied = [...live.servers.values()].some(({ counts }) => counts.get(table)?.merged);
  return applied && partitions.every((p) => p.high === 0);
}

/**
 * Returns how many steps are done, and a table that has come that far.
 * @param {Depth[]} statuses
 */
function progress(statuses) {
  const done = steps.findLastIndex((step) => statuses.some(step.doneFor)) + 1;
  return { done, status: statuses.filter((status) => steps[done - 1].doneFor(status))[0] };
}

/**
 * @param {Step} step
 * @param {number} ahead How far the step is after the current one. It is negative for those that are done.
 * @param {View[]} body That of the current step.
 */
function stepItem(step, ahead, body) {
  const title = h("h3", {}, step.title, ahead < 0 && h("small", {}, " done"));
  if (ahead !== 0) return h("li", { className: ahead < 0 ? "ticked" : "" }, title);
  return h("li", { ariaCurrent: "step" }, title, ...body.map((part) => part.element));
}

/** @param {...(Node | string)} text */
const paragraph = (...text) => ({ element: h("p", {}, ...text) });

/**
 * @param {Step} step
 * @param {Depth} status
 */
function explain(step, status) {
  return may(step.scope) ? step.explain(status) : [paragraph(`This step needs a token with the ${step.scope} scope.`)];
}

function explainDeclaring() {
  const name = rights.tables?.[0] ?? "page_stats";
  const run = token.get() ? "Set MERGEQ_TOKEN to your token, and run this in a terminal." : "Run this in a terminal.";
  return [
    paragraph(`Give it a key, and a rule for how each other column merges. ${run} This page follows.`),
    copyable(curl("PUT", `v1/tables/${name}`, exampleDefinition)),
  ];
}

/** @param {Depth} status */
function explainWriting({ table, stream }) {
  if (!reaches(table)) return [paragraph(`This step needs a token for the stream ${table}.`)];
  const invitation = paragraph(`Send a write to ${table}. Except in direct mode, it waits in the queue until an update.`);
  return [invitation, readyRequest(table, Boolean(stream))];
}

/** @param {Depth} status */
function explainUpdating({ table, tables }) {
  const page = h("a", { href: `#/tables/${table}` }, "the table's page");
  // A token for a table that a stream feeds updates the stream under that table's name.
  const name = reaches(table) ? table : tables?.[0];
  return [
    paragraph("An update merges the queued writes, and stores one row for each key. Run this, or press Update on ", page, "."),
    copyable(curl("POST", `v1/tables/${name}/update`)),
  ];
}

/**
 * @param {Depth} status
 * @param {boolean} isDirect
 */
function conclude({ table }, isDirect) {
  const invitation = may("read") ? [h("a", { href: `#/tables/${table}/rows` }, "See the rows"), ". "] : [];
  if (isDirect) return ["In direct mode a write is applied at once, so it needed no update. ", ...invitation];
  return [
    "The update has run. ",
    ...invitation,
    "To have updates run by themselves, add ",
    h("code", {}, '"auto_update": {"every": "5s"}'),
    " to the definition.",
  ];
}
