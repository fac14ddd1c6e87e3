// The text of a request to this server, for curl and for each client. The token is always read from the environment.

import { serverURL, token } from "./api.js";
import { enclose } from "./sample.js";

/** @import { Fields } from "./sample.js" */

/** @typedef {{name: string, route: string, envelope?: string, write: Fields}} Request The route is the path that takes writes. */

/**
 * How a language spells a value, where that differs from JSON.
 * @typedef {object} Syntax
 * @property {string} indent
 * @property {string} [lastComma]
 * @property {string} [object] What opens an object.
 * @property {[string, string]} [list] What opens and closes a list.
 * @property {(json: string) => string} [key]
 * @property {(json: string) => string} [scalar]
 */

/** @type {Record<string, {title: string, text: (request: Request) => string}>} */
export const languages = {
  curl: { title: "curl", text: curlWrite },
  python: { title: "Python", text: python },
  typescript: { title: "TypeScript", text: typescript },
  go: { title: "Go", text: go },
};

/**
 * @param {string} method
 * @param {string} route
 * @param {string} [body]
 */
export function curl(method, route, body) {
  const lines = [`curl -X ${method} ${shellWord(`${serverURL}/${route}`)}`];
  if (token.get()) lines.push('-H "Authorization: Bearer $MERGEQ_TOKEN"');
  if (body) lines.push(`-d ${shellWord(body)}`);
  return lines.join(" \\\n  ");
}

/** @param {string} text */
export const shellWord = (text) => (/^[\w./:-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`);

/** @param {Request} request */
function curlWrite({ route, envelope, write }) {
  return curl("POST", route, literal(envelope ? enclose(envelope, write) : write, { indent: "  " }, "  "));
}

/** @param {Request} request */
function python({ name, write }) {
  /** @type {Record<string, string>} */
  const words = { true: "True", false: "False", null: "None" };
  const value = literal(write, { indent: "    ", lastComma: ",", scalar: (json) => words[json] ?? json }, "    ");
  const imports = token.get() ? "import os\n\n" : "";
  const secret = token.get() ? ', token=os.environ["MERGEQ_TOKEN"]' : "";
  return `${imports}from mergeq import Client

client = Client(${quote(serverURL)}${secret})
with client.writer("${name}") as writer:
    writer.write_and_wait(${value})`;
}

/** @param {Request} request */
function typescript({ name, write }) {
  const value = literal(write, {
    indent: "  ",
    lastComma: ",",
    // Without the brackets, that name would set the object's prototype.
    key: (json) => (json === '"__proto__"' ? `[${json}]` : json),
    scalar: (json) => (/^-?\d+$/.test(json) && !Number.isSafeInteger(Number(json)) ? `${json}n` : json),
  });
  const secret = token.get() ? ", { token: process.env.MERGEQ_TOKEN }" : "";
  return `import { Client } from "mergeq";

const client = new Client(${quote(serverURL)}${secret});
const writer = client.writer("${name}");
await writer.writeAndWait(${value});
await writer.close();`;
}

/** @param {Request} request */
function go({ name, write }) {
  /** @type {Syntax} */
  const syntax = {
    indent: "\t",
    lastComma: ",",
    object: "map[string]any{",
    list: ["[]any{", "}"],
    scalar: (json) => (json === "null" ? "nil" : json),
  };
  const imports = token.get() ? '\n\t"os"' : "";
  const secret = token.get() ? ', Token: os.Getenv("MERGEQ_TOKEN")' : "";
  return `package main

import (
	"context"
	"errors"
	"log"${imports}

	"mergeq/client"
)

func main() {
	ctx := context.Background()
	c := &client.Client{URL: ${quote(serverURL)}${secret}}
	writer := c.NewWriter("${name}", client.WriterOptions{})
	err := writer.WriteAndWait(ctx, ${literal(write, syntax, "\t")})
	if err := errors.Join(err, writer.Close(ctx)); err != nil {
		log.Fatal(err)
	}
}`;
}

/**
 * Spells a value, with a line for each field of an object.
 * @param {unknown} value
 * @param {Syntax} syntax
 * @param {string} [margin] The indentation of the line on which the value begins.
 * @returns {string}
 */
function literal(value, syntax, margin = "") {
  const { indent, lastComma = "", object = "{", list = ["[", "]"], key = String, scalar = String } = syntax;
  if (Array.isArray(value)) return list[0] + value.map((item) => literal(item, syntax, margin)).join(", ") + list[1];
  if (!(value instanceof Map)) return scalar(quote(value));
  if (value.size === 0) return `${object}}`;
  const inner = margin + indent;
  const fields = [...value].map(([name, item]) => `${inner}${key(quote(name))}: ${literal(asList(item), syntax, inner)}`);
  return `${object}\n${fields.join(",\n")}${lastComma}\n${margin}}`;
}

/**
 * Turns fields that are named 0, 1 and so on, as a path such as items.0.price makes them, into a list.
 * @param {unknown} value
 */
function asList(value) {
  const numbered = value instanceof Map && [...value.keys()].every((name, i) => name === String(i));
  return numbered ? [...value.values()] : value;
}

/**
 * Returns a string's or a number's JSON, which all the languages read alike. Go allows no byte-order mark in its source.
 * @param {unknown} value
 */
const quote = (value) => JSON.stringify(value).replaceAll("\ufeff", "\\ufeff");
