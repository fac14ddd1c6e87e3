// Carries out a plan with the TypeScript client. ../plan_test.go describes the plan, and ../driver_test.go the events.

import assert from "node:assert/strict";
import { readFileSync, writeSync } from "node:fs";
import { text } from "node:stream/consumers";
import { Client, CloseError, WriteError } from "mergeq";

/** @typedef {{seq: number, k: string, big: string, amount: string, spoil: string, wait: boolean}} Step */

const [url, token, planPath] = process.argv.slice(2);
/** @type {{lanes: Step[][], close_seconds: number, pending_key: string}} */
const plan = JSON.parse(readFileSync(planPath, "utf8"));

/** @type {(kind: string, fields: object) => void} */
const emit = (kind, fields) => writeSync(1, `${JSON.stringify({ kind, ...fields })}\n`);

/** @type {(writes: readonly string[]) => number[]} */
const seqsOf = (writes) => writes.map((write) => JSON.parse(write).seqs[0]);

/** @type {(kind: string, error: WriteError) => void} */
const emitFailure = (kind, error) =>
  emit(kind, { seqs: seqsOf(error.writes), reason: error.cause.message, unknown: error.outcome === "unknown" });

/** @type {(kind: string, row: import("mergeq").Row | undefined) => void} */
const emitRow = (kind, row) => {
  assert(typeof row?.big === "bigint");
  emit(kind, { row: { ...row, big: String(row.big) } });
};

const client = new Client(url, { token });
const writer = client.writer("t", { onError: (error) => emitFailure("callback", error) });

/** @param {Step[]} lane */
async function send(lane) {
  for (const step of lane) {
    const good = { k: step.k, n: 1, seqs: [step.seq], big: BigInt(step.big), amount: step.amount };
    const write = step.spoil ? { ...good, [step.spoil]: `spoilt ${step.seq}` } : good;
    if (!step.wait) {
      await writer.write(write);
      continue;
    }
    try {
      await writer.writeAndWait(write);
      emit("durable", { seqs: [step.seq] });
    } catch (error) {
      assert(error instanceof WriteError, String(error));
      emitFailure("raised", error);
    }
  }
}

await Promise.all(plan.lanes.map(send));
await text(process.stdin);
try {
  await writer.close({ timeoutMs: plan.close_seconds * 1000 });
} catch (error) {
  assert(error instanceof CloseError, String(error));
  emit("unsent", { seqs: seqsOf(error.notSent) });
  emit("unknown", { seqs: seqsOf(error.unknown) });
}

if (plan.pending_key) {
  emit("depth", { depth: (await client.depth("t")).depth });
  emitRow("pending", await client.row("t", [plan.pending_key], { pending: true }));
  const { writes, duplicates } = await client.update("t");
  emit("update", { writes, duplicates });
  emit("depth", { depth: (await client.depth("t")).depth });
  for await (const row of client.allRows("t", { limit: 100 })) {
    emitRow("row", row);
  }
}
