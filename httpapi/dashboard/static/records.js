// The tab of the records in the queue.

import { place, remember } from "./address.js";
import { Problem, request } from "./api.js";
import { showWhole } from "./dialog.js";
import { button, field, form, h } from "./dom.js";
import { count, time } from "./format.js";
import { display, parseExactly } from "./json.js";
import { listing, pageSize } from "./listing.js";
import { partitionChoice } from "./partitions.js";
import { clipped } from "./value.js";

/** @import { Page, Tab } from "./table.js" */
/** @import { QueueRecord } from "./types.js" */

/** @typedef {{from: string, partitions: number[]}} Range */

// A record may hold 16 MiB of writes, so a page also ends once it has this many characters.
const maxLength = 1 << 20;
const maxWrites = 3;

const headings = [{ title: "Partition" }, { title: "Offset" }, { title: "Queued (UTC)" }, { title: "Writes", className: "data" }];

/**
 * @param {Page} page
 * @returns {Tab}
 */
export function records(page) {
  const { choices } = place();
  const from = h("input", { value: choices.get("from") ?? "stored", required: true });
  const partition = partitionChoice(page);
  partition.value = choices.get("partition") ?? "";
  let asked = { from: from.value, partition: partition.value };
  const found = listing("Records", load, { className: "stacked", version: () => JSON.stringify(page.status().partitions) });

  function submit() {
    asked = { from: from.value, partition: partition.value };
    remember(asked);
    found.restart();
  }

  /**
   * @param {string} cursor
   * @param {AbortSignal} signal
   */
  async function load(cursor, signal) {
    const partitions = asked.partition ? [Number(asked.partition)] : page.status().partitions.map((p) => p.partition);
    const { shown, next } = await readPage(page.name, remainder({ from: asked.from, partitions }, cursor), signal);
    const empty = 'No records from there on. To see applied ones, start from "earliest" or "-5m".';
    return { headings, lines: shown.map(recordLine), next, empty };
  }

  partition.addEventListener("change", () => partition.form?.requestSubmit());
  const tools = h(
    "div",
    { className: "tools" },
    form(submit, field("From", from), field("Partition", partition), h("button", {}, "Show")),
    h("p", { className: "remark" }, 'One partition after another. Records from "stored" on are not yet applied.'),
  );
  return { ...found, element: h("div", {}, tools, found.element) };
}

/**
 * Returns what is left of a range at a cursor: the rest of the cursor's partition, and then the later partitions.
 * @param {Range} range
 * @param {string} cursor PARTITION-OFFSET of a page's first record.
 * @returns {Range[]}
 */
function remainder(range, cursor) {
  if (!cursor) return [range];
  const [partition, offset] = cursor.split("-");
  const rest = { from: offset, partitions: [Number(partition)] };
  const later = range.partitions.filter((p) => p > Number(partition));
  return later.length > 0 ? [rest, { from: range.from, partitions: later }] : [rest];
}

/**
 * Reads a page's records, and one more to learn where the next page starts.
 * @param {string} table
 * @param {Range[]} ranges
 * @param {AbortSignal} signal
 */
async function readPage(table, ranges, signal) {
  /** @type {QueueRecord[]} */
  const shown = [];
  let length = 0;
  for (const { from, partitions } of ranges) {
    const query = new URLSearchParams({ from, limit: String(pageSize + 1 - shown.length) });
    for (const partition of partitions) query.append("partition", String(partition));
    for await (const line of lines(await request(`v1/tables/${table}/records?${query}`, { signal }))) {
      const record = parseExactly(line);
      if (record.error) throw new Problem(record.error);
      if (shown.length === pageSize || length > maxLength) return { shown, next: cursorOf(record) };
      shown.push(record);
      length += line.length;
    }
  }
  return { shown, next: null };
}

/**
 * Yields an answer's lines as they arrive, and hangs up when the caller stops.
 * @param {Response} response
 */
async function* lines({ body }) {
  if (!body) return;
  const reader = body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  try {
    while (true) {
      const { value } = await reader.read();
      if (value === undefined) return;
      const parts = value.split("\n");
      parts[0] = unfinished + parts[0];
      unfinished = parts.pop() ?? "";
      yield* parts;
    }
  } finally {
    await reader.cancel();
  }
}

/** @param {QueueRecord} record */
const cursorOf = ({ partition, offset }) => `${partition}-${offset}`;

/** @param {QueueRecord} record */
function recordLine(record) {
  const { partition, offset, timestamp, writes = [record.value] } = record;
  const title = `Record ${offset} of partition ${partition}`;
  const showAll = () => showWhole(title, writes.map((write) => display(write)).join("\n"));
  const first = writes.slice(0, maxWrites).map((write) => clipped(title, write));
  const more = writes.length > maxWrites && button(`Show all ${count(writes.length)} writes`, showAll, "plain");
  return { key: cursorOf(record), cells: [String(partition), String(offset), time(timestamp), h("div", {}, ...first, more)] };
}
