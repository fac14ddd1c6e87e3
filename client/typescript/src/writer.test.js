import assert from "node:assert/strict";
import { getEventListeners } from "node:events";
import { test } from "node:test";
import { Client, ClosedError, CloseError, FlushError, WriteError } from "../dist/index.js";
import { fakeWriter, numbers, receipt, serve, settle, sized, track } from "./fakes.js";

test("a write that cannot be encoded, or is over 16 MiB, fails in its call", async (t) => {
  const { writer, send, sent } = fakeWriter(t);
  await assert.rejects(writer.write({ n: Number.NaN }), TypeError);
  await assert.rejects(writer.writeAndWait([]), TypeError);
  await assert.rejects(writer.write({ pad: "é".repeat(8 << 20) }), RangeError);
  await writer.write(sized(1, (16 << 20) + 1));
  await send(2);
  assert.deepEqual(sent(), [[1]]);
});

test("writes share one promise while there is room", (t) => {
  const { writer } = fakeWriter(t);
  assert.equal(writer.write({ n: 1 }), writer.write({ n: 2 }));
});

test("senseless options are refused", () => {
  const client = new Client("http://127.0.0.1:8080");
  for (const options of [{ batchBytes: 0 }, { bufferBytes: -1 }, { lingerMs: Number.NaN }, { retryMs: "1" }]) {
    assert.throws(() => client.writer("t", options), RangeError);
  }
});

test("a full buffer holds callers back, in order, and a flush waits for them too", async (t) => {
  const { writer, requests, sent } = fakeWriter(t, { bufferBytes: 250 });
  // The fourth would fit, but must not pass the third. The fifth is larger than the buffer.
  const calls = [100, 100, 100, 20, 1000].map((bytes, i) => track(writer.write(sized(i + 1, bytes))));
  calls.push(track(writer.flush()));
  const waiting = () => calls.filter((call) => call.state === "pending").length;
  await settle();
  for (const [i, count] of [4, 2, 1].entries()) {
    assert.equal(waiting(), count);
    await requests[i].accept();
  }
  assert.equal(waiting(), 0);
  assert.deepEqual(sent(), [[1, 2], [3, 4], [5]]);
});

test("a write whose wait for room is aborted is not sent, and lets the next in", async (t) => {
  const { writer, requests, sent, tick } = fakeWriter(t, { bufferBytes: 150 });
  const controller = new AbortController();
  const { signal } = controller;
  writer.write(sized(1, 100));
  const aborted = track(writer.write(sized(2, 100), { signal }));
  const next = track(writer.write(sized(3, 20)));
  await settle();
  controller.abort();
  await tick(50);
  assert.deepEqual([aborted.error, next.state], [signal.reason, "resolved"]);
  await assert.rejects(writer.write({ n: 4 }, { signal }), { name: "AbortError" });
  await requests[0].accept();
  assert.deepEqual(sent(), [[1], [3]]);
});

test("writeAndWait sends at once, and settles with its own write", async (t) => {
  const { writer, requests, sent, reported } = fakeWriter(t);
  const { signal } = new AbortController();
  writer.write({ n: 1 });
  const bad = track(writer.writeAndWait({ n: 2 }, { signal }));
  const good = track(writer.writeAndWait({ n: 3 }, { signal }));
  await settle();
  await requests[0].refuse(422, { invalid: [{ index: 1, reason: "even" }] });
  assert.ok(bad.error instanceof WriteError);
  assert.deepEqual([bad.error.outcome, bad.error.writes, bad.error.cause.detail], ["refused", ['{"n":2}'], "even"]);
  assert.equal(good.state, "pending");
  await requests[1].accept();
  assert.equal(good.state, "resolved");
  assert.deepEqual(sent().map(String), ["1,2,3", "1,3"]);
  assert.deepEqual(reported(), []);
  assert.deepEqual(getEventListeners(signal, "abort"), []);
});

test("onError gets the writes of a failed batch that nobody waits for any longer", async (t) => {
  const { writer, requests, reported } = fakeWriter(t);
  const controller = new AbortController();
  writer.write({ n: 1 });
  const waiting = track(writer.writeAndWait({ n: 2 }));
  const gone = track(writer.writeAndWait({ n: 3 }, { signal: controller.signal }));
  await settle();
  controller.abort();
  await requests[0].refuse(403);
  assert.deepEqual([waiting.error.cause.status, gone.error.name], [403, "AbortError"]);
  assert.deepEqual(reported(), [["not_sent", 1, 3]]);
});

test("a flush does not wait for later batches, and can be aborted", async (t) => {
  const { writer, requests, send } = fakeWriter(t);
  await writer.flush();
  writer.write({ n: 1 });
  const first = track(writer.flush());
  await settle();
  await send(2);
  const controller = new AbortController();
  const second = track(writer.flush({ signal: controller.signal }));
  await requests[0].accept();
  assert.deepEqual([first.state, second.state], ["resolved", "pending"]);
  controller.abort();
  await settle();
  assert.equal(second.error.name, "AbortError");
});

test("without onError, failures are logged without values, and the next flush fails", async (t) => {
  const { writer, requests, send, logs } = fakeWriter(t, { onError: undefined });
  await send(1, 2, 3);
  const invalid = [0, 1].map((index) => ({ index, reason: `private ${index}` }));
  await requests[0].refuse(422, { code: "invalid_write", detail: "private", invalid });
  await requests[1].refuse(404, { detail: "no such table" });
  assert.deepEqual(logs, [
    "mergeq: t: 2 writes refused: the server answered 422 invalid_write",
    "mergeq: t: 1 write not sent: no such table",
  ]);
  await assert.rejects(writer.flush(), (e) => e instanceof FlushError && e.count === 3 && e.cause.detail === "private 0");
  await writer.flush();
  await send(4);
  await requests[2].refuse(404);
  await assert.rejects(writer.close(), { name: "FlushError", count: 1 });
});

