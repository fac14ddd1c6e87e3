// Formatting figures. What is not known is a dash, never 0.

/** @import { Span } from "./types.js" */

const unknown = "–";
const exact = new Intl.NumberFormat("en");
const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

/** @param {number | null | undefined} n */
export const count = (n) => (n == null ? unknown : exact.format(n));

/** @param {number | null | undefined} n */
export const compact = (n) => (n == null ? unknown : short.format(Math.round(n * 10) / 10));

/**
 * Rounds down, so that 100% means all.
 * @param {number | null} share
 */
export const percent = (share) => (share == null ? unknown : `${(Math.floor(share * 1000) / 10).toFixed(1)}%`);

/**
 * @param {number} n
 * @param {string} noun
 */
export const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;

/** @param {number | null} seconds */
export function duration(seconds) {
  if (seconds == null) return unknown;
  if (seconds < 120) return `${seconds.toFixed(seconds < 10 ? 1 : 0)} s`;
  if (seconds < 2 * 3600) return `${Math.floor(seconds / 60)} min`;
  if (seconds < 2 * 86400) return `${Math.floor(seconds / 3600)} h`;
  return `${Math.floor(seconds / 86400)} d`;
}

/** @param {string | null} at */
export const ago = (at) => (at ? `${duration(Math.max(0, Date.now() - Date.parse(at)) / 1000)} ago` : unknown);

/** @param {string} at RFC 3339, in UTC. */
export const time = (at) => at.slice(0, 19).replace("T", " ");

/** @param {Span} span */
export const move = (span) => `partition ${span.partition}: ${span.from} → ${span.to}`;

/**
 * Returns an error's message, with a capital first letter.
 * @param {unknown} error
 */
export function reason(error) {
  const text = error instanceof Error ? error.message : String(error);
  return text.charAt(0).toUpperCase() + text.slice(1);
}
