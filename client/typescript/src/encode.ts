// JSON.stringify refuses a bigint, and silently turns NaN into null and a Map into {}. This encoder gives the same
// text where that is exact, and refuses the rest. It checks, encodes and counts the bytes of UTF-8 in one pass,
// so a writer takes about a third less CPU time than it does with checks and JSON.stringify.

import { Bytes, type Line, lineBreak, textOf } from "./bytes.js";

/** RFC 3339 has years of four digits. */
const firstTime = Date.parse("0000-01-01T00:00:00.000Z");
const lastTime = Date.parse("9999-12-31T23:59:59.999Z");

/** A longer string is faster to leave to JSON.stringify. */
const maxShortString = 200;

/** A buffer that has grown past this is not kept for the next write. */
const maxSpareBytes = 1024 * 1024;

const quote = 0x22;
const comma = 0x2c;
const digitZero = 0x30;
const colon = 0x3a;
const backslash = 0x5c;
const openBracket = 0x5b;
const closeBracket = 0x5d;
const openBrace = 0x7b;
const closeBrace = 0x7d;

/** It is undefined while in use, since a getter or a toJSON may itself write. */
let spare: Bytes | undefined;

/**
 * Returns an object as a line of JSON, with its line break. The bytes are valid until the next call.
 * It throws a TypeError if the line would not say exactly what the object does.
 */
export function encodeLine(object: unknown): Line {
  const out = spare ?? new Bytes();
  spare = undefined;
  out.length = 0;
  try {
    addValue(out, object, undefined);
  } catch (error) {
    throw error instanceof Inexact ? error.toTypeError() : error;
  }
  if (out.array[0] !== openBrace) {
    throw new TypeError("cannot encode the value: it must be one object");
  }
  out.addByte(lineBreak);
  if (out.array.length <= maxSpareBytes) {
    spare = out;
  }
  return out;
}

/** Is like encodeLine, but returns text. */
export function encodeObject(object: unknown): string {
  return textOf(encodeLine(object));
}

/** A value that JSON cannot hold. It gathers its path as it is thrown outwards. */
class Inexact extends Error {
  readonly path: (string | number)[] = [];

  toTypeError(): TypeError {
    const place = this.path.length === 0 ? "the value" : `the field ${this.path.join(".")}`;
    return new TypeError(`cannot encode ${place} as JSON: it is ${this.message}`);
  }
}

/** The objects that hold a value, from the innermost. */
interface Parents {
  object: object;
  outer: Parents | undefined;
}

function addValue(out: Bytes, value: unknown, parents: Parents | undefined): void {
  if (typeof value === "string") {
    addString(out, value);
  } else if (typeof value === "number") {
    addNumber(out, value);
  } else if (typeof value === "boolean" || typeof value === "bigint" || value === null) {
    out.addASCII(String(value));
  } else if (typeof value === "object") {
    addObject(out, value, parents);
  } else {
    throw new Inexact(`a value of type ${typeof value}`);
  }
}

function addNumber(out: Bytes, number: number): void {
  const isSmallInteger = (number | 0) === number;
  if (isSmallInteger && number >= 0) {
    addDigits(out, number | 0);
  } else if (Number.isFinite(number)) {
    out.addASCII(String(number));
  } else {
    throw new Inexact(String(number));
  }
}

/** Adds an integer from 0 to 2^31 - 1 without making a string of it, which would be garbage to collect. */
function addDigits(out: Bytes, integer: number): void {
  let count = 1;
  for (let rest = integer; rest >= 10; rest = (rest / 10) | 0) {
    count++;
  }
  const array = out.reserve(count);
  const start = out.length;
  let rest = integer;
  for (let i = start + count - 1; i >= start; i--) {
    array[i] = digitZero + (rest % 10);
    rest = (rest / 10) | 0;
  }
  out.length = start + count;
}

function addString(out: Bytes, text: string): void {
  if (text.length > maxShortString || !addPlainString(out, text)) {
    out.addText(JSON.stringify(text));
  }
}

