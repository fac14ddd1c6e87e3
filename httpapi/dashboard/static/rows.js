// The tab of a table's rows. For a stream, it shows one of the tables that it feeds.

import { place, remember } from "./address.js";
import { call } from "./api.js";
import { field, fill, h } from "./dom.js";
import { exportButtons } from "./export.js";
import { display } from "./json.js";
import { listing, pageSize } from "./listing.js";
import { lookupForm } from "./lookup.js";
import { clipped } from "./value.js";

/** @import { Page, Tab } from "./table.js" */
/** @import { Definition } from "./types.js" */

/**
 * @param {Page} page
 * @returns {Tab}
 */
export function rows(page) {
  const tables = page.tables();
  if (!page.status().stream) return tableRows(page, page.name);

  const choice = h("select", {}, ...tables.map((name) => new Option(name)));
  choice.value = tables.find((name) => name === place().choices.get("table")) ?? tables[0];
  remember({ table: choice.value });
  let shown = tableRows(page, choice.value);
  const panel = h("div", {}, shown.element);
  choice.addEventListener("change", () => {
    remember({ table: choice.value, key: "", pending: "", cursor: "" });
    shown = tableRows(page, choice.value);
    fill(panel, shown.element);
  });
  return {
    element: h("div", {}, h("div", { className: "tools" }, field("Table", choice)), panel),
    refresh: () => shown.refresh(),
    reload: () => shown.reload(),
  };
}

/**
 * @param {Page} page
 * @param {string} table
 */
function tableRows(page, table) {
  const lookup = lookupForm(() => found.restart());
  const exports = exportButtons(page, table, () => lookup.query());
  const found = listing("Rows", load, { className: "packed" });

  /**
   * @param {string} cursor
   * @param {AbortSignal} signal
   */
  async function load(cursor, signal) {
    /** @type {Definition} */
    const definition = await call("GET", table, "", { signal });
    lookup.setKey(definition);
    const empty = lookup.noMatch();
    const isNear = lookup.endsInText() && !(await hasMatch(signal));
    const { rows, next } = await readRows(lookup.query(isNear), { limit: String(pageSize), cursor }, signal);

    function onShown() {
      lookup.showNear(isNear && rows.length > 0);
      exports.refresh();
    }
    return { ...layOut(definition, rows), next, empty, onShown };
  }

  /** @param {AbortSignal} signal */
  async function hasMatch(signal) {
    const { rows } = await readRows(lookup.query(false), { limit: "1" }, signal);
    return rows.length > 0;
  }

  /**
   * @param {URLSearchParams} selection
   * @param {Record<string, string>} paging
   * @param {AbortSignal} signal
   * @returns {Promise<{rows: Record<string, unknown>[], next: string | null}>}
   */
  function readRows(selection, paging, signal) {
    return call("GET", table, `/rows?${new URLSearchParams([...selection, ...Object.entries(paging)])}`, { signal });
  }

  const tools = h("div", { className: "tools" }, lookup.element, exports.element, lookup.caution);
  return { ...found, element: h("div", {}, tools, found.element) };
}

/**
 * The parts of the key share the first column, which stays in view while the others scroll.
 * @param {Definition} definition
 * @param {Record<string, unknown>[]} found
 */
function layOut({ key, columns }, found) {
  const others = columns.filter(({ name }) => !key.includes(name));
  const headings = others.map(({ name, type, merge }) => ({
    title: name,
    // Without a key, nothing is merged.
    detail: key.length > 0 ? merge : undefined,
    className: ["int", "float", "decimal"].includes(type) ? "value number" : "value",
  }));
  if (key.length > 0) headings.unshift({ title: key.join(" / "), detail: "key", className: "value pinned" });

  const lines = found.map((values) => {
    const cell = (/** @type {string} */ name) => valueCell(name, values[name]);
    const cells = others.map(({ name }) => cell(name));
    if (key.length === 0) return { key: display(values), cells };
    return { key: display(key.map((name) => values[name])), cells: [h("div", {}, ...key.map(cell)), ...cells] };
  });
  return { headings, lines };
}

/**
 * @param {string} column
 * @param {unknown} value
 */
function valueCell(column, value) {
  if (value == null) return h("i", { className: "remark" }, "null");
  if (value === "") return h("i", { className: "remark" }, "empty");
  return clipped(column, value);
}
