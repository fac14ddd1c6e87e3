// The API's reference: the server's OpenAPI document as a page, with contents and a filter.

import { serverURL } from "./api.js";
import { code, fill, h, setText } from "./dom.js";
import { markdown } from "./markdown.js";
import { operations } from "./openapi.js";
import { methodLabel, routeCard } from "./reference-route.js";
import { schemaCard } from "./reference-schema.js";

/** @import { Child } from "./dom.js" */
/** @import { Part } from "./openapi.js" */

/** @typedef {{card: HTMLElement, link: HTMLElement, text: string}} Entry A route or a schema. The filter searches its text. */
/** @typedef {{section: HTMLElement, links: HTMLElement, entries: Entry[]}} Group */

/** @param {Part} spec */
function introduction({ info, components }) {
  const example = components.responses.Problem.content["application/problem+json"].example;
  return h(
    "section",
    {},
    h("h1", {}, "API reference"),
    ...markdown(info.summary),
    ...markdown(info.description),
    h("h2", { id: "authentication" }, "Authentication"),
    ...markdown(components.securitySchemes.token.description),
    h("h2", { id: "errors" }, "Errors"),
    ...markdown(components.responses.Problem.description),
    code(JSON.stringify(example, null, 2)),
  );
}

/**
 * @param {HTMLElement} card
 * @param {...Child} label
 * @returns {Entry}
 */
function entry(card, ...label) {
  return { card, link: h("a", { href: `#${card.id}` }, ...label), text: `${card.id} ${card.textContent}`.toLowerCase() };
}

/**
 * @param {Part} tag
 * @param {Entry[]} entries
 * @returns {Group}
 */
function group({ name, description }, entries) {
  const id = `tag-${name}`;
  const cards = entries.map(({ card }) => card);
  const section = h("section", { id }, h("h2", {}, name), ...markdown(description), ...cards);
  const links = h("details", {}, h("summary", {}, name), ...entries.map(({ link }) => link));
  return { section, links, entries };
}

/** @param {Part} spec */
function groupsOf(spec) {
  // The document is sorted by name. Short paths go first, since they are the main routes.
  const all = operations(spec).sort((a, b) => a.path.split("/").length - b.path.split("/").length);
  const routes = spec.tags.map((/** @type {Part} */ tag) => {
    const tagged = all.filter(({ tags }) => tags.includes(tag.name));
    return group(
      tag,
      tagged.map((route) => entry(routeCard(spec, route), methodLabel(route.method), route.summary)),
    );
  });
  const schemas = Object.keys(spec.components.schemas).map((name) => entry(schemaCard(spec, name), name));
  return [...routes, group({ name: "schemas" }, schemas)];
}

/**
 * Shows only the entries that have every one of some words, and returns how many there are.
 * @param {Group[]} groups
 * @param {string[]} words
 */
function narrow(groups, words) {
  let count = 0;
  for (const { section, links, entries } of groups) {
    const matches = entries.filter(({ text }) => words.every((word) => text.includes(word)));
    for (const one of entries) {
      for (const element of [one.card, one.link]) element.hidden = !matches.includes(one);
    }
    for (const element of [section, links]) element.hidden = matches.length === 0;
    links.toggleAttribute("open", words.length > 0);
    count += matches.length;
  }
  return count;
}

const target = () => document.getElementById(location.hash.slice(1));

/** @param {Part} spec */
function page(spec) {
  const intro = introduction(spec);
  const groups = groupsOf(spec);
  const input = h("input", { type: "search", placeholder: "Filter routes and schemas", ariaLabel: "Filter", oninput: filter });
  const status = h("p", { role: "status", className: "remark" });

  function filter() {
    const words = input.value.toLowerCase().match(/\S+/g) ?? [];
    const count = narrow(groups, words);
    intro.hidden = words.length > 0;
    setText(status, words.length > 0 ? `${count || "None"} found` : "");
    scrollTo(0, 0);
  }

  // Without an anchor in the address, a link to any anchor is a change.
  input.addEventListener("input", () => history.replaceState(null, "", location.pathname));
  // A link may lead to something that the filter hides.
  addEventListener("hashchange", () => {
    if (!target()?.closest("[hidden]")) return;
    input.value = "";
    filter();
    target()?.scrollIntoView();
  });

  const topics = [h("a", { href: "#authentication" }, "Authentication"), h("a", { href: "#errors" }, "Errors")];
  return [
    h("nav", { id: "contents", ariaLabel: "Contents" }, input, status, ...topics, ...groups.map(({ links }) => links)),
    h("div", {}, intro, ...groups.map(({ section }) => section)),
  ];
}

async function fetchSpec() {
  const response = await fetch(`${serverURL}/openapi.json`);
  if (!response.ok) throw new Error(`the server answered ${response.status}`);
  return response.json();
}

const main = /** @type {HTMLElement} */ (document.querySelector("main"));
try {
  fill(main, ...page(await fetchSpec()));
  // The browser looked for the address's anchor before it was there.
  target()?.scrollIntoView();
} catch (error) {
  fill(main, h("p", { className: "error", role: "alert" }, `The reference could not be loaded. ${error}`));
}
