// The page that asks for a token.

import { token } from "./api.js";
import { field, form, h } from "./dom.js";

/** @import { View } from "./types.js" */

/**
 * @param {string} refusal Why the last token did not do, or empty.
 * @param {() => void} done
 * @returns {View}
 */
export function signIn(refusal, done) {
  // A header can carry nothing else.
  const secret = h("input", { type: "password", required: true, autocomplete: "off", pattern: "[ -~]+" });

  function submit() {
    // A whole line of the tokens file may have been pasted.
    token.set(secret.value.trim().split(" ")[0]);
    done();
  }

  const content = form(
    submit,
    h("h1", {}, "Sign in"),
    h("p", {}, "This server needs a token, as made by ", h("code", {}, "mergeq token"), ". It is kept only in this tab."),
    field("Token", secret),
    h("p", { className: "error", role: "alert" }, refusal),
    h("button", { className: "primary" }, "Sign in"),
  );
  return { element: h("section", { className: "card notice narrow" }, content) };
}
