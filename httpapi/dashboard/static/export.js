// Downloading rows. A link could not carry the token, and would save an answer that broke off as if it were whole.

import { actionButton } from "./actions.js";
import { request } from "./api.js";
import { h, setText } from "./dom.js";

/** @import { Page } from "./table.js" */

const formats = { xlsx: "Excel", csv: "CSV", ndjson: "NDJSON" };

// Without it, Excel does not read CSV as UTF-8.
const byteOrderMark = "\uFEFF";

// A browser does not say when it has finished with a file's address.
const keepFileMs = 60_000;

/**
 * @param {Page} page
 * @param {string} table
 * @param {() => URLSearchParams} selection Returns the parameters that pick the rows.
 */
export function exportButtons(page, table, selection) {
  const caption = h("span", { className: "remark" });
  const buttons = Object.entries(formats).map(([format, label]) =>
    actionButton(label, () => {
      const download = new AbortController();
      const work = exportRows(table, selection(), format, download.signal).catch((error) => {
        if (!download.signal.aborted) throw error;
        return { text: "The export was cancelled, and no file was saved." };
      });
      return page.follow(`Exporting ${table} as ${label}…`, work, () => download.abort());
    }),
  );
  const refresh = () => setText(caption, captionFor(selection()));
  refresh();
  return { element: h("div", { className: "actions", role: "group", ariaLabel: "Export" }, caption, ...buttons), refresh };
}

/** @param {URLSearchParams} selection */
function captionFor(selection) {
  if (selection.has("after")) return "Export from there on";
  return selection.has("key") ? "Export the matches" : "Export all rows";
}

/**
 * @param {string} table
 * @param {URLSearchParams} query
 * @param {string} format
 * @param {AbortSignal} signal
 */
async function exportRows(table, query, format, signal) {
  query.set("format", format);
  const response = await request(`v1/tables/${table}/rows?${query}`, { signal });
  const content = await response.blob().catch((cause) => {
    throw new Error("the export broke off before its end, so no file was saved", { cause });
  });
  const after = query.has("after") ? ["after", query.get("after")] : [];
  const name = `${[table, ...query.getAll("key"), ...after].join("-")}.${format}`;
  save(name, new Blob(format === "csv" ? [byteOrderMark, content] : [content], { type: content.type }));
  return { text: `Exported ${name}.` };
}

/**
 * @param {string} name
 * @param {Blob} content
 */
function save(name, content) {
  const href = URL.createObjectURL(content);
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), keepFileMs);
}
