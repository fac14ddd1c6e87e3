import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:net";
import { test } from "node:test";
import { inspect } from "node:util";
import { Client, ProblemError } from "../dist/index.js";
import { serve } from "./fakes.js";

/** Returns a client of a server that gives some answers in turn, and the requests that it gets. */
async function scripted(t, ...answers) {
  const requests = [];
  const url = await serve(t, (request, response) => {
    requests.push(`${request.method} ${request.url} ${request.body}`.trim());
    response.end(answers.shift());
  });
  return [new Client(`${url}/behind/`), requests];
}

test("each call asks for its route, with names and keys escaped", async (t) => {
  const page = '{"rows":[],"next":null}';
  const [client, requests] = await scripted(t, '{"name":"t"}', '{"name":"s"}', '{"records":0}', '{"depth":null}', page, page);
  await client.declare("t", { max_depth: 2n ** 60n }, { force: true });
  await client.declareStream("s", {});
  await client.update("a/b?", { to: "-30m", partitions: [0, 2], maxRecords: 5, dryRun: true });
  await client.depth("t");
  await client.rows("t", { key: "a&b +", columns: ["n", 'x,"y'], limit: 5 });
  assert.equal(await client.row("t", ["", 2n ** 63n, new Date(0)], { pending: true }), undefined);
  assert.deepEqual(requests, [
    'PUT /behind/v1/tables/t?force=true {"max_depth":1152921504606846976}',
    "PUT /behind/v1/streams/s {}",
    "POST /behind/v1/tables/a%2Fb%3F/update?to=-30m&partition=0&partition=2&max_records=5&dry_run=true",
    "GET /behind/v1/tables/t/depth",
    "GET /behind/v1/tables/t/rows?key=a%26b%20%2B&columns=n%2C%22x%2C%22%22y%22&limit=5",
    "GET /behind/v1/tables/t/rows?key=&key=9223372036854775808&key=1970-01-01T00%3A00%3A00.000Z&pending=true",
  ]);
});

test("allRows follows the cursor, with the same key", async (t) => {
  const pages = ['{"rows":[{"n":1}],"next":"c"}', '{"rows":[{"n":9223372036854775807}],"next":null}'];
  const [client, requests] = await scripted(t, ...pages);
  const rows = [];
  for await (const row of client.allRows("t", { key: ["a"] })) {
    rows.push(row);
  }
  assert.deepEqual(rows, [{ n: 1 }, { n: 9223372036854775807n }]);
  assert.equal(requests[1], "GET /behind/v1/tables/t/rows?key=a&limit=1000&cursor=c");
});

test("a name or a key that would ask for something else is refused", async (t) => {
  const [client] = await scripted(t, '{"rows":[{},{}],"next":null}');
  await assert.rejects(client.row("t", "a"), /several rows/);
  for (const key of [undefined, null, [], ["a", undefined], [{}]]) {
    await assert.rejects(client.row("t", key), TypeError);
  }
  for (const name of ["", "..", undefined]) {
    await assert.rejects(client.depth(name), TypeError);
  }
});

test("a refusal is a ProblemError, and nothing shows the token", async (t) => {
  const url = await serve(t, (_, response) => response.writeHead(404).end('{"code":"not_found","detail":"no t"}'));
  const client = new Client(url, { token: "s3cret" });
  const error = await client.depth("t").catch((error) => error);
  assert.ok(error instanceof ProblemError);
  assert.deepEqual([error.status, error.code, error.detail], [404, "not_found", "no t"]);
  assert.doesNotMatch(inspect([client, client.writer("t"), error], { depth: null, showHidden: true }), /s3cret/);
  for (const [given, token] of [[url, "s3cret\nx"], ["http://u:s3cret@127.0.0.1"], [`${url}?token=s3cret`], ["s3cret:80"]]) {
    assert.throws(
      () => new Client(given, { token }),
      (error) => error instanceof TypeError && !inspect(error).includes("s3cret"),
    );
  }
});

test("a redirect is not followed", async (t) => {
  const url = await serve(t, (_, response) => response.writeHead(302, { Location: "/" }).end());
  await assert.rejects(new Client(url).update("t"), { status: 302, message: /redirect/ });
  await assert.rejects(new Client(url).writer("t").writeAndWait({}), { outcome: "not_sent", message: /redirect/ });
});

test("a NoAnswerError tells whether the request can have arrived", async (t) => {
  const cut = await serve(t, (_, response) => response.destroy());
  await assert.rejects(new Client(cut).depth("t"), { name: "NoAnswerError", unsent: false });
  const portal = await serve(t, (_, response) => response.end("<html>"));
  await assert.rejects(new Client(portal).depth("t"), { name: "NoAnswerError", unsent: false });

  const closed = createServer().listen(0, "127.0.0.1");
  await once(closed, "listening");
  const client = new Client(`http://127.0.0.1:${closed.address().port}`);
  await once(closed.close(), "close");
  await assert.rejects(client.depth("t"), { name: "NoAnswerError", unsent: true, permanent: false });
});

test("a call ends with its signal's reason", async (t) => {
  const controller = new AbortController();
  const url = await serve(t, () => controller.abort(new Error("enough")));
  await assert.rejects(new Client(url).update("t", { signal: controller.signal }), { name: "Error", message: "enough" });
});