for (const [name, onError] of [
  ["throws", (error) => assert.fail(error)],
  ["rejects", (error) => Promise.reject(error)],
]) {
  test(`an onError that ${name} is logged, and the writer goes on`, async (t) => {
    const { requests, send, sent, logs } = fakeWriter(t, { onError });
    await send(1, 2);
    await requests[0].refuse(422, { index: 0, reason: "private" });
    assert.deepEqual(sent(), [[1, 2], [2]]);
    assert.match(logs[0], /onError threw/);
    assert.doesNotMatch(logs[0], /private/);
  });
}

test("onError may write, flush and close", async (t) => {
  let callback;
  const repair = async () => {
    await writer.write({ n: 3 });
    await writer.flush();
    await writer.close();
  };
  const onError = () => {
    callback = track(repair());
  };
  const { writer, requests, send, sent } = fakeWriter(t, { onError, bufferBytes: 16 });
  await send(1, 2);
  await requests[0].refuse(422, { index: 0 });
  await requests[1].accept();
  await requests[2].accept();
  assert.deepEqual(sent(), [[1, 2], [2], [3]]);
  assert.equal(callback.state, "resolved");
});

test("closing flushes, refuses later writes, and is harmless twice", async (t) => {
  const { writer, requests } = fakeWriter(t);
  writer.write({ n: 1 });
  const closes = [track(writer.close({ timeoutMs: Number.POSITIVE_INFINITY })), track(writer[Symbol.asyncDispose]())];
  await assert.rejects(writer.write({ n: 2 }), ClosedError);
  await assert.rejects(writer.writeAndWait({ n: 2 }), ClosedError);
  await settle();
  assert.deepEqual(closes, [{ state: "pending" }, { state: "pending" }]);
  await requests[0].accept();
  assert.deepEqual(closes, [{ state: "resolved" }, { state: "resolved" }]);
});

test("closing stops after 30 s, with every write that is left, and fails those who wait", async (t) => {
  const { writer, requests, send, tick, reported } = fakeWriter(t, { bufferBytes: 24 });
  await send(1);
  const durable = track(writer.writeAndWait({ n: 2 }));
  writer.write({ n: 3 });
  const blocked = track(writer.write({ n: 4 }));
  writer.write({ n: 5 }); // Nobody awaits it, which must not be an unhandled rejection.
  const flush = track(writer.flush());
  const close = track(writer.close());
  await tick(29_999);
  assert.equal(close.state, "pending");
  await tick(1);
  assert.ok(close.error instanceof CloseError);
  assert.deepEqual([numbers(close.error.unknown), numbers(close.error.notSent)], [[1], [2, 3, 4, 5]]);
  assert.deepEqual([durable.error.outcome, blocked.error.outcome, flush.error], ["not_sent", "not_sent", close.error]);
  assert.equal(requests[0].signal.aborted, true);
  await tick(60_000);
  await writer.close();
  assert.deepEqual([requests.length, reported()], [1, []]);
});

test("an aborted close tells why the batch was stuck, and of earlier failures", async (t) => {
  const { writer, requests, send } = fakeWriter(t, { onError: undefined });
  await send(1, 2);
  await requests[0].refuse(422, { index: 0 });
  await requests[1].refuseConnection();
  await assert.rejects(writer.close({ signal: AbortSignal.abort() }), (error) => {
    assert.deepEqual([error.unknown, numbers(error.notSent), error.earlier.count], [[], [2], 1]);
    assert.match(error.message, /cannot reach/);
    return true;
  });
});

test("a tight loop of writes does not starve the sender", async (t) => {
  let received = 0;
  const url = await serve(t, (_, response) => {
    received++;
    response.end(JSON.stringify(receipt));
  });
  // Neither a full batch nor a full buffer comes to its aid.
  const writer = new Client(url).writer("t", { lingerMs: 1, bufferBytes: Number.POSITIVE_INFINITY });
  for (let n = 0; received < 2; n++) {
    assert.ok(n < 20_000_000, "the sender never ran");
    await writer.write({});
  }
  await writer.close();
});

test("many callers keep their order through a small buffer, cuts and refusals", async (t) => {
  t.mock.method(console, "warn", () => {});
  const batches = new Map();
  let tries = 0;
  const url = await serve(t, (request, response) => {
    const ns = numbers(request.body.split("\n"));
    const invalid = ns.flatMap((n, index) => (n % 97 === 0 ? [{ index, reason: "bad" }] : []));
    if (request.body.length > 1500) {
      response.writeHead(413).end();
    } else if (invalid.length > 0) {
      response.writeHead(422).end(JSON.stringify({ detail: "bad", invalid }));
    } else {
      batches.set(request.headers["idempotency-key"], ns);
      ++tries % 7 === 0 ? response.destroy() : response.writeHead(202).end(JSON.stringify(receipt));
    }
  });
  const refused = [];
  const writer = new Client(url).writer("t", { bufferBytes: 4000, onError: (error) => refused.push(...error.writes) });
  const all = Array.from({ length: 2000 }, (_, n) => n);
  for (const n of all) {
    writer.write({ n });
  }
  await writer.close();
  const isBad = (n) => n % 97 === 0;
  assert.deepEqual(numbers(refused), all.filter(isBad));
  assert.deepEqual(
    [...batches.values()].flat(),
    all.filter((n) => !isBad(n)),
  );
});
