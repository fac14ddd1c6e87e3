import { randomKey } from "./host.js";

/** A double keeps any number that has at most 15 digits and an exponent of at most two. */
const mayBeRounded = /\d[\d.]{15}|\d[eE][+-]?\d{3}/;

/** A pattern for a whole string would overflow the stack on a long one, so this finds only where strings start and end. */
const escapeQuoteOrNumber = /\\.|"|-?\d+(?:\.\d+)?(?:[eE][+-]?\d+)?/g;

/**
 * Parses JSON without rounding. An integer past 2^53 becomes a bigint, and any other number whose digits a
 * double would not keep becomes a string.
 */
export function decode(text: string): unknown {
  if (!mayBeRounded.test(text)) {
    return JSON.parse(text);
  }
  // Node 20 does not show a number's source to a reviver, so a large integer travels as a string with a random mark.
  const mark = randomKey();
  let inString = false;
  const quoted = text.replace(escapeQuoteOrNumber, (token) => {
    if (token === '"') {
      inString = !inString;
    }
    return inString ? token : quoteIfRounded(token, mark);
  });
  if (!quoted.includes(mark)) {
    return JSON.parse(quoted);
  }
  return JSON.parse(quoted, (_, value) =>
    typeof value === "string" && value.startsWith(mark) ? BigInt(value.slice(mark.length)) : value,
  );
}

function quoteIfRounded(token: string, integerMark: string): string {
  if (!mayBeRounded.test(token)) {
    return token;
  }
  const number = Number(token);
  if (/^-?\d+$/.test(token)) {
    return Number.isSafeInteger(number) ? token : `"${integerMark}${token}"`;
  }
  return significantDigits(token) === significantDigits(String(number)) ? token : `"${token}"`;
}

function significantDigits(number: string): string {
  return number.replace(/[eE].*|[-.]/g, "").replace(/^0+|0+$/g, "");
}
