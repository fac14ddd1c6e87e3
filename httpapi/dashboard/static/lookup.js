// The form that finds rows by their key, or by its first parts.
// If no row has the text that was typed last, the rows from there on are shown, so its first letters are enough.

import { place, remember } from "./address.js";
import { field, fill, form, h, setText } from "./dom.js";

/** @import { Definition } from "./types.js" */

/**
 * The form stays hidden until it is told of the key's columns.
 * @param {() => void} changed
 */
export function lookupForm(changed) {
  const { choices } = place();
  /** @type {string[]} The names of the key's columns. */
  let key = [];
  /** @type {Set<string>} */
  let textColumns = new Set();
  /** Whether the rows on show follow what was asked for, rather than match it. */
  let showsNear = false;
  /** @type {HTMLInputElement[]} */
  let inputs = [];
  /** What was last submitted, which may not be what is being typed. */
  let asked = { parts: choices.getAll("key"), pending: choices.has("pending") };

  const fields = h("div", { className: "fields" });
  const pending = h("input", { type: "checkbox", checked: asked.pending, onchange: () => element.requestSubmit() });
  const caution = h("p", { className: "warning", role: "status" });
  const element = form(submit, fields, h("button", {}, "Find"), h("label", {}, pending, "with queued writes"));
  element.hidden = true;

  const isWhole = () => key.length > 0 && asked.parts.length === key.length;
  const endsInText = () => textColumns.has(key[asked.parts.length - 1]);

  /** @param {Definition} definition */
  function setKey(definition) {
    if (inputs.length > 0 || definition.key.length === 0) return;
    key = definition.key;
    textColumns = new Set(definition.columns.filter(({ type }) => type === "text").map(({ name }) => name));
    inputs = key.map((_, i) => h("input", { type: "search", value: asked.parts[i] ?? "", oninput: edited }));
    fill(fields, ...key.map((name, i) => field(name, inputs[i])));
    element.hidden = false;
    explain();
  }

  /** Returns the parts of the key up to the last that is filled in. */
  function typed() {
    const values = inputs.map(({ value }) => value);
    return values.slice(0, values.findLastIndex(Boolean) + 1);
  }

  /** Rows are found by the start of their key, so no part may be left out. Emptying the form shows all rows again. */
  function edited() {
    const parts = typed();
    for (const [i, input] of inputs.entries()) input.required = i < parts.length - 1;
    if (parts.length === 0 && asked.parts.length > 0) submit();
  }

  function submit() {
    asked = { parts: typed(), pending: pending.checked };
    remember({ key: asked.parts, pending: asked.pending ? "true" : "" });
    showNear(false);
    changed();
  }

  /** @param {boolean} near */
  function showNear(near) {
    showsNear = near;
    explain();
  }

  function explain() {
    const last = asked.parts.length - 1;
    const missing = showsNear ? "a whole key" : key.slice(asked.parts.length).join(" and ");
    const cautions = [
      showsNear && `No ${key[last]} is exactly "${asked.parts[last]}", so these are the rows from there on.`,
      asked.pending &&
        missing &&
        `These are the stored values. Queued writes can be added to only one row at a time, so fill in ${missing}.`,
    ];
    setText(caution, cautions.filter(Boolean).join(" "));
  }

  /**
   * Returns the parameters that pick the rows: by default, those that are on show.
   * @param {boolean} near Whether to pick the rows that follow the last part, rather than those that have it.
   */
  function query(near = showsNear) {
    const last = asked.parts.length - 1;
    const parameters = new URLSearchParams(asked.parts.map((part, i) => [near && i === last ? "after" : "key", part]));
    if (asked.pending && isWhole() && !near) parameters.set("pending", "true");
    return parameters;
  }

  /** Returns what to say if there is no row. */
  function noMatch() {
    if (asked.parts.length === 0) return "No rows yet. An update writes them.";
    const parts = asked.parts.map((part, i) => `${key[i]} is "${part}"`);
    return `There is no row whose ${parts.join(" and ")}.`;
  }
  return { element, caution, setKey, endsInText, query, showNear, noMatch };
}
