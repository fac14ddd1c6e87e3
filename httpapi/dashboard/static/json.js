// JSON whose numbers keep every digit. JSON.parse alone rounds them to 53 bits.

const raw = /** @type {{rawJSON(text: string): object}} */ (/** @type {unknown} */ (JSON));

/** Whether this browser can keep numbers exact. */
export const supported = "rawJSON" in JSON;

/**
 * Parses text. A number that would not be spelt the same again stays as its
 * source, which JSON.stringify writes back unchanged.
 * @param {string} text
 */
export function parseExactly(text) {
  return JSON.parse(text, (_key, value, /** @type {{source: string} | undefined} */ context = undefined) =>
    context && typeof value === "number" && String(value) !== context.source ? raw.rawJSON(context.source) : value,
  );
}

/**
 * Spells a value for people: text as it is, and anything else as JSON.
 * @param {unknown} value
 * @param {number} [indent]
 */
export function spell(value, indent) {
  return typeof value === "string" ? value : JSON.stringify(value, null, indent);
}
