// Calls to the server, which a proxy may serve under a prefix.

import { parseExactly } from "./json.js";

export const noAnswer = "the server does not answer";

const root = new URL("..", import.meta.url);

/** The server's address, with a proxy's prefix, and without any user or password that the page's has. */
export const serverURL = root.origin + root.pathname.slice(0, -1);

/** Servers under different prefixes of one proxy share the browser's storage, and must not get each other's tokens. */
const tokenKey = `token for ${serverURL}`;

/** The token lasts as long as the tab, and is never sent unasked as a cookie would be. */
export const token = {
  get: () => sessionStorage.getItem(tokenKey),
  set: (/** @type {string} */ secret) => sessionStorage.setItem(tokenKey, secret),
  forget: () => sessionStorage.removeItem(tokenKey),
};

/** A Problem is an error that the server answered with. */
export class Problem extends Error {
  /** @param {{code: string, detail: string}} body */
  constructor(body) {
    super(body.detail);
    this.code = body.code;
    /** @type {any} */
    this.facts = body;
  }
}

/**
 * @param {unknown} error
 * @param {...string} codes
 * @returns {error is Problem}
 */
export function isProblem(error, ...codes) {
  return error instanceof Problem && codes.includes(error.code);
}

/**
 * Sends a request with the token. It throws unless the answer is a success, and throws the signal's reason if it is aborted.
 * @param {string} path
 * @param {RequestInit} [options]
 */
export async function request(path, options) {
  const secret = token.get();
  const headers = secret ? { Authorization: `Bearer ${secret}` } : undefined;
  const response = await fetch(`${serverURL}/${path}`, { ...options, headers, cache: "no-store" }).catch((cause) => {
    options?.signal?.throwIfAborted();
    throw new Error(noAnswer, { cause });
  });
  if (response.ok) return response;
  if (response.headers.get("Content-Type") === "application/problem+json") throw new Problem(await response.json());
  throw new Error(`the server answered with status ${response.status}`);
}

/** How long a poll may take. It is long, so that a slow server still gives figures. */
const pollTimeoutMs = 30_000;

/**
 * Gets one of the answers that the page polls for.
 * @param {string} path
 */
export async function getFigures(path) {
  const signal = AbortSignal.timeout(pollTimeoutMs);
  try {
    return await (await request(path, { signal })).json();
  } catch (cause) {
    throw signal.aborted ? new Error(noAnswer, { cause }) : cause;
  }
}

/**
 * Calls one of a table's routes, and returns the answer with its numbers exact. Those about a queue take a stream's name too.
 * @param {string} method
 * @param {string} table
 * @param {string} route
 * @param {{body?: string, signal?: AbortSignal}} [options]
 */
export async function call(method, table, route, options) {
  const response = await request(`v1/tables/${table}${route}`, { ...options, method });
  return response.status === 204 ? null : parseExactly(await response.text());
}

/**
 * Returns a stream's definition.
 * @param {string} stream
 */
export async function streamDefinition(stream) {
  return parseExactly(await (await request(`v1/streams/${stream}`)).text());
}
