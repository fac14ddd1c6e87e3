// What the tests share: a fetch that they answer by hand, a clock that they move, and a loopback server.

import { once } from "node:events";
import { createServer } from "node:http";
import { Client } from "../dist/index.js";

export const receipt = { accepted: 1, offsets: [] };

/** Lets every promise that can settle do so. */
export async function settle() {
  for (let turn = 0; turn < 3; turn++) {
    await new Promise(setImmediate);
  }
}

/** Returns an object that shows how a promise stands. */
export function track(promise) {
  const tracked = { state: "pending" };
  promise.then(
    () => Object.assign(tracked, { state: "resolved" }),
    (error) => Object.assign(tracked, { state: "rejected", error }),
  );
  return tracked;
}

/** Returns the `n` of each write's JSON text. */
export function numbers(writes) {
  return writes.map((write) => JSON.parse(write).n);
}

/** Returns a write that takes a number of bytes in a batch. */
export function sized(n, bytes) {
  return { n, pad: "x".repeat(bytes - JSON.stringify({ n, pad: "" }).length - 1) };
}

class FakeRequest {
  #response = withResolvers();

  constructor(url, init) {
    Object.assign(this, init, { url, body: Buffer.from(init.body).toString(), key: init.headers["Idempotency-Key"] });
    init.signal.addEventListener("abort", () => this.#response.reject(init.signal.reason));
  }

  get response() {
    return this.#response.promise;
  }

  get numbers() {
    return numbers(this.body.split("\n"));
  }

  answer(status, body, headers = {}) {
    const text = typeof body === "string" ? body : JSON.stringify(body);
    this.#response.resolve({ status, ok: status >= 200 && status < 300, headers: new Headers(headers), text: async () => text });
    return settle();
  }

  accept() {
    return this.answer(202, receipt);
  }

  refuse(status, problem = {}, headers = {}) {
    return this.answer(status, { code: "some_code", detail: "some detail", ...problem }, headers);
  }

  /** Fails as Node's fetch does. */
  lose(cause = { code: "UND_ERR_SOCKET" }) {
    this.#response.reject(new TypeError("fetch failed", { cause: Object.assign(new Error("lost"), cause) }));
    return settle();
  }

  refuseConnection() {
    return this.lose({ code: "ECONNREFUSED", syscall: "connect" });
  }
}

function withResolvers() {
  const resolvers = {};
  resolvers.promise = new Promise((resolve, reject) => Object.assign(resolvers, { resolve, reject }));
  return resolvers;
}

/** Returns a writer on a fake fetch and a fake clock, with all that it sends, reports and logs. */
export function fakeWriter(t, options = {}) {
  const requests = [];
  const errors = [];
  const logs = [];
  t.mock.timers.enable({ apis: ["setTimeout", "Date"] });
  t.mock.method(performance, "now", () => 0);
  t.mock.method(console, "warn", (line) => logs.push(line));
  t.mock.method(globalThis, "fetch", (url, init) => {
    requests.push(new FakeRequest(url, init));
    return requests.at(-1).response;
  });
  const client = new Client("http://127.0.0.1:8080", { token: "s3cret" });
  const writer = client.writer("t", { onError: (error) => errors.push(error), ...options });
  t.after(() => writer.close({ signal: AbortSignal.abort() }).catch(() => {}));
  return {
    client,
    writer,
    requests,
    errors,
    logs,
    /** The `n` of the writes in each request so far. */
    sent: () => requests.map((request) => request.numbers),
    /** The outcome and the writes of each error so far. */
    reported: () => errors.map((error) => [error.outcome, ...numbers(error.writes)]),
    tick(ms) {
      t.mock.timers.tick(ms);
      return settle();
    },
    /** Writes some numbers, and lets the linger pass. */
    send(...ns) {
      for (const n of ns) {
        writer.write({ n });
      }
      t.mock.timers.tick(50);
      return settle();
    },
  };
}

/** Starts a server whose handler gets each request with its body, and returns the URL. */
export async function serve(t, handle) {
  const server = createServer(async (request, response) => {
    const body = Buffer.concat(await request.toArray()).toString();
    handle(Object.assign(request, { body }), response);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${server.address().port}`;
}
