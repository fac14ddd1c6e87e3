// Prints the nanoseconds that a file's writes take. Usage: write.mjs FILE [URL TABLE]
//
// With a URL they go through the TypeScript client. Without one they are only encoded.

import { readFileSync } from "node:fs";
import { Client } from "mergeq";

const [path, url, table] = process.argv.slice(2);

/** @param {object[]} writes */
function encode(writes) {
  for (const write of writes) {
    JSON.stringify(write);
  }
}

/** @param {object[]} writes */
async function send(writes) {
  const writer = new Client(url).writer(table);
  for (const write of writes) {
    await writer.write(write);
  }
  await writer.close();
}

/** @param {object[]} writes */
async function timeWrites(writes) {
  const start = process.hrtime.bigint();
  await (url ? send(writes) : encode(writes));
  return process.hrtime.bigint() - start;
}

const lines = readFileSync(path, "utf8").trimEnd().split("\n");
const writes = lines.map((line) => JSON.parse(line));
const warmUp = Math.floor(writes.length / 5);
await timeWrites(writes.slice(0, warmUp));
console.log(String(await timeWrites(writes.slice(warmUp))));
