// An example of a write, made from definitions so that the server accepts it and a table gets a row.

import { display } from "./json.js";

/**
 * The parts of a definition that bear on a write's shape.
 * @typedef {object} Column
 * @property {string} name
 * @property {string} type
 * @property {string} [merge]
 * @property {string} [from]
 * @property {unknown} [value]
 * @property {string} [bucket]
 * @property {unknown} [at_least]
 * @property {unknown} [at_most]
 */

/**
 * @typedef {object} Table
 * @property {string} name
 * @property {Column[]} columns
 * @property {string[]} ops
 * @property {string} [stream]
 * @property {Record<string, unknown>} [where]
 * @property {Record<string, string>} arrays The type of the items of each column that is an array in the database.
 */

/** @typedef {{id?: string | string[], envelope?: string, topic?: string}} Intake A stream, or a table that has its own. */

/** @typedef {Map<string, unknown>} Fields An object being built. A Map keeps any name, even __proto__, and its order. */

/** The operations that give a missing key a row. */
export const insertingOps = ["merge", "insert", "set"];

/**
 * Returns a write that matches the first of the tables. A write reaches all the tables that it matches or none,
 * so it also has the fields that the other matching ones read.
 * @param {Intake} intake
 * @param {Table[]} tables
 */
export function sampleWrite(intake, tables) {
  /** @type {Fields} */
  const write = new Map();
  const ids = [intake.id ?? []].flat().map(stepsOf);
  const [first] = tables;
  for (const [path, allowed] of Object.entries(first?.where ?? {})) put(write, stepsOf(path), [allowed].flat()[0]);

  for (const table of tables) {
    if (table !== first && !matches(write, table)) continue;
    // Any value does for these, so a column that is particular about the same field goes first.
    const columns = table.columns.filter(readsField);
    for (const column of [...columns.filter((c) => !takesAnything(c)), ...columns.filter(takesAnything)]) {
      const steps = fieldOf(column);
      const isID = ids.some((id) => samePath(id, steps));
      put(write, steps, isID ? freshID(column.type) : sampleField(steps, tables));
    }
  }
  for (const id of ids) put(write, id, freshID("text"));

  // A stream ignores $op.
  const op = first?.ops.find((op) => insertingOps.includes(op));
  if (op && op !== first.ops[0] && !first.stream) write.set("$op", op);
  return write;
}

/**
 * Returns a body that has a write inside an envelope.
 * @param {string} envelope
 * @param {Fields} write
 */
export function enclose(envelope, write) {
  const body = new Map();
  put(body, stepsOf(envelope), [write]);
  return body;
}

/**
 * Splits a path, which is names joined by dots, or a JSON Pointer.
 * @param {string} path
 */
function stepsOf(path) {
  if (!path.startsWith("/")) return path.split(".");
  const steps = path.slice(1).split("/");
  return steps.map((step) => step.replaceAll("~1", "/").replaceAll("~0", "~"));
}

/**
 * A column's name is never read as a path.
 * @param {Column} column
 */
const fieldOf = (column) => (column.from ? stepsOf(column.from) : [column.name]);

/**
 * @param {string[]} a
 * @param {string[]} b
 */
const samePath = (a, b) => JSON.stringify(a) === JSON.stringify(b);

/** @param {Column} column */
const takesAnything = ({ type, merge }) => type === "json" || merge === "count" || merge === "distinct";

/** @param {Column} column */
function readsField(column) {
  if (column.value !== undefined || column.from === "$queued_at") return false;
  return column.merge !== "count" || column.from !== undefined;
}

/**
 * Sets a field, unless it or a value on the way to it is set already.
 * @param {Fields} fields
 * @param {string[]} steps
 * @param {unknown} value
 */
function put(fields, [name, ...rest], value) {
  if (!fields.has(name)) fields.set(name, rest.length > 0 ? new Map() : value);
  const inner = fields.get(name);
  if (rest.length > 0 && inner instanceof Map) put(inner, rest, value);
}

/**
 * @param {Fields} write
 * @param {Table} table
 */
function matches(write, table) {
  return Object.entries(table.where ?? {}).every(([path, allowed]) => {
    const value = stepsOf(path).reduce((/** @type {unknown} */ at, step) => (at instanceof Map ? at.get(step) : null), write);
    return [allowed].flat().some((item) => JSON.stringify(item) === JSON.stringify(value ?? null));
  });
}

/**
 * Returns a value that suits every column that reads a field.
 * @param {string[]} steps
 * @param {Table[]} tables
 */
function sampleField(steps, tables) {
  const readers = tables.flatMap((table) =>
    table.columns
      .filter((column) => readsField(column) && samePath(fieldOf(column), steps))
      .map((column) => ({ ...column, items: Object.hasOwn(table.arrays, column.name) ? table.arrays[column.name] : "" })),
  );
  // A time or a number can be text too, but not the other way round.
  const reader =
    readers.find((c) => !takesAnything(c) && c.type !== "text") ?? readers.find((c) => !takesAnything(c)) ?? readers[0];
  const value = readers.reduce(clamp, sampleColumn(reader));
  return readers.some((column) => column.type === "text") ? display(value) : value;
}

/**
 * @param {Column & {items: string}} column
 * @returns {unknown}
 */
function sampleColumn({ type, merge, bucket, items }) {
  if (items || merge === "append" || merge === "union") return [sampleOfType(items)];
  if (merge === "distinct") return sampleOfType("text");
  return sampleOfType(bucket ? "timestamp" : type);
}

/** @param {string} type */
function sampleOfType(type) {
  const now = `${new Date().toISOString().slice(0, 19)}Z`;
  /** @type {Record<string, unknown>} */
  const samples = {
    int: 1,
    float: 1.5,
    decimal: "1.5",
    bool: true,
    timestamp: now,
    date: now.slice(0, 10),
    uuid: "00000000-0000-4000-8000-000000000001",
    json: new Map([["example", 1]]),
    bytes: "ZXhhbXBsZQ==",
  };
  return samples[type] ?? "example";
}

/**
 * Returns an id made from the time, so that the write is no duplicate of an earlier example.
 * @param {string} type
 */
function freshID(type) {
  const seconds = Math.floor(Date.now() / 1000);
  if (type === "text") return `example-${seconds}`;
  if (type === "uuid") return `00000000-0000-4000-8000-${String(seconds).padStart(12, "0")}`;
  return type === "int" ? seconds : sampleOfType(type);
}

/**
 * Brings a value within a column's bounds.
 * @param {unknown} value
 * @param {Column} column
 */
function clamp(value, { type, at_least: least, at_most: most }) {
  const rank = (/** @type {unknown} */ v) => (["int", "float", "decimal"].includes(type) ? Number(display(v)) : display(v));
  if (least !== undefined && rank(value) < rank(least)) return least;
  if (most !== undefined && rank(value) > rank(most)) return most;
  return value;
}
