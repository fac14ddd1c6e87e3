import { Bytes, type Line, lineBreak, textOf } from "./bytes.js";
import type { Outcome } from "./errors.js";
import type { Timer } from "./host.js";

/** A caller who waits for a write or a flush. */
export interface Waiter {
  resolve(): void;
  reject(error: Error): void;
  /** Set once the caller has stopped waiting. A failure of its write is then reported like any other. */
  gone: boolean;
}

/** Writes that are sent as one request, and what is known of the tries so far. */
export class Batch {
  /** Rises from each batch to the next. The parts of a batch keep its number. */
  readonly number: number;
  /** A line of JSON for each write. */
  #lines: Bytes;
  /** The callers who wait, by the index of their write. */
  waiters = new Map<number, Waiter>();
  count = 0;

  /** The idempotency key, from the first try on. No write may join a batch that has one. */
  key: string | undefined;
  firstTryAt = 0;
  failedTries = 0;
  lastError: Error | undefined;
  /** Set once a try may have been queued. */
  inDoubt = false;
  /** Set once the server itself has said so, which shows that the batch passed every limit on its size. */
  reachedQueue = false;
  /** The try in flight. */
  request: { controller: AbortController; keepalive: boolean } | undefined;
  /** Runs until the next try may start. */
  backoff: Timer | undefined;

  constructor(number: number, lines = new Bytes()) {
    this.number = number;
    this.#lines = lines;
  }

  /** Returns the batch's buffer, emptied, for another batch to fill. */
  recycle(): Bytes {
    this.#lines.length = 0;
    return this.#lines;
  }

  get bytes(): number {
    return this.#lines.length;
  }

  /** Copies a write's line. */
  add(line: Line, waiter: Waiter | undefined): void {
    if (waiter) {
      this.waiters.set(this.count, waiter);
    }
    this.count++;
    this.#lines.addLine(line);
  }

  /** Returns the writes as NDJSON. It has no last line break, so that a write of exactly 16 MiB fits. */
  body(): Uint8Array<ArrayBuffer> {
    return this.#lines.view().subarray(0, -1);
  }

  /** Returns the JSON text of each write. */
  writes(): string[] {
    return textOf(this.#lines).split("\n");
  }

  /** Returns a batch, never tried, of some of the writes. */
  select(wanted: (index: number) => boolean): Batch {
    const part = new Batch(this.number);
    let rest = this.#lines.view();
    for (let index = 0; index < this.count; index++) {
      const end = rest.indexOf(lineBreak) + 1;
      if (wanted(index)) {
        part.add({ array: rest, length: end }, this.waiters.get(index));
      }
      rest = rest.subarray(end);
    }
    return part;
  }

  /** Drops the other writes, and keeps the key and all that is known of the tries. */
  keep(wanted: (index: number) => boolean): void {
    const rest = this.select(wanted);
    this.#lines = rest.#lines;
    this.count = rest.count;
    this.waiters = rest.waiters;
  }

  /** Ends the try in flight, which leaves the batch in doubt, or the wait for the next. */
  interrupt(): void {
    if (this.request) {
      this.inDoubt = true;
      this.request.controller.abort();
      this.request = undefined;
    }
    clearTimeout(this.backoff);
    this.backoff = undefined;
  }

  /** The outcome of the writes if no more tries are made. */
  get outcome(): Outcome {
    return this.inDoubt ? "unknown" : "not_sent";
  }
}
