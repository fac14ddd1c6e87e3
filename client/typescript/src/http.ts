import { decode } from "./decode.js";
import { NoAnswerError, ProblemError } from "./errors.js";
import { hasNodeFetch } from "./host.js";
import type { Problem } from "./types.js";

/** Longer than the server lets a body take. */
const requestTimeoutMs = 2 * 60_000;

/** Node's codes for a certificate that is not trusted, has expired, or is for another host. */
const untrustedCertificate = /CERT|UNABLE_TO_VERIFY|INVALID_CA|INVALID_PURPOSE|HOSTNAME_MISMATCH/;

/** Node has no codes for these. A bad port is one that fetch never connects to, such as 6000. */
const permanentFailures = ["bad port", "unexpected redirect"];

export interface Request {
  method: "GET" | "POST" | "PUT";
  /** The path and the query, escaped. */
  path: string;
  body?: BodyInit;
  headers?: Record<string, string>;
  /** Tells mergeq's answer from that of, say, a captive portal. */
  accepts(answer: Record<string, unknown>): boolean;
  /** Set for a request that applies a backlog, which takes as long as that is large. */
  untimed?: boolean;
  keepalive?: boolean;
  signal?: AbortSignal | undefined;
}

/** Makes requests to one server. It keeps the token in a private field, which no log of an object shows. */
export class Server {
  readonly url: string;
  readonly #headers: Record<string, string> = {};

  constructor(url: string | URL, token: string | undefined) {
    this.url = checkURL(url);
    if (!token) {
      return;
    }
    // fetch would refuse such a header with an error that quotes it.
    if (/[^ -~]/.test(token.trim())) {
      throw new TypeError("the token has a character that cannot be sent in a header");
    }
    this.#headers.Authorization = `Bearer ${token.trim()}`;
  }

  /** Returns the answer's document. It fails with a ProblemError, a NoAnswerError, or the reason of the request's signal. */
  async call<T>(request: Request): Promise<T> {
    const [response, text] = await this.#exchange(request);
    const answer = decodeObject(text);
    if (!response.ok) {
      throw this.#refusal(response, answer);
    }
    if (!request.accepts(answer)) {
      throw new NoAnswerError(`${this.url} does not answer as mergeq does`);
    }
    return answer as T;
  }

  /** Calls fetch before its first await, since a page that is closing may run nothing later. */
  async #exchange({ method, path, body, headers, untimed, keepalive, signal }: Request): Promise<[Response, string]> {
    signal?.throwIfAborted();
    const controller = new AbortController();
    const abort = () => controller.abort();
    const timeOut = () => controller.abort(new Error(`timed out after ${requestTimeoutMs / 1000} s`));
    const timer = untimed ? undefined : setTimeout(timeOut, requestTimeoutMs);
    signal?.addEventListener("abort", abort);
    try {
      const response = await fetch(this.url + path, {
        method,
        body,
        headers: { ...this.#headers, ...headers },
        keepalive,
        ...withoutRedirects(body),
        signal: controller.signal,
      });
      return [response, await response.text()];
    } catch (error) {
      signal?.throwIfAborted();
      throw this.#noAnswer(error as Error);
    } finally {
      clearTimeout(timer);
      signal?.removeEventListener("abort", abort);
    }
  }

  #refusal(response: Response, answer: Record<string, unknown>): ProblemError {
    const retryAfterMs = parseRetryAfter(response.headers.get("Retry-After"));
    if (typeof answer.detail === "string") {
      return new ProblemError(response.status, answer as Problem, retryAfterMs);
    }
    // A browser shows a redirect as status 0.
    const what = response.status < 400 ? "with a redirect, which is not followed: use the final URL" : response.status;
    return new ProblemError(response.status, { detail: `${this.url} answered ${what}` }, retryAfterMs);
  }

  #noAnswer(error: Error): NoAnswerError {
    const cause: SystemError = error.cause instanceof Error ? error.cause : error;
    const permanent = untrustedCertificate.test(String(cause.code)) || permanentFailures.includes(cause.message);
    const unsent = permanent || failedToConnect(cause);
    const message = `${unsent ? "cannot reach" : "no answer from"} ${this.url}: ${cause.message || cause.code}`;
    return new NoAnswerError(message, { cause, unsent, permanent });
  }
}

/**
 * Following a redirect would turn a POST into a GET. "manual" shows one for what it is, but Node then keeps a
 * copy of the body to send again, which slows a writer by a sixth.
 */
function withoutRedirects(body: BodyInit | undefined): RequestInit {
  return hasNodeFetch && body instanceof Uint8Array ? { redirect: "error", window: null } : { redirect: "manual" };
}

/** The cause that Node gives for a failed fetch. It has `errors` if the host has several addresses. */
interface SystemError extends Error {
  code?: unknown;
  syscall?: string;
  errors?: SystemError[];
}

function failedToConnect(error: SystemError): boolean {
  if (error.errors) {
    return error.errors.every(failedToConnect);
  }
  return error.syscall === "connect" || error.syscall === "getaddrinfo" || error.code === "UND_ERR_CONNECT_TIMEOUT";
}

/** Returns a server's URL without a final slash. Its error does not quote the URL, which may hold a secret. */
function checkURL(given: string | URL): string {
  const url = parseURL(given);
  if (!url || !/^https?:$/.test(url.protocol)) {
    throw new TypeError("the server's URL must be like http://127.0.0.1:8080");
  }
  if (url.username || url.password || url.search) {
    throw new TypeError("the server's URL must have no user, password or query: pass a token as an option");
  }
  return url.origin + url.pathname.replace(/\/+$/, "");
}

function parseURL(url: string | URL): URL | undefined {
  const isPath = String(url).startsWith("/");
  try {
    return new URL(url, isPath ? globalThis.location?.href : undefined);
  } catch {
    return undefined;
  }
}

/** Returns an empty object for text that is not a JSON object, such as a proxy's page. */
function decodeObject(text: string): Record<string, unknown> {
  try {
    return Object(decode(text));
  } catch {
    return {};
  }
}

/** Reads a number of seconds or a date. */
function parseRetryAfter(header: string | null): number {
  if (header === null) {
    return 0;
  }
  const ms = /^[\d.]+$/.test(header) ? Number(header) * 1000 : Date.parse(header) - Date.now();
  return Number.isNaN(ms) ? 0 : Math.max(ms, 0);
}

/** Returns the path of a table or a stream. The routes about a queue take a stream's name under "tables" too. */
export function pathOf(kind: "tables" | "streams", name: string): string {
  // A URL resolves "." and "..", however they are escaped.
  if (typeof name !== "string" || /^\.{0,2}$/.test(name)) {
    throw new TypeError(`${JSON.stringify(name)} is not the name of a table or a stream`);
  }
  return `/v1/${kind}/${encodeURIComponent(name)}`;
}
