// The tab of the records in the queue.

import { readLines } from "./api.js";
import { field, form, h, note } from "./dom.js";
import { clip, count, time } from "./format.js";
import { grid, row } from "./grid.js";
import { display } from "./json.js";
import { loader } from "./loader.js";
import { partitionChoice } from "./seek.js";

/** @import { Page, Tab } from "./table.js" */
/** @import { QueueRecord } from "./types.js" */

// A record may hold 16 MiB of writes, so the count alone is no bound.
const maxRecords = 50;
const maxLength = 1 << 20;
const maxWrites = 3;

const headings = [{ title: "Partition" }, { title: "Offset" }, { title: "Queued (UTC)" }, { title: "Writes", className: "data" }];

/**
 * @param {Page} page
 * @returns {Tab}
 */
export function records(page) {
  const from = h("input", { value: "stored", required: true });
  const partition = partitionChoice(page);
  const { element, reload } = loader(async () => {
    const query = new URLSearchParams({ from: from.value, limit: String(maxRecords) });
    if (partition.value) query.set("partition", partition.value);
    /** @type {QueueRecord[]} */
    const found = await readLines(page.name, `/records?${query}`, maxLength);
    if (found.length === 0) return note('No records from there on. To see applied ones, start from "earliest" or "-5m".');
    return grid("Records", headings, found.map(recordRow)).element;
  });
  const hint = h("p", { className: "remark" }, `Up to ${maxRecords} records. Those from "stored" on are not yet applied.`);
  const tools = h(
    "div",
    { className: "tools" },
    form(reload, field("From", from), field("Partition", partition), h("button", {}, "Show")),
    hint,
  );
  return { element: h("div", {}, tools, element), reload };
}

/** @param {QueueRecord} record */
function recordRow({ partition, offset, timestamp, writes, value }) {
  const all = writes ?? [value];
  const lines = all.slice(0, maxWrites).map((write) => h("div", {}, clip(display(write), 400)));
  const rest = all.length > maxWrites && h("div", { className: "remark" }, `and ${count(all.length - maxWrites)} more`);
  return row(headings, [String(partition), String(offset), time(timestamp), h("div", {}, ...lines, rest)]);
}
