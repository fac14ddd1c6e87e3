// The bar that is always in view: whether the figures are live, and what the token may do.

import { token } from "./api.js";
import { setText } from "./dom.js";
import { duration } from "./format.js";

/** @import { rights } from "./rights.js" */

const [connection, age, access, signOut] = ["connection", "age", "access", "sign-out"].map(
  (id) => /** @type {HTMLElement} */ (document.getElementById(id)),
);

signOut.addEventListener("click", () => {
  token.forget();
  location.reload();
});

/**
 * The age is apart from the rest, so that a screen reader does not announce every second.
 * @param {"" | "live" | "slow" | "stale"} state
 * @param {number | null} [seconds] The age of the figures, if it is to be shown.
 * @param {string} [why] Why they are stale.
 */
export function showConnection(state, seconds = null, why = "") {
  document.body.dataset.connection = state;
  setText(connection, { "": "", live: "Live", slow: "Slow to answer.", stale: `Not live. ${why}.` }[state]);
  setText(age, seconds == null ? "" : ` The figures are ${duration(seconds)} old.`);
}

/** @param {typeof rights | null} known The token's rights, once the server has told them. */
export function showAccess(known) {
  signOut.hidden = token.get() == null;
  const tables = known?.tables?.join(", ") ?? "all tables";
  setText(access, known && token.get() ? `Token: ${known.scopes.join(", ")} · ${tables}` : "");
  access.title = access.textContent ?? "";
}
