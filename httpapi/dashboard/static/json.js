// JSON whose numbers keep every digit. JSON.parse alone rounds them to 53 bits.

const raw = /** @type {{rawJSON(text: string): object}} */ (/** @type {unknown} */ (JSON));

/** Whether this browser can keep numbers exact. */
export const supported = "rawJSON" in JSON;

/**
 * Parses text. A number that would not be written the same again stays as its
 * source, which JSON.stringify writes back unchanged.
 * @param {string} text
 */
export function parseExactly(text) {
  return JSON.parse(text, (_key, value, /** @type {{source: string} | undefined} */ context = undefined) => {
    if (typeof value !== "number" || !context) return value;
    return String(value) === context.source ? value : raw.rawJSON(context.source);
  });
}

/**
 * Formats a value for people: text as it is, and anything else as JSON.
 * @param {unknown} value
 * @param {number} [indent]
 */
export function display(value, indent) {
  return typeof value === "string" ? value : JSON.stringify(value, null, indent);
}
