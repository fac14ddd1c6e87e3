// The tab of a table's definition. For a stream, it also shows those of the tables that it feeds.

import { call, streamDefinition } from "./api.js";
import { code, h } from "./dom.js";
import { display } from "./json.js";
import { loader } from "./loader.js";
import { reaches } from "./rights.js";

/** @import { Page, Tab } from "./table.js" */

/**
 * @param {Page} page
 * @returns {Tab}
 */
export function definition(page) {
  return loader(async () => {
    const asked = page.tables().map((name) => call("GET", name, ""));
    if (page.status().stream && reaches(page.name)) asked.unshift(streamDefinition(page.name));
    const definitions = await Promise.all(asked);
    return h("div", {}, ...definitions.map((value) => code(display(value, 2))));
  });
}
