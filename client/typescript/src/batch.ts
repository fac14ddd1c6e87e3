import type { Outcome } from "./errors.js";
import { byteLength, type Timer } from "./host.js";

/** A caller of writeAndWait. */
export interface Waiter {
  resolve(): void;
  reject(error: Error): void;
  /** Set once the caller has stopped waiting. A failure of its write is then reported like any other. */
  gone: boolean;
}

/** Returns the bytes that a write takes in a batch, with its line break. */
export function sizeOf(write: string): number {
  return byteLength(write) + 1;
}

/** Writes that are sent as one request, and what is known of the tries so far. */
export class Batch {
  /** Rises from each batch to the next. The parts of a batch keep its number. */
  readonly number: number;
  /** The JSON text of each write. */
  writes: string[] = [];
  /** The callers who wait, by the index of their write. */
  waiters = new Map<number, Waiter>();
  bytes = 0;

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

  constructor(number: number) {
    this.number = number;
  }

  add(write: string, bytes: number, waiter: Waiter | undefined): void {
    if (waiter) {
      this.waiters.set(this.writes.length, waiter);
    }
    this.writes.push(write);
    this.bytes += bytes;
  }

  /** Returns a batch, never tried, of some of the writes. */
  select(wanted: (index: number) => boolean): Batch {
    const part = new Batch(this.number);
    for (const [index, write] of this.writes.entries()) {
      if (wanted(index)) {
        part.add(write, sizeOf(write), this.waiters.get(index));
      }
    }
    return part;
  }

  /** Drops the other writes, and keeps the key and all that is known of the tries. */
  keep(wanted: (index: number) => boolean): void {
    const rest = this.select(wanted);
    this.writes = rest.writes;
    this.waiters = rest.waiters;
    this.bytes = rest.bytes;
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
