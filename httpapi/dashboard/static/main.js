// Keeps the figures fresh, and shows the view that the address asks for.

import { isProblem, token } from "./api.js";
import { fill, h, setText } from "./dom.js";
import { reason } from "./format.js";
import { supported } from "./json.js";
import { Live } from "./live.js";
import { overview, welcome } from "./overview.js";
import { signIn } from "./signin.js";
import { tablePage } from "./table.js";

/** @import { View } from "./types.js" */

const [main, connection, signOut] = ["view", "connection", "sign-out"].map(
  (id) => /** @type {HTMLElement} */ (document.getElementById(id)),
);

const live = new Live();
let signedOut = false;
let lastPoll = Promise.resolve();

/** @type {{key: string, tab?: string, view?: View & {open?: (tab: string) => void}}} */
let shown = { key: "" };

/**
 * Shows a view, and makes it only if it is not there already.
 * @param {string} key
 * @param {() => View} make
 */
function show(key, make, tab = "") {
  if (key !== shown.key) {
    const view = make();
    shown = { key, view };
    document.querySelector("dialog")?.close();
    fill(main, view.element);
    document.title = `${main.querySelector("h1")?.textContent} · mergeq`;
    /** @type {HTMLElement | null} */ (main.querySelector("h1[tabindex], input"))?.focus();
  }
  if (tab !== shown.tab) shown.view?.open?.(tab);
  shown.tab = tab;
  shown.view?.refresh?.();
}

/** Shows the view that the address asks for, which is #/ or #/tables/NAME/TAB. */
function render() {
  if (signedOut) return;
  const [, , name, tab] = location.hash.split("/");
  const table = live.tables.get(name);
  if (table) {
    show(`table ${name}`, () => tablePage(live, table, poll), tab);
  } else if (name) {
    show(`missing ${name}`, () =>
      notice("No such table", `${name} is not declared, or this token is not for it. `, h("a", { href: "#/" }, "All tables")),
    );
  } else if (live.tables.size > 0) {
    show("overview", () => overview(live));
  } else {
    show("welcome", () => welcome(token.get() != null));
  }
}

/**
 * @param {string} title
 * @param {...(Node | string)} text
 * @returns {View}
 */
function notice(title, ...text) {
  return { element: h("section", { className: "card notice" }, h("h1", { tabIndex: -1 }, title), h("p", {}, ...text)) };
}

/** Gets new figures. Polls take turns, so that an older answer never lands on a newer one. */
function poll() {
  lastPoll = lastPoll
    .then(() => live.poll())
    .then(succeed)
    .catch(fail);
  return lastPoll;
}

function succeed() {
  signedOut = false;
  setConnection("live", "Live");
  render();
}

/** @param {unknown} error */
function fail(error) {
  const sentToken = token.get() != null;
  // Without a token, "forbidden" comes from a server that has none, and signing in would not help.
  const tokenRefusals = sentToken ? ["unauthorized", "forbidden"] : ["unauthorized"];
  if (!isProblem(error, ...tokenRefusals)) {
    setConnection("stale", `Not live. ${reason(error)}`);
    return;
  }
  token.forget();
  signedOut = true;
  setConnection("", "");
  const refusal = error.code === "forbidden" ? reason(error) : "The server does not know that token.";
  shown = { key: "" };
  show("sign in", () => signIn(sentToken ? refusal : "", poll));
}

/**
 * @param {string} state
 * @param {string} text
 */
function setConnection(state, text) {
  document.body.dataset.connection = state;
  setText(connection, text);
  signOut.hidden = token.get() == null;
}

/** Polls every second, or less often if the server is slow, and not while no one is watching. */
async function keepPolling() {
  const started = performance.now();
  if (!document.hidden && !signedOut) await poll();
  const took = performance.now() - started;
  setTimeout(keepPolling, Math.min(Math.max(1000 - took, 4 * took), 5000));
}

signOut.addEventListener("click", () => {
  token.forget();
  location.reload();
});
addEventListener("hashchange", render);
if (supported) {
  keepPolling();
} else {
  show("unsupported", () =>
    notice("This browser is too old", "It lacks JSON.rawJSON, without which 64-bit integers would be shown and retried wrongly."),
  );
}
