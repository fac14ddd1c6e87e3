// How the API's reference shows a schema: its type, its limits and its fields.

import { breakable, h } from "./dom.js";
import { markdown } from "./markdown.js";
import { fieldsOf, resolve } from "./openapi.js";

/** @import { Part } from "./openapi.js" */

/** The keywords that are shown under a description, with their labels. */
const keywords = {
  enum: "One of",
  default: "Default",
  minimum: "Minimum",
  maximum: "Maximum",
  minLength: "Minimum length",
  maxLength: "Maximum length",
  minItems: "Minimum items",
  maxItems: "Maximum items",
  pattern: "Pattern",
  examples: "Examples",
};

/**
 * @param {Part} spec
 * @param {string} name
 */
export function schemaCard(spec, name) {
  const schema = spec.components.schemas[name];
  const id = `schema-${name}`;
  const title = h("h3", {}, h("a", { href: `#${id}` }, name));
  const heading = h("div", { className: "heading" }, title, typeLabel(schema));
  return h("article", { id, className: "card" }, heading, ...explain(spec, schema), fieldList(spec, fieldsOf(spec, schema)));
}

/**
 * Shows fields, parameters or headers. It returns false if there are none.
 * @param {Part} spec
 * @param {Part[]} fields
 */
export function fieldList(spec, fields) {
  return fields.length > 0 && h("dl", {}, ...fields.map((field) => fieldRow(spec, field)));
}

/**
 * @param {Part} spec
 * @param {Part} field
 */
function fieldRow(spec, { name, schema, required, description, in: place }) {
  const marks = [place, required && "required", schema.readOnly && "read-only"].filter(Boolean).join(", ");
  const term = h("dt", {}, h("code", {}, ...breakable(name)), typeLabel(schema), h("span", { className: "marks" }, marks));
  return h("div", {}, term, h("dd", {}, ...explain(spec, description ? { ...schema, description } : schema)));
}

/**
 * Returns a schema's description and limits.
 * @param {Part} spec
 * @param {Part} schema
 */
export function explain(spec, schema) {
  const resolved = resolve(spec, schema);
  const shown = Object.entries(keywords).filter(([keyword]) => keyword in resolved);
  const limits = shown.map(([keyword, label]) => h("span", {}, `${label}: `, ...values(resolved[keyword])));
  return [...markdown(resolved.description), limits.length > 0 && h("p", { className: "limits" }, ...limits)];
}

/** @param {unknown} oneOrMany */
const values = (oneOrMany) => [oneOrMany].flat().flatMap((value) => [h("code", {}, String(value)), " "]);

/** @param {Part} schema */
export const typeLabel = (schema) => h("span", { className: "type" }, ...typeName(schema));

/**
 * Names a type, such as "array of Column or null", with a link to each schema in it.
 * @param {Part} schema
 * @returns {(Node | string)[]}
 */
function typeName(schema) {
  if (schema.$ref) {
    const name = schema.$ref.split("/").at(-1);
    return [h("a", { href: `#schema-${name}` }, name)];
  }
  if (schema.allOf) return ["object"];
  if (schema.oneOf) return either(schema.oneOf.map(typeName));
  if (Array.isArray(schema.type)) return either(schema.type.map((type) => typeName({ ...schema, type })));
  if (schema.type === "array") return ["array of ", ...typeName(schema.items)];
  if (schema.additionalProperties?.type) return ["map of ", ...typeName(schema.additionalProperties)];
  if (schema.format && schema.type !== "null") return [`${schema.type} (${schema.format})`];
  return [schema.type ?? "any JSON"];
}

/** @param {(Node | string)[][]} names */
const either = (names) => names.flatMap((name, i) => (i > 0 ? [" or ", ...name] : name));
