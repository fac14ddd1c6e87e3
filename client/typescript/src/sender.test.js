import assert from "node:assert/strict";
import { test } from "node:test";
import { fakeWriter, settle, sized, track } from "./fakes.js";

const hour = 3_600_000;

test("a batch is NDJSON, sent 50 ms after its first write", async (t) => {
  const { writer, requests, tick } = fakeWriter(t);
  const write = { n: 1 };
  await writer.write(write);
  await tick(49);
  write.n = 2;
  await writer.write(write);
  assert.equal(requests.length, 0);
  await tick(1);
  assert.equal(requests[0].body, '{"n":1}\n{"n":2}');
  assert.equal(requests[0].url, "http://127.0.0.1:8080/v1/tables/t/writes?errors=all");
  assert.equal(requests[0].headers.Authorization, "Bearer s3cret");
  assert.match(requests[0].key, /^[0-9a-f]{32}$/);
});

test("a batch is sent at once at 10,000 writes", async (t) => {
  const { writer, sent } = fakeWriter(t);
  for (let n = 0; n <= 10_000; n++) {
    writer.write({ n });
  }
  await settle();
  assert.equal(sent()[0].length, 10_000);
});

test("a batch is sent at once at 1 MiB, counted in UTF-8", async (t) => {
  const { writer, sent } = fakeWriter(t);
  for (const n of [1, 2, 3, 4]) {
    writer.write({ n, pad: "€".repeat(100_000) });
  }
  await settle();
  assert.deepEqual(sent(), [[1, 2, 3]]);
});

test("one request is in flight, and writes gather behind it under a new key", async (t) => {
  const { requests, send, sent } = fakeWriter(t);
  await send(1);
  await send(2);
  await send(3);
  assert.deepEqual(sent(), [[1]]);
  await requests[0].accept();
  assert.deepEqual(sent(), [[1], [2, 3]]);
  assert.notEqual(requests[0].key, requests[1].key);
});

test("a batch that reuses an earlier one's buffer has only its own writes", async (t) => {
  const { requests, send, sent } = fakeWriter(t);
  await send(1, 2, 3);
  await send(4);
  await requests[0].accept();
  await send(5);
  await requests[1].accept();
  assert.deepEqual(sent(), [[1, 2, 3], [4], [5]]);
});

// Each way for a try to fail that is retried, and the outcome of the batch if a later try is refused.
for (const [name, fail, outcome] of [
  ["a refused connection", (r) => r.refuseConnection(), "not_sent"],
  ["an unknown host", (r) => r.lose({ syscall: "getaddrinfo" }), "not_sent"],
  ["a refusal at every address", (r) => r.lose({ errors: [{ syscall: "connect" }, { syscall: "connect" }] }), "not_sent"],
  ["a cut connection", (r) => r.lose(), "unknown"],
  ["408", (r) => r.refuse(408), "not_sent"],
  ["429", (r) => r.refuse(429), "not_sent"],
  ["503, not queued", (r) => r.refuse(503, { queued: "no" }), "not_sent"],
  ["503, perhaps queued", (r) => r.refuse(503, { queued: "unknown" }), "unknown"],
  ["a proxy's 502", (r) => r.answer(502, "<html>"), "unknown"],
  ["a captive portal's 200", (r) => r.answer(200, "<html>"), "unknown"],
  ["a 200 with other JSON", (r) => r.answer(200, { accepted: true }), "unknown"],
]) {
  test(`${name} is retried under the same key, and leaves the batch ${outcome}`, async (t) => {
    const { requests, send, sent, tick, reported } = fakeWriter(t);
    await send(1);
    await fail(requests[0]);
    await send(2);
    await tick(50);
    assert.deepEqual(sent(), [[1], [1]]);
    assert.equal(requests[1].key, requests[0].key);
    await requests[1].refuse(401);
    assert.deepEqual(reported(), [[outcome, 1]]);
    assert.deepEqual(sent().at(-1), [2]);
  });
}

for (const [name, fail] of [
  ["404", (r) => r.refuse(404)],
  ["a redirect", (r) => r.answer(307, "")],
  ["an untrusted certificate", (r) => r.lose({ code: "DEPTH_ZERO_SELF_SIGNED_CERT" })],
  ["a 422 that names no write", (r) => r.refuse(422)],
  ["a 422 that names another batch's write", (r) => r.refuse(422, { invalid: [{ index: 2 }, { index: -1 }, null] })],
]) {
  test(`${name} fails the batch, and the writer goes on`, async (t) => {
    const { requests, send, sent, tick, reported } = fakeWriter(t);
    await send(1, 2);
    await fail(requests[0]);
    assert.deepEqual(reported(), [["not_sent", 1, 2]]);
    await tick(10_000);
    await send(3);
    assert.deepEqual(sent(), [[1, 2], [3]]);
  });
}

test("the backoff doubles from 100 ms to 5 s, with jitter, and is logged once", async (t) => {
  const { requests, send, tick, logs } = fakeWriter(t);
  const random = t.mock.method(Math, "random", () => 1);
  await send(1);
  for (const pause of [100, 200, 400, 800, 1600, 3200, 5000, 5000, 2500]) {
    random.mock.mockImplementation(() => (pause === 2500 ? 0 : 1));
    const tries = requests.length;
    await requests.at(-1).lose();
    await tick(pause - 1);
    assert.equal(requests.length, tries);
    await tick(1);
    assert.equal(requests.length, tries + 1);
  }
  assert.deepEqual(logs, ["mergeq: t: retrying: no answer from http://127.0.0.1:8080: lost"]);
});

