// Signs in, keeps the figures fresh, and shows the view that the address asks for.

import { place } from "./address.js";
import { getFigures, isProblem, token } from "./api.js";
import { tableLink } from "./controls.js";
import { fill, h } from "./dom.js";
import { reason } from "./format.js";
import { showAccess } from "./header.js";
import { supported } from "./json.js";
import { Live } from "./live.js";
import { overview } from "./overview.js";
import { Poller } from "./poller.js";
import { loadRights, may, reaches, rights, rightsAreOld } from "./rights.js";
import { keepScroll } from "./scroll.js";
import { signIn } from "./signin.js";
import { tablePage } from "./table.js";
import { writeOnlyPage } from "./writeonly.js";

/** @import { Problem } from "./api.js" */
/** @import { View } from "./types.js" */

const main = /** @type {HTMLElement} */ (document.getElementById("view"));
const poller = new Poller(ask, () => live.interrupt());
let live = new Live();

/** Whether the server has answered for this token. Until then, there is nothing to show for an address. */
let connected = false;

/** @type {{key: string, page?: View}} */
let shown = { key: "" };

/**
 * Shows a page. It is made only if it is not there already, or if the token's rights have changed.
 * @param {string} name
 * @param {() => View} make
 * @param {boolean} [moved] Whether the address has changed.
 */
function show(name, make, moved = false) {
  const key = `${name} ${JSON.stringify(rights)}`;
  const isNew = key !== shown.key;
  const page = isNew || !shown.page ? make() : shown.page;
  shown = { key, page };
  if (isNew) {
    for (const dialog of document.querySelectorAll("dialog")) dialog.close();
    fill(main, page.element);
    scrollTo(0, 0);
  }
  if (isNew || moved) page.open?.(place().tab);
  page.refresh?.();
  document.title = `${main.querySelector("h1")?.textContent} · mergeq`;
  if (isNew) /** @type {HTMLElement | null} */ (main.querySelector("h1[tabindex], input"))?.focus({ preventScroll: true });
}

/** Shows the page that the address asks for. */
function render(moved = false) {
  if (!connected) return;
  const name = place().table;
  const table = live.tables.get(name);
  const stream = [...live.tables.values()].find(({ status }) => status.tables?.includes(name))?.status.table;
  if (!mayWatch()) {
    show("write only", writeOnlyPage);
  } else if (table) {
    show(`table ${name}`, () => tablePage(live, table, () => poller.poll()), moved);
  } else if (stream) {
    show(`fed ${name} ${stream}`, () => notice("Fed by a stream", `${name} is shown with its stream, `, tableLink(stream), "."));
  } else if (name) {
    show(`missing ${name}`, () => missing(name));
  } else {
    show("overview", () => overview(live), moved);
  }
}

const mayWatch = () => may("monitor", "read", "update");

/**
 * Says why a name has no page.
 * @param {string} name
 */
function missing(name) {
  const back = h("a", { href: "#/" }, "All tables");
  if (reaches(name)) return notice("No such table", `${name} is not declared. `, back);
  return notice("Not for this token", `This token is only for ${rights.tables?.join(", ")}, and not for ${name}. `, back);
}

/**
 * @param {string} title
 * @param {...(Node | string)} text
 * @returns {View}
 */
function notice(title, ...text) {
  return { element: h("section", { className: "card notice" }, h("h1", { tabIndex: -1 }, title), h("p", {}, ...text)) };
}

/** Gets the figures that the token's rights allow, and shows them. */
async function ask() {
  try {
    if (!connected || rightsAreOld()) await loadRights();
    // Every request with a token counts against its rate, which a writer needs for its writes.
    await (mayWatch() ? live.poll() : getFigures("healthz"));
  } catch (error) {
    // Without a token, "forbidden" comes from a server that has none, and signing in would not help.
    const refusals = token.get() ? ["unauthorized", "forbidden"] : ["unauthorized"];
    if (!isProblem(error, ...refusals)) throw error;
    askForToken(error);
    return;
  }
  connected = true;
  showAccess(rights);
  render();
}

/** @param {Problem} refusal */
function askForToken(refusal) {
  const why = refusal.code === "forbidden" ? reason(refusal) : "The server does not know that token.";
  const message = token.get() ? why : "";
  poller.stop();
  token.forget();
  connected = false;
  live = new Live();
  showAccess(null);
  show("sign in", () => signIn(message, connect));
}

/** Starts polling, and goes on through any outage until the server accepts or refuses the token. */
function connect() {
  showAccess(null);
  show("connecting", () => notice("Connecting…", "This page goes on by itself once the server answers."));
  poller.start();
}

keepScroll(main);
addEventListener("hashchange", () => render(true));
if (supported) {
  connect();
} else {
  show("unsupported", () =>
    notice("This browser is too old", "It lacks JSON.rawJSON, without which 64-bit integers would be shown and retried wrongly."),
  );
}
