import assert from "node:assert/strict";
import { test } from "node:test";
import { runInNewContext } from "node:vm";
import { encodeObject } from "../dist/encode.js";

class Point {
  x = 1;
}

class Opaque {
  #x = 1;
  get x() {
    return this.#x;
  }
}

const shared = { a: 1 };
const cycle = { inner: {} };
cycle.inner.outer = cycle;
const nest = (depth, value) => (depth === 0 ? value : { a: nest(depth - 1, value) });
const temporal = (kind, fields) => ({ __proto__: { [Symbol.toStringTag]: `Temporal.${kind}`, ...fields } });

test("keeps every value exactly", () => {
  for (const [value, want] of [
    [{ s: 'é\n"', f: 0.1, b: true, z: null, e: {}, l: [] }, '{"s":"é\\n\\"","f":0.1,"b":true,"z":null,"e":{},"l":[]}'],
    [{ n: 2n ** 63n - 1n, l: [{ m: -(2n ** 63n) }] }, '{"n":9223372036854775807,"l":[{"m":-9223372036854775808}]}'],
    [{ absent: undefined, a: 1 }, '{"a":1}'],
    [{ absent: undefined, 'a"': 1n, s: "\n", z: null }, '{"a\\"":1,"s":"\\n","z":null}'],
    [{ at: new Date(0) }, '{"at":"1970-01-01T00:00:00.000Z"}'],
    [{ at: new Date(0), n: 1n }, '{"at":"1970-01-01T00:00:00.000Z","n":1}'],
    [{ at: temporal("ZonedDateTime", { toInstant: () => new Date(0) }) }, '{"at":"1970-01-01T00:00:00.000Z"}'],
    [{ price: { toJSON: () => "0.10000000000000000001" } }, '{"price":"0.10000000000000000001"}'],
    [new Point(), '{"x":1}'],
    [{ __proto__: null, e: { __proto__: null } }, '{"e":{}}'],
    [runInNewContext("({ at: new Date(0), e: {} })"), '{"at":"1970-01-01T00:00:00.000Z","e":{}}'],
    [{ a: shared, b: shared, n: 1n }, '{"a":{"a":1},"b":{"a":1},"n":1}'],
    [nest(40, 1), JSON.stringify(nest(40, 1))],
  ]) {
    assert.equal(encodeObject(value), want);
  }
});

test("keeps a bigint a number though the application has given it a toJSON", (t) => {
  BigInt.prototype.toJSON = () => "text";
  t.after(() => delete BigInt.prototype.toJSON);
  assert.equal(encodeObject({ n: 1n }), '{"n":1}');
});

test("refuses what JSON.stringify would change, and names the field", () => {
  for (const value of [
    Number.NaN,
    Number.POSITIVE_INFINITY,
    Number.NEGATIVE_INFINITY,
    new Date(Number.NaN),
    new Date("+010000-01-01T00:00:00Z"),
    temporal("PlainDateTime", { toJSON: () => "2027-01-01T00:00:00" }),
    new Map([[1, 2]]),
    new Set([1]),
    /x/,
    Object.assign(new Error("x"), { code: 1 }),
    Promise.resolve(),
    new Uint8Array(1),
    Buffer.from("x"),
    new ArrayBuffer(1),
    new Opaque(),
    () => 1,
    Symbol("x"),
    [undefined],
    new Array(1),
    { toJSON: () => Number.NaN },
    { toJSON: () => undefined },
    nest(40, Number.NaN),
  ]) {
    assert.throws(() => encodeObject({ v: value }), { name: "TypeError", message: /the field v\b/ });
    assert.throws(() => encodeObject({ a: [{ v: value }] }), { name: "TypeError", message: /the field a\.0\.v\b/ });
  }
});

test("gives JSON.stringify's text for every character and form of number", () => {
  const value = {
    characters: Array.from({ length: 0x10000 }, (_, code) => `a${String.fromCharCode(code)}`),
    numbers: [0, -0, -1, 1e21, 1e-7, 0.1 + 0.2, 2 ** 53, Number.MIN_VALUE, Number.MAX_VALUE],
    integers: [1, 9, 10, 99, 100, 1001, 10 ** 9 - 1, 10 ** 9, 2 ** 31 - 1, 2 ** 31, 2 ** 32, -(2 ** 31)],
    "é\n😀": ["", "x".repeat(5000), "€😀".repeat(5000), false],
  };
  assert.equal(encodeObject(value), JSON.stringify(value));
});

test("leaves out inherited fields", () => {
  assert.equal(encodeObject({ __proto__: { inherited: 1 }, own: 2 }), '{"own":2}');
});

test("lets a toJSON encode something itself", () => {
  assert.equal(encodeObject({ a: 1, b: { toJSON: () => encodeObject({}) } }), '{"a":1,"b":"{}"}');
});

test("refuses a cycle", () => {
  assert.throws(() => encodeObject(cycle), /inner\.outer as JSON: it is a cycle/);
});

test("refuses anything but one object", () => {
  for (const value of [undefined, null, 1, 1n, "{}", [{}], new Date(0), new Map(), { toJSON: () => [] }]) {
    assert.throws(() => encodeObject(value), TypeError);
  }
});
