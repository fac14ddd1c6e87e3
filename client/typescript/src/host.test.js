import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { getEventListeners } from "node:events";
import { test } from "node:test";
import { promisify } from "node:util";
import { fakeWriter, receipt, serve, settle, sized, track } from "./fakes.js";

/** Runs a program that has a writer `w`, and returns its output. */
function runProgram(url, program, before = "") {
  const entry = new URL("../dist/index.js", import.meta.url);
  const source = `${before}
    const { Client } = await import("${entry}");
    const w = new Client("${url}").writer("t", { onError: (e) => console.log(e.outcome, ...e.writes) });
    ${program}`;
  return promisify(execFile)(process.execPath, ["--input-type=module", "--eval", source], { timeout: 60_000 });
}

test("a process stays for its unsent writes, through a retry, and no longer", async (t) => {
  const bodies = [];
  const url = await serve(t, (request, response) => {
    bodies.push(request.body);
    response.writeHead(bodies.length === 1 ? 503 : 202).end(JSON.stringify(receipt));
  });
  await runProgram(url, "w.write({ n: 1 });");
  assert.deepEqual(bodies, ['{"n":1}', '{"n":1}']);
});

test("process.exit reports the writes that it leaves", async (t) => {
  const { stdout, stderr } = await runProgram(await serve(t, assert.fail), "w.write({ n: 1 }); process.exit(0);");
  assert.equal(stdout, 'not_sent {"n":1}\n');
  assert.match(stderr, /exiting with unacknowledged writes \(1\)/);
});

test("an idle writer leaves no listener on the process", async (t) => {
  const { requests, send } = fakeWriter(t);
  const before = process.listenerCount("exit");
  await send(1);
  await requests[0].accept();
  assert.equal(process.listenerCount("exit"), before);
});

/** Is fakeWriter, in a page. */
function pageWriter(t, options) {
  const window = new EventTarget();
  const document = Object.assign(new EventTarget(), { visibilityState: "visible" });
  Object.assign(globalThis, { window, document });
  const fake = fakeWriter(t, options);
  t.after(() => {
    delete globalThis.window;
    delete globalThis.document;
    return settle();
  });
  return {
    ...fake,
    fire: (event) => window.dispatchEvent(new Event(event)),
    hide() {
      document.visibilityState = "hidden";
      document.dispatchEvent(new Event("visibilitychange"));
      return settle();
    },
    listeners: () => [
      ...getEventListeners(window, "pagehide"),
      ...getEventListeners(window, "pageshow"),
      ...getEventListeners(document, "visibilitychange"),
    ],
  };
}

test("a hidden page does not linger", async (t) => {
  const { writer, requests, hide, sent } = pageWriter(t);
  writer.write({ n: 1 });
  await hide();
  await requests[0].accept();
  writer.write({ n: 2 });
  await settle();
  assert.deepEqual(sent(), [[1], [2]]);
  assert.ok(requests.every((request) => request.keepalive));
});

test("pagehide sends 64 KiB at once, behind the request in flight, and reports the rest", async (t) => {
  const { writer, requests, fire, sent, tick, reported } = pageWriter(t, { bufferBytes: 40 * 1024 });
  for (let n = 1; n <= 10; n++) {
    writer.write(sized(n, 8 * 1024));
  }
  await settle();
  assert.deepEqual(sent(), [[1, 2]]);
  fire("pagehide");
  assert.deepEqual(sent().map(String), ["1,2", "3,4", "5,6", "7,8"]);
  assert.ok(requests.every((request) => request.keepalive && !request.signal.aborted));
  assert.deepEqual(reported(), [["not_sent", 9, 10]]);
  await assert.rejects(writer.write({ n: 11 }), { outcome: "not_sent" });

  // The page returns. Answers come in any order, what was lost goes again, and what was reported does not.
  fire("pageshow");
  const flush = track(writer.flush());
  await requests[3].accept();
  await requests[1].lose();
  await requests[0].accept();
  await requests[2].accept();
  await tick(100);
  assert.deepEqual([requests[4].key, flush.state], [requests[1].key, "pending"]);
  await requests[4].accept();
  assert.deepEqual([requests.length, flush.state], [5, "resolved"]);
});

test("pagehide ends a backoff, and keeps the batch's key", async (t) => {
  const { requests, fire, send, sent, tick } = pageWriter(t);
  await send(1);
  await requests[0].refuse(429, {}, { "Retry-After": "30" });
  await send(2);
  fire("pagehide");
  assert.equal(requests[1].key, requests[0].key);
  await tick(30_000);
  assert.deepEqual(sent(), [[1], [1], [2]]);
});

test("writes from a later pagehide listener go at once, but wait their turn after pageshow", async (t) => {
  const { writer, fire, send, sent } = pageWriter(t);
  await send(1);
  fire("pagehide");
  writer.write({ n: 2 });
  writer.write({ n: 3 });
  await null;
  assert.deepEqual(sent(), [[1], [2, 3]]);
  fire("pageshow");
  await send(4);
  assert.equal(sent().length, 2);
});

test("a write too large for keepalive is sent without, and is unknown at pagehide", async (t) => {
  const { writer, requests, fire, reported } = pageWriter(t);
  writer.write(sized(1, 70_000));
  await settle();
  assert.equal(requests[0].keepalive, false);
  fire("pagehide");
  assert.deepEqual(reported(), [["unknown", 1]]);
});

test("a page's writers share the keepalive budget", async (t) => {
  const { client, writer, requests, fire, reported } = pageWriter(t);
  const other = client.writer("u");
  other.write(sized(1, 40_000));
  await settle();
  writer.write(sized(2, 40_000));
  await settle();
  assert.deepEqual([requests[0].keepalive, requests[1].keepalive], [true, false]);
  await requests[0].accept();
  await other.close();
  fire("pagehide");
  assert.deepEqual([requests[2].keepalive, requests[2].key, reported()], [true, requests[1].key, []]);
});

test("an onError that writes again at pagehide does not loop", async (t) => {
  let calls = 0;
  const onError = (error) => ++calls < 10 && writer.write(JSON.parse(error.writes[0]));
  const { writer, fire } = pageWriter(t, { onError });
  writer.write(sized(1, 70_000));
  fire("pagehide");
  await settle();
  assert.equal(calls, 1);
});

test("the listeners stay while a close is sending, and then go", async (t) => {
  const { writer, requests, send, listeners } = pageWriter(t);
  await send(1);
  const closed = writer.close();
  assert.equal(listeners().length, 3);
  await requests[0].accept();
  await closed;
  assert.deepEqual(listeners(), []);
});