/** Adds a string if it is ASCII that needs no escapes, and reports whether it is. */
function addPlainString(out: Bytes, text: string): boolean {
  const count = text.length;
  const array = out.reserve(count + 2);
  let end = out.length;
  array[end++] = quote;
  for (let i = 0; i < count; i++) {
    const code = text.charCodeAt(i);
    if (code < 0x20 || code > 0x7e || code === quote || code === backslash) {
      return false;
    }
    array[end++] = code;
  }
  array[end++] = quote;
  out.length = end;
  return true;
}

function addObject(out: Bytes, object: object, outer: Parents | undefined): void {
  for (let parent = outer; parent; parent = parent.outer) {
    if (parent.object === object) {
      throw new Inexact("a cycle");
    }
  }
  const parents = { object, outer };
  const hasToJSON = typeof (object as { toJSON?: unknown }).toJSON === "function";
  if (!hasToJSON && Object.getPrototypeOf(object) === Object.prototype) {
    addFields(out, object, parents);
  } else if (!hasToJSON && Array.isArray(object)) {
    addItems(out, object, parents);
  } else {
    addInstance(out, object, parents);
  }
}

function addFields(out: Bytes, object: object, parents: Parents): void {
  out.addByte(openBrace);
  const start = out.length;
  for (const name in object) {
    // biome-ignore lint/suspicious/noPrototypeBuiltins: V8 removes this form of the check from a for-in loop, and not Object.hasOwn.
    const value = Object.prototype.hasOwnProperty.call(object, name) ? (object as Record<string, unknown>)[name] : undefined;
    // An optional field that is undefined is absent, which leaves its column alone.
    if (value === undefined) {
      continue;
    }
    if (out.length > start) {
      out.addByte(comma);
    }
    addString(out, name);
    out.addByte(colon);
    addMember(out, name, value, parents);
  }
  out.addByte(closeBrace);
}

function addItems(out: Bytes, items: unknown[], parents: Parents): void {
  out.addByte(openBracket);
  for (let index = 0; index < items.length; index++) {
    if (index > 0) {
      out.addByte(comma);
    }
    addMember(out, index, items[index], parents);
  }
  out.addByte(closeBracket);
}

function addMember(out: Bytes, step: string | number, value: unknown, parents: Parents): void {
  try {
    addValue(out, value, parents);
  } catch (error) {
    if (error instanceof Inexact) {
      error.path.unshift(step);
    }
    throw error;
  }
}

/** Adds any object but a plain one or an array. */
function addInstance(out: Bytes, object: object, parents: Parents): void {
  // Unlike instanceof, the tag also knows objects from another frame or vm context.
  const tag = Object.prototype.toString.call(object);
  if (tag === "[object Date]") {
    addDate(out, object as Date);
  } else if (tag === "[object Temporal.PlainDateTime]") {
    throw new Inexact("a time without a zone");
  } else if (tag === "[object Temporal.ZonedDateTime]") {
    addValue(out, (object as { toInstant(): object }).toInstant(), parents);
  } else if (ArrayBuffer.isView(object)) {
    throw new Inexact("binary data; send it as Base64");
  } else if ("toJSON" in object && typeof object.toJSON === "function") {
    addValue(out, object.toJSON(), parents);
  } else if ((JSON as { isRawJSON?(value: object): boolean }).isRawJSON?.(object)) {
    out.addText(JSON.stringify(object));
  } else if (tag !== "[object Object]") {
    throw new Inexact(`an ${tag.slice(1, -1)}`);
  } else if (isClassInstance(object) && Object.keys(object).length === 0) {
    throw new Inexact("an instance of a class with no public fields and no toJSON");
  } else {
    addFields(out, object, parents);
  }
}

function addDate(out: Bytes, date: Date): void {
  const time = date.getTime();
  if (!(time >= firstTime && time <= lastTime)) {
    throw new Inexact("an invalid date");
  }
  addString(out, date.toISOString());
}

function isClassInstance(object: object): boolean {
  const prototype = Object.getPrototypeOf(object);
  return prototype !== null && Object.getPrototypeOf(prototype) !== null;
}
