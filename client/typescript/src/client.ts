import { encodeObject } from "./encode.js";
import { pathOf, Server } from "./http.js";
import type { Definition, Depth, Key, Report, Row, RowPage } from "./types.js";
import { Writer, type WriterOptions } from "./writer.js";

export interface ClientOptions {
  /** Not needed for a server without tokens. */
  token?: string | undefined;
}

export interface CallOptions {
  signal?: AbortSignal | undefined;
}

export interface DeclareOptions extends CallOptions {
  /** Makes a change even if the queued writes that it affects cannot be applied first. */
  force?: boolean;
}

export interface UpdateOptions extends CallOptions {
  /** The position to stop at: an offset, a time, or a time ago such as "-30m". */
  to?: string | number | bigint | Date;
  partitions?: readonly number[];
  maxRecords?: number;
  /** Does the work, and rolls it back. */
  dryRun?: boolean;
}

export interface RowOptions extends CallOptions {
  /** The columns to show. By default, all. */
  columns?: readonly string[];
  /** Merges the row's queued writes in. */
  pending?: boolean;
}

export interface RowsOptions extends CallOptions {
  /** Picks the rows whose key begins with these values. */
  key?: Key;
  /** The columns to show. By default, all. */
  columns?: readonly string[];
  /** The size of a page, up to 10,000. By default 100 for `rows`, and 1,000 for `allRows`. */
  limit?: number;
  /** The `next` of the page before. */
  cursor?: string | null | undefined;
}

/**
 * A client of one server. It holds nothing that needs closing.
 *
 * A call is tried once. It fails with a ProblemError if it is refused, and with a NoAnswerError if it is lost.
 */
export class Client {
  readonly #server: Server;

  /** The URL is like http://127.0.0.1:8080. In a page it may also be a path on the page's origin. */
  constructor(url: string | URL, options: ClientOptions = {}) {
    this.#server = new Server(url, options.token);
  }

  /** Returns a writer to a table or a stream, which the caller must close. */
  writer<W extends object = object>(name: string, options: WriterOptions = {}): Writer<W> {
    return new Writer(this.#server, name, options);
  }

  /** Declares or changes a table. */
  declare(table: string, definition: object, options: DeclareOptions = {}): Promise<Definition> {
    return this.#declare("tables", table, definition, options);
  }

  /** Declares or changes a stream. */
  declareStream(stream: string, definition: object, options: DeclareOptions = {}): Promise<Definition> {
    return this.#declare("streams", stream, definition, options);
  }

  async #declare(kind: "tables" | "streams", name: string, definition: object, options: DeclareOptions): Promise<Definition> {
    const path = pathOf(kind, name) + query({ force: options.force || undefined });
    const body = encodeObject(definition);
    const headers = { "Content-Type": "application/json" };
    return this.#server.call({ method: "PUT", path, body, headers, accepts: has("name"), untimed: true, signal: options.signal });
  }

  /** Merges the queued writes of a table or a stream, and applies them. */
  async update(name: string, { to, partitions, maxRecords, dryRun, signal }: UpdateOptions = {}): Promise<Report> {
    const parameters = query({ to, partition: partitions, max_records: maxRecords, dry_run: dryRun || undefined });
    const path = `${pathOf("tables", name)}/update${parameters}`;
    return this.#server.call({ method: "POST", path, accepts: has("records"), untimed: true, signal });
  }

  /** Returns how far a table or a stream is behind its queue. */
  async depth(name: string, { signal }: CallOptions = {}): Promise<Depth> {
    return this.#server.call({ method: "GET", path: `${pathOf("tables", name)}/depth`, accepts: has("depth"), signal });
  }

  /** Returns one page of rows, in key order. */
  async rows<R = Row>(table: string, { key, columns, limit, cursor, signal }: RowsOptions = {}): Promise<RowPage<R>> {
    return this.#page(table, { key, columns: joinColumns(columns), limit, cursor: cursor ?? undefined }, signal);
  }

  /** Yields the rows of every page, in key order. */
  async *allRows<R = Row>(table: string, options: RowsOptions = {}): AsyncGenerator<R, void, undefined> {
    let cursor = options.cursor;
    do {
      const page: RowPage<R> = await this.rows(table, { ...options, limit: options.limit ?? 1000, cursor });
      yield* page.rows;
      cursor = page.next;
    } while (cursor);
  }

  /** Returns the row with a key, or undefined if there is none. The key has a value for each of its columns. */
  async row<R = Row>(table: string, key: Key, { columns, pending, signal }: RowOptions = {}): Promise<R | undefined> {
    if (key === undefined || (Array.isArray(key) && key.length === 0)) {
      throw new TypeError("a row needs a key");
    }
    const page = await this.#page<R>(table, { key, columns: joinColumns(columns), pending: pending || undefined }, signal);
    if (page.rows.length > 1) {
      throw new TypeError(`several rows of ${table} begin with that key: give a value for each of its columns`);
    }
    return page.rows[0];
  }

  #page<R>(table: string, parameters: Query, signal: AbortSignal | undefined): Promise<RowPage<R>> {
    const path = `${pathOf("tables", table)}/rows${query(parameters)}`;
    return this.#server.call({ method: "GET", path, accepts: has("rows"), signal });
  }
}

function has(field: string): (answer: object) => boolean {
  return (answer) => field in answer;
}

type Query = Record<string, Key | undefined>;

/** Returns a query that leaves out what is undefined, and repeats a name for each item of an array. */
function query(parameters: Query): string {
  const pairs = Object.entries(parameters).flatMap(([name, values]) =>
    values === undefined ? [] : [values].flat().map((value) => `${name}=${encodeURIComponent(parameterText(name, value))}`),
  );
  return pairs.length === 0 ? "" : `?${pairs.join("&")}`;
}

function parameterText(name: string, value: unknown): string {
  if (value instanceof Date) {
    return value.toISOString();
  }
  if (!["string", "number", "bigint", "boolean"].includes(typeof value)) {
    throw new TypeError(`${name} must be a string, a number, a bigint, a boolean or a Date`);
  }
  return String(value);
}

/** Returns names as a line of CSV. */
function joinColumns(names: readonly string[] | undefined): string | undefined {
  const quote = (name: string) => (/^\w+$/.test(name) ? name : `"${name.replaceAll('"', '""')}"`);
  return names?.map(quote).join(",") || undefined;
}
