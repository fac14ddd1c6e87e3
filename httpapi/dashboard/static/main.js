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
let looking = Promise.resolve();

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

function render() {
  if (signedOut) return;
  const [, , name, tab] = location.hash.split("/");
  const table = live.tables.get(name);
  if (table) show(`table ${name}`, () => tablePage(live, table, look), tab);
  else if (name)
    show(`missing ${name}`, () =>
      notice("No such table", `${name} is not declared, or this token is not for it. `, h("a", { href: "#/" }, "All tables")),
    );
  else if (live.tables.size > 0) show("overview", () => overview(live));
  else show("welcome", () => welcome(token.get() != null));
}

/**
 * @param {string} title
 * @param {...(Node | string)} text
 * @returns {View}
 */
function notice(title, ...text) {
  return { element: h("section", { className: "card notice" }, h("h1", { tabIndex: -1 }, title), h("p", {}, ...text)) };
}

/** Gets new figures. Looks take turns, so that an older answer never lands on a newer one. */
function look() {
  looking = looking
    .then(() => live.look())
    .then(succeed)
    .catch(fail);
  return looking;
}

function succeed() {
  signedOut = false;
  setConnection("live", "Live");
  render();
}

/** @param {unknown} error */
function fail(error) {
  const tried = token.get() != null;
  if (!isProblem(error, "unauthorized") && !(tried && isProblem(error, "forbidden"))) {
    setConnection("stale", `Not live. ${reason(error)}`);
    return;
  }
  token.forget();
  signedOut = true;
  setConnection("", "");
  const refusal = error.code === "forbidden" ? reason(error) : "The server does not know that token.";
  shown = { key: "" };
  show("sign in", () => signIn(tried ? refusal : "", look));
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

/** Looks every second, or less often if the server is slow, and not while no one is watching. */
async function poll() {
  const started = performance.now();
  if (!document.hidden && !signedOut) await look();
  const took = performance.now() - started;
  setTimeout(poll, Math.min(Math.max(1000 - took, 4 * took), 5000));
}

signOut.addEventListener("click", () => {
  token.forget();
  location.reload();
});
addEventListener("hashchange", render);
if (supported) poll();
else
  show("unsupported", () =>
    notice("This browser is too old", "It lacks JSON.rawJSON, without which 64-bit integers would be shown and retried wrongly."),
  );
