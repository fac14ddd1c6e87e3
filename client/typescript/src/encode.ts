// JSON.stringify is fast, but it refuses a bigint, and silently turns NaN into null and a Map into {}.
// So it gets only the values that it is known to keep, and a slower encoder takes the others.

/** Past this depth, a value goes to the slower encoder, which looks for cycles. */
const maxPlainDepth = 16;

/** RFC 3339 has years of four digits. */
const firstTime = Date.parse("0000-01-01T00:00:00.000Z");
const lastTime = Date.parse("9999-12-31T23:59:59.999Z");

/** Returns an object as one line of JSON. It throws a TypeError if that would not say exactly what the object does. */
export function encodeObject(object: unknown): string {
  if (isPlainObject(object, 0)) {
    return JSON.stringify(object);
  }
  const text = new ExactEncoder().encode(object);
  if (!text.startsWith("{")) {
    throw new TypeError("cannot encode the value: it must be one object");
  }
  return text;
}

function isPlainObject(value: unknown, depth: number): boolean {
  if (typeof value !== "object" || value === null || Object.getPrototypeOf(value) !== Object.prototype) {
    return false;
  }
  for (const name in value) {
    const field = (value as Record<string, unknown>)[name];
    if (typeof field !== "string" && field !== undefined && !isPlain(field, depth)) {
      return false;
    }
  }
  return true;
}

function isPlain(value: unknown, depth: number): boolean {
  if (typeof value === "number") {
    return Number.isFinite(value);
  }
  if (typeof value === "string" || typeof value === "boolean" || value === null) {
    return true;
  }
  if (depth === maxPlainDepth) {
    return false;
  }
  if (Array.isArray(value)) {
    // Unlike every, findIndex visits the holes of a sparse array.
    return !("toJSON" in value) && value.findIndex((item) => !isPlain(item, depth + 1)) < 0;
  }
  return value instanceof Date ? isValidDate(value) : isPlainObject(value, depth + 1);
}

function isValidDate(date: Date): boolean {
  const time = date.getTime();
  return time >= firstTime && time <= lastTime;
}

/** Encodes one value as JSON.stringify would, but keeps the digits of a bigint, and refuses what would be lost. */
class ExactEncoder {
  readonly #path: (string | number)[] = [];
  readonly #parents: object[] = [];

  encode(value: unknown): string {
    switch (typeof value) {
      case "string":
      case "boolean":
        return JSON.stringify(value);
      case "bigint":
        return value.toString();
      case "number":
        return Number.isFinite(value) ? String(value) : this.#refuse(String(value));
      case "object":
        return value === null ? "null" : this.#encodeOnce(value);
      default:
        return this.#refuse(`a value of type ${typeof value}`);
    }
  }

  #encodeOnce(object: object): string {
    if (this.#parents.includes(object)) {
      this.#refuse("a cycle");
    }
    this.#parents.push(object);
    const text = this.#encodeByKind(object);
    this.#parents.pop();
    return text;
  }

  #encodeByKind(object: object): string {
    // Unlike instanceof, the tag also knows objects from another frame or vm context.
    const kind = Object.prototype.toString.call(object).slice("[object ".length, -1);
    if (kind === "Date") {
      return isValidDate(object as Date) ? JSON.stringify(object) : this.#refuse("an invalid date");
    }
    if (kind === "Temporal.PlainDateTime") {
      this.#refuse("a time without a zone");
    }
    if (kind === "Temporal.ZonedDateTime") {
      return this.encode((object as { toInstant(): object }).toInstant());
    }
    if (ArrayBuffer.isView(object)) {
      this.#refuse("binary data; send it as Base64");
    }
    if ("toJSON" in object && typeof object.toJSON === "function") {
      return this.encode(object.toJSON());
    }
    if (Array.isArray(object)) {
      return `[${Array.from(object, (item, index) => this.#encodeAt(index, item)).join(",")}]`;
    }
    if ((JSON as { isRawJSON?(value: object): boolean }).isRawJSON?.(object)) {
      return JSON.stringify(object);
    }
    return kind === "Object" ? this.#encodeFields(object) : this.#refuse(`an object of type ${kind}`);
  }

  #encodeFields(object: object): string {
    const names = Object.keys(object);
    if (names.length === 0 && isClassInstance(object)) {
      this.#refuse("an instance of a class with no public fields and no toJSON");
    }
    let fields = "";
    for (const name of names) {
      const value = (object as Record<string, unknown>)[name];
      // An optional field that is undefined is absent, which leaves its column alone.
      if (value !== undefined) {
        fields += `${fields === "" ? "" : ","}${JSON.stringify(name)}:${this.#encodeAt(name, value)}`;
      }
    }
    return `{${fields}}`;
  }

  #encodeAt(step: string | number, value: unknown): string {
    this.#path.push(step);
    const text = this.encode(value);
    this.#path.pop();
    return text;
  }

  #refuse(what: string): never {
    const place = this.#path.length === 0 ? "the value" : `the field ${this.#path.join(".")}`;
    throw new TypeError(`cannot encode ${place} as JSON: it is ${what}`);
  }
}

function isClassInstance(object: object): boolean {
  const prototype = Object.getPrototypeOf(object);
  return prototype !== null && Object.getPrototypeOf(prototype) !== null;
}
