// How the API's reference shows a route: its scopes, a curl command, its parameters, its body and its responses.

import { serverURL } from "./api.js";
import { copyable } from "./controls.js";
import { code, h } from "./dom.js";
import { markdown } from "./markdown.js";
import { fieldsOf, resolve } from "./openapi.js";
import { explain, fieldList, typeLabel } from "./reference-schema.js";
import { shellWord } from "./snippets.js";

/** @import { Operation, Part } from "./openapi.js" */

/**
 * @param {Part} spec
 * @param {Operation} operation
 */
export function routeCard(spec, operation) {
  const { operationId: id, parameters } = operation;
  const body = operation.requestBody && resolve(spec, operation.requestBody);
  const responses = Object.entries(operation.responses);
  return h(
    "article",
    { id, className: "card" },
    h("h3", {}, h("a", { href: `#${id}` }, operation.summary)),
    h("p", { className: "route" }, methodLabel(operation.method), " ", operation.path),
    ...markdown(operation.description),
    scopes(operation),
    copyable(curl(operation, body)).element,
    parameters.length > 0 && h("h4", {}, "Parameters"),
    fieldList(spec, parameters),
    ...(body ? requestBody(spec, body) : []),
    h("h4", {}, "Responses"),
    ...responses.map(([status, part]) => response(spec, status, resolve(spec, part))),
  );
}

/** @param {string} method */
export const methodLabel = (method) => h("span", { className: `method ${method.toLowerCase()}` }, method);

/** @param {Operation} operation */
function scopes({ security }) {
  if (!security) return h("p", { className: "remark" }, "It needs no token.");
  const allowed = new Set([...security.flatMap((/** @type {Part} */ choice) => choice.token), "admin"]);
  const names = new Intl.ListFormat("en-GB", { type: "disjunction" }).format([...allowed].map((name) => `\`${name}\``));
  return h("div", { className: "remark" }, ...markdown(`[Scope](#authentication): ${names}`));
}

/**
 * Spells a request from the document's examples. An unset MERGEQ_TOKEN leaves the command fit for a server without tokens.
 * @param {Operation} operation
 * @param {Part} [body]
 */
function curl({ method, path, parameters, security }, body) {
  const route = path.replace(/\{(\w+)\}/g, (_, name) => parameters.find((part) => part.name === name)?.example);
  const lines = [`curl ${method === "GET" ? "" : `-X ${method} `}${shellWord(serverURL + route)}`];
  if (security) lines.push('-H "Authorization: Bearer $MERGEQ_TOKEN"');
  const example = body?.content["application/json"].example;
  if (example) lines.push(`-d ${shellWord(JSON.stringify(example))}`);
  return lines.join(" \\\n  ");
}

/**
 * @param {Part} spec
 * @param {Part} body
 */
function requestBody(spec, body) {
  return [h("h4", {}, body.required ? "Body" : "Body (optional)"), ...markdown(body.description), ...content(spec, body)];
}

/**
 * A response is folded, unless it has nothing to show but its description.
 * @param {Part} spec
 * @param {string} status
 * @param {Part} part
 */
function response(spec, status, part) {
  const summary = [h("b", {}, status === "default" ? "Other" : status), ...markdown(part.description)];
  if (!part.content) return h("div", { className: "response" }, ...summary);
  const headers = Object.entries(part.headers ?? {}).map(([name, header]) => ({ ...header, name, in: "header" }));
  const details = h("details", {}, h("summary", { className: "response" }, ...summary));
  // Nearly every route has the long list of an error's fields, so fields are built only when they are asked for.
  const unfold = () => details.append(h("div", {}, ...content(spec, part), fieldList(spec, headers)));
  details.addEventListener("toggle", unfold, { once: true });
  return details;
}

/**
 * Shows each media type of a body or a response, with its example and fields.
 * @param {Part} spec
 * @param {Part} part
 */
function content(spec, part) {
  return Object.entries(part.content).flatMap(([type, { schema, example }]) => [
    h("p", { className: "remark" }, h("code", {}, type), " ", schema && typeLabel(schema)),
    example && code(JSON.stringify(example, null, 2)),
    ...(schema ? [...explain(spec, schema), fieldList(spec, fieldsOf(spec, schema))] : []),
  ]);
}
