// The tabs of a table's page. Only those that the token may use are offered.

import { definition } from "./definition.js";
import { fill, h, setText } from "./dom.js";
import { count } from "./format.js";
import { history } from "./history.js";
import { partitions } from "./partitions.js";
import { records } from "./records.js";
import { rejects } from "./rejects.js";
import { requests } from "./requests.js";
import { may } from "./rights.js";
import { rows } from "./rows.js";

/** @import { Page, Tab } from "./table.js" */

/** @param {Page} page */
const declared = (page) => !page.status().withdrawn;

/** @type {Record<string, {make: (page: Page) => Tab, offered: (page: Page) => boolean}>} */
const kinds = {
  partitions: { make: partitions, offered: () => true },
  history: { make: history, offered: (page) => page.allows("read") },
  records: { make: records, offered: (page) => page.allows("read") },
  rows: { make: rows, offered: (page) => declared(page) && may("read") && page.tables().length > 0 },
  rejects: { make: rejects, offered: (page) => page.allows("read") },
  definition: { make: definition, offered: (page) => declared(page) && may("read", "write", "update") },
  write: { make: requests, offered: (page) => declared(page) && page.allows("read", "write", "update") },
};

/** @param {Page} page */
export function tabs(page) {
  const badge = h("span", { className: "badge" });
  const links = new Map(
    Object.keys(kinds).map((id) => [id, h("a", { href: `#/tables/${page.name}/${id}` }, id, id === "rejects" && badge)]),
  );
  const bar = h("nav", { className: "tabs", ariaLabel: "Parts of the table" }, ...links.values());
  const panel = h("div");
  /** @type {Tab | undefined} */
  let tab;
  /** What a tab is made for. It changes when a stream gains or loses a table, and on a withdrawal. */
  const subject = () => JSON.stringify([page.tables(), declared(page)]);
  let opened = { wanted: "", subject: "" };

  /** @param {string} wanted */
  function open(wanted) {
    opened = { wanted, subject: subject() };
    const current = links.has(wanted) && kinds[wanted].offered(page) ? wanted : "partitions";
    for (const [id, link] of links) link.ariaCurrent = id === current ? "page" : null;
    tab = kinds[current].make(page);
    fill(panel, tab.element);
  }

  function refresh() {
    // The reader's choices are in the address, so they survive.
    if (opened.subject !== subject()) open(opened.wanted);
    for (const [id, link] of links) link.hidden = !kinds[id].offered(page);
    const rejected = page.status().rejects;
    setText(badge, rejected ? count(rejected) : "");
    tab?.refresh?.();
  }
  return { element: h("section", { className: "card" }, bar, panel), open, refresh, reload: () => tab?.reload?.() };
}
