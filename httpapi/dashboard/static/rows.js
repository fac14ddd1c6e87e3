// The tabs of a table's rows and of its definition. For a stream, they show the tables that it feeds.

import { call, streamDefinition } from "./api.js";
import { code, field, fill, form, h, note } from "./dom.js";
import { clip, reason } from "./format.js";
import { grid, row } from "./grid.js";
import { display } from "./json.js";
import { loader, pagedLoader } from "./loader.js";

/** @import { Page, Tab } from "./table.js" */
/** @import { Column, Definition } from "./types.js" */

/**
 * @param {Page} page
 * @returns {Tab}
 */
export function rows(page) {
  const { stream, tables = [] } = page.status();
  if (!stream) return tableRows(page.name);
  if (tables.length === 0) return { element: note("This stream feeds no table yet, and keeps its writes until it does.") };

  const choice = h("select", {}, ...tables.map((name) => h("option", { value: name }, name)));
  const panel = h("div");
  let shown = tableRows(tables[0]);
  fill(panel, shown.element);
  choice.addEventListener("change", () => {
    shown = tableRows(choice.value);
    fill(panel, shown.element);
  });
  return {
    element: h("div", {}, h("div", { className: "tools" }, field("Table", choice)), panel),
    reload: () => shown.reload?.(),
  };
}

/**
 * @param {string} table
 * @returns {Tab}
 */
function tableRows(table) {
  const tools = h("div", { className: "tools" });
  /** @type {ReturnType<typeof keyForm> | undefined} */
  let finder;
  const { element, reload, restart } = pagedLoader(async (cursor) => {
    /** @type {Definition} */
    const { key, columns } = await call("GET", table, "");
    if (!finder && key.length > 0) {
      finder = keyForm(key, () => restart());
      fill(tools, finder.element);
    }
    const query = finder?.query() ?? new URLSearchParams({ limit: "50", cursor });
    const { rows: found, next } = await call("GET", table, `/rows?${query}`);
    const none = query.has("key") ? "No row has that key." : "No rows yet. An update writes them.";
    return { content: found.length > 0 ? rowGrid(key, columns, found) : note(none), next };
  });
  return { element: h("div", {}, tools, element), reload };
}

/**
 * A form to find one row. Its query is null while it is empty.
 * @param {string[]} key
 * @param {() => void} submit
 */
function keyForm(key, submit) {
  const inputs = key.map(() => h("input", { type: "search" }));
  const pending = h("input", { type: "checkbox" });
  const fields = key.map((name, i) => field(name, inputs[i]));
  const parameters = () => [...inputs.map(({ value }) => ["key", value]), ["pending", String(pending.checked)]];
  return {
    element: form(submit, ...fields, h("label", {}, pending, "with queued writes"), h("button", {}, "Find")),
    query: () => (inputs.some(({ value }) => value) ? new URLSearchParams(parameters()) : null),
  };
}

/**
 * @param {string[]} key
 * @param {Column[]} columns
 * @param {Record<string, unknown>[]} found
 */
function rowGrid(key, columns, found) {
  const headings = columns.map(({ name, type, merge }) => ({
    title: h("span", {}, name, h("small", {}, key.includes(name) ? "key" : (merge ?? ""))),
    className: ["int", "float", "decimal"].includes(type) ? "value number" : "value",
  }));
  const cell = (/** @type {unknown} */ value) =>
    value == null ? h("i", { className: "remark" }, "null") : h("div", {}, clip(display(value), 400));
  const cells = found.map((values) => columns.map(({ name }) => cell(values[name])));
  return grid(
    "Rows",
    headings,
    cells.map((line) => row(headings, line)),
  ).element;
}

/**
 * @param {Page} page
 * @returns {Tab}
 */
export function definition(page) {
  return loader(async () => {
    const { stream, tables = [] } = page.status();
    if (!stream) return code(display(await call("GET", page.name, ""), 2));
    // A token may be for only some of these.
    const answers = await Promise.allSettled([streamDefinition(stream), ...tables.map((name) => call("GET", name, ""))]);
    const parts = answers.map((answer) =>
      answer.status === "fulfilled" ? code(display(answer.value, 2)) : note(reason(answer.reason)),
    );
    return h("div", {}, ...parts);
  });
}
