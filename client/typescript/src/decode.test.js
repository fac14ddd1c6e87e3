import assert from "node:assert/strict";
import { test } from "node:test";
import { decode } from "../dist/decode.js";

test("rounds no number", () => {
  for (const [text, want] of [
    ["9007199254740991", 9007199254740991],
    ["9007199254740992", 9007199254740992n],
    ["-9223372036854775808", -9223372036854775808n],
    ["0.30000000000000004", 0.30000000000000004],
    ["1.5000000000000000000", 1.5],
    ["1.7976931348623157e+308", Number.MAX_VALUE],
    ["0.10000000000000000001", "0.10000000000000000001"],
    ["123456789.123456789", "123456789.123456789"],
    ["1e400", "1e400"],
    ["1e-400", "1e-400"],
    ['"12.50"', "12.50"],
  ]) {
    assert.deepEqual(decode(`{"a":[${text}]}`), { a: [want] });
  }
});

test("leaves the digits in strings and names alone", () => {
  const value = { "9223372036854775807": 'a" 9223372036854775807 \\', s: "9223372036854775807" };
  assert.deepEqual(decode(`[${JSON.stringify(value)},9223372036854775807]`), [value, 9223372036854775807n]);
});

test("reads a long string that is all escapes", () => {
  const long = '"'.repeat(5_000_000);
  assert.deepEqual(decode(`[${JSON.stringify(long)},9223372036854775807]`), [long, 9223372036854775807n]);
});