for (const [header, pause] of [
  ["3", 3000],
  [new Date(10_000).toUTCString(), 9950],
  ["86400", 60_000],
]) {
  test(`Retry-After: ${header} holds even a flush back for ${pause} ms`, async (t) => {
    const { writer, requests, send, tick } = fakeWriter(t);
    await send(1);
    await requests[0].refuse(429, {}, { "Retry-After": header });
    track(writer.flush());
    await tick(pause - 1);
    assert.equal(requests.length, 1);
    await tick(1);
    assert.equal(requests.length, 2);
  });
}

test("a request times out after 2 minutes, and is retried", async (t) => {
  const { requests, send, tick } = fakeWriter(t);
  await send(1);
  await tick(119_999);
  assert.equal(requests[0].signal.aborted, false);
  await tick(1);
  await tick(100);
  assert.equal(requests[1].key, requests[0].key);
});

test("retrying ends after 12 hours", async (t) => {
  const { requests, send, tick, reported } = fakeWriter(t);
  await send(1);
  await requests[0].lose();
  await tick(12 * hour - 1000);
  await requests[1].refuseConnection();
  await tick(1000);
  assert.deepEqual(reported(), []);
  await requests[2].refuseConnection();
  assert.deepEqual(reported(), [["unknown", 1]]);
});

test("a machine that has slept past the retry time does not send the batch again", async (t) => {
  const { requests, send, tick, reported } = fakeWriter(t);
  await send(1);
  await requests[0].lose();
  await tick(48 * hour);
  assert.equal(requests.length, 1);
  assert.deepEqual(reported(), [["unknown", 1]]);
});

test("with a retry time of 0, a batch is tried once", async (t) => {
  const { requests, send, reported } = fakeWriter(t, { retryMs: 0 });
  await send(1);
  await requests[0].refuseConnection();
  assert.deepEqual(reported(), [["not_sent", 1]]);
});

for (const status of [400, 422]) {
  test(`a ${status} reports each bad write with its reason, and the rest goes again under the same key`, async (t) => {
    const { requests, errors, send, sent, tick, reported } = fakeWriter(t);
    await send(1, 2, 3, 4);
    await requests[0].lose();
    await tick(100);
    const invalid = [
      { index: 0, column: "n", reason: "too low" },
      { index: 2, reason: "odd" },
    ];
    await requests[1].refuse(status, { index: 0, invalid });
    assert.deepEqual(reported(), [
      ["refused", 1],
      ["refused", 3],
    ]);
    assert.deepEqual([errors[0].cause.detail, errors[0].cause.problem.column, errors[1].cause.detail], ["too low", "n", "odd"]);
    assert.deepEqual(sent()[2], [2, 4]);
    assert.equal(requests[2].key, requests[0].key);
    await requests[2].refuse(403);
    assert.deepEqual(reported()[2], ["unknown", 2, 4]);
  });
}

test("a 422 without a list names one write, by its envelope or else its index", async (t) => {
  const { requests, send, sent, reported } = fakeWriter(t);
  await send(1, 2);
  await requests[0].refuse(422, { index: 0, envelope: 1 });
  await requests[1].refuse(422, { index: 0 });
  assert.deepEqual(reported().flat(), ["refused", 2, "refused", 1]);
  assert.deepEqual(sent(), [[1, 2], [1]]);
});

test("a 413 halves the batch under new keys, and the batches behind it too", async (t) => {
  const { writer, requests, sent, reported } = fakeWriter(t, { batchBytes: 400 });
  for (let n = 1; n <= 8; n++) {
    writer.write(sized(n, 100));
  }
  const flush = track(writer.flush());
  await settle();
  await requests[0].answer(413, "<html>");
  for (let i = 1; i <= 4; i++) {
    assert.equal(flush.state, "pending");
    await requests[i].accept();
  }
  assert.deepEqual(sent().map(String), ["1,2,3,4", "1,2", "3,4", "5,6", "7,8"]);
  assert.equal(new Set(requests.map((request) => request.key)).size, 5);
  assert.deepEqual([flush.state, reported()], ["resolved", []]);
});

test("a 413 for one write refuses it, and keeps the batch size", async (t) => {
  const { requests, send, sent, reported } = fakeWriter(t);
  await send(1);
  await requests[0].refuse(413);
  await send(2, 3);
  assert.deepEqual(reported(), [["refused", 1]]);
  assert.deepEqual(sent(), [[1], [2, 3]]);
});

test("a 413 splits a batch that went unanswered, but not one that reached the queue", async (t) => {
  const { requests, send, sent, tick, reported } = fakeWriter(t);
  await send(1, 2, 3, 4);
  await requests[0].lose();
  await tick(100);
  await requests[1].refuse(413);
  await requests[2].refuse(503, { queued: "unknown" });
  await tick(100);
  await requests[3].refuse(413);
  assert.deepEqual(reported(), [["unknown", 1, 2]]);
  assert.deepEqual(sent().slice(2).map(String), ["1,2", "1,2", "3,4"]);
});
