// The ready request that writes to a table or a stream, in the language that the reader picks.

import { place, remember } from "./address.js";
import { call, streamDefinition, token } from "./api.js";
import { choices, copyable } from "./controls.js";
import { fill, h, note } from "./dom.js";
import { loader } from "./loader.js";
import { may, reaches } from "./rights.js";
import { insertingOps, sampleWrite } from "./sample.js";
import { languages } from "./snippets.js";

/** @import { Intake, Table } from "./sample.js" */
/** @import { Page } from "./table.js" */
/** @import { View } from "./types.js" */

/**
 * The tab of a table's page.
 * @param {Page} page
 * @returns {View}
 */
export function requests(page) {
  const request = readyRequest(page.name, Boolean(page.status().stream));
  return { ...request, element: h("div", { className: "padded" }, request.element) };
}

/**
 * @param {string} name
 * @param {boolean} isStream
 * @returns {View}
 */
export function readyRequest(name, isStream) {
  return loader(async () => {
    const stream = isStream ? await streamDefinition(name) : null;
    if (stream?.topic) return note(`This stream reads the Kafka topic ${stream.topic}. Send its events there.`);
    /** @type {Table[]} */
    const tables = await Promise.all((stream?.tables ?? [name]).filter(reaches).map(loadTable));
    return requestPicker(name, `v1/${isStream ? "streams" : "tables"}/${name}/writes`, stream ?? tables[0], tables);
  });
}

/** @param {string} name */
async function loadTable(name) {
  const [definition, { arrays }] = await Promise.all([call("GET", name, ""), call("GET", name, "/arrays")]);
  return { ...definition, arrays };
}

/**
 * @param {string} name
 * @param {string} route
 * @param {Intake} intake
 * @param {Table[]} tables
 */
function requestPicker(name, route, intake, tables) {
  const language = choices("Language", (id) => choose({ language: id }));
  const target = choices("Table to reach", (id) => choose({ for: id }));
  const text = copyable();
  const remark = h("p", { className: "remark" });

  /** @param {Record<string, string>} change */
  function choose(change) {
    remember(change);
    show();
  }

  function show() {
    const asked = place().choices;
    const id = Object.keys(languages).find((id) => id === asked.get("language")) ?? "curl";
    const first = tables.find((table) => table.name === asked.get("for")) ?? tables[0];
    const write = sampleWrite(intake, first ? [first, ...tables.filter((table) => table !== first)] : []);
    language.show(new Map(Object.entries(languages).map(([id, { title }]) => [id, title])), id);
    target.show(new Map(tables.map((table) => [table.name, `For ${table.name}`])), first?.name);
    text.set(languages[id].text({ name, route, envelope: intake.envelope, write }));
    fill(remark, explain(intake, first, id).join(" "));
  }
  show();
  // Without conditions, one write reaches all of a stream's tables.
  const differ = tables.some((table) => table.where);
  return h("div", { className: "request" }, language.element, differ && target.element, text.element, remark);
}

/**
 * Returns what the reader should know before sending the request.
 * @param {Intake} intake
 * @param {Table | undefined} table
 * @param {string} language
 */
function explain(intake, table, language) {
  const remarks = ["The values are examples."];
  if (language !== "curl") remarks.push(`It uses mergeq's client for ${languages[language].title}.`);
  if (token.get()) remarks.push(`Set MERGEQ_TOKEN to ${may("write") ? "your token" : "a token that has the write scope"}.`);
  if (intake.id) remarks.push(`Give each write a new ${[intake.id].flat().join(" or ")}, or it is dropped as a duplicate.`);
  if (!table) {
    remarks.push("This stream feeds no table that you can see, so add the fields that your tables read.");
  } else if (!(table.stream ? table.ops.slice(0, 1) : table.ops).some((op) => insertingOps.includes(op))) {
    remarks.push(`It can only ${table.ops[0]} a row that exists.`);
  }
  return remarks;
}
