// What the token may do, so that the page offers only that. The server still decides each request.

import { getFigures } from "./api.js";

/** @typedef {"write" | "read" | "update" | "monitor" | "admin"} Scope */

/**
 * The answer of GET /v1/token. Its tables are null if the token is for all.
 * @type {{scopes: Scope[], tables: string[] | null}}
 */
export const rights = { scopes: ["admin"], tables: null };

/** Rights can change while the server runs, so they are asked for again after this long. */
const maxAgeMs = 60_000;
let loadedAt = 0;

export const rightsAreOld = () => Date.now() - loadedAt > maxAgeMs;

export async function loadRights() {
  const { scopes, tables } = await getFigures("v1/token");
  Object.assign(rights, { scopes, tables });
  loadedAt = Date.now();
}

/**
 * Reports whether the token has any of the scopes.
 * @param {...Scope} wanted
 */
export function may(...wanted) {
  return rights.scopes.some((scope) => scope === "admin" || wanted.includes(scope));
}

/**
 * Reports whether the token is for a table or a stream.
 * @param {string} name
 */
export function reaches(name) {
  return rights.tables?.includes(name) ?? true;
}
