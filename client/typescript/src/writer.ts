/// <reference lib="esnext.disposable" preserve="true" />

import type { Waiter } from "./batch.js";
import { copyOf, type Line, textOf } from "./bytes.js";
import { encodeLine } from "./encode.js";
import { ClosedError, CloseError, describeWrites, FlushError, ProblemError, WriteError } from "./errors.js";
import { afterTurn, keepaliveRoom, Page, startTimer, unwatchExit, watchExit } from "./host.js";
import { pathOf, type Server } from "./http.js";
import { type Failure, pageIsClosing, Sender } from "./sender.js";

export interface WriterOptions {
  /** The size at which a batch is sent. By default 1 MiB; at most 16 MiB, and in a page at most 16 KiB. */
  batchBytes?: number;
  /** How long a batch waits for more writes. By default 50. Longer makes fewer requests, and later ones. */
  lingerMs?: number;
  /** The size of the unsent writes, with the batch in flight, at which callers wait. By default 32 MiB. */
  bufferBytes?: number;
  /**
   * How long a batch is retried; with 0 it is tried once. By default 12 hours. Keep it below the table's
   * `dedup_window`, past which a repeat could count twice.
   */
  retryMs?: number;
  /**
   * Gets the failures of writes whose caller is not waiting for them. It is not awaited, and may call the writer.
   * Without it, failures are logged, and the next `flush` or `close` fails.
   */
  onError?: (error: WriteError) => unknown;
}

export interface WaitOptions {
  /** Ends the wait, with the signal's reason. */
  signal?: AbortSignal | undefined;
}

export interface CloseOptions extends WaitOptions {
  /** How long to go on sending. By default 30,000. It may be Infinity. */
  timeoutMs?: number;
}

/** The server's limit on a body. */
const maxBodyBytes = 16 * 1024 * 1024;

/** A loop of awaited writes gives the event loop a turn this often, so that timers run and answers are read. */
const turnEveryMs = 1;

/** Reading the clock for every write would be slow. */
const writesPerClockRead = 16;

const resolved = Promise.resolve();

/** The line of a flush, which needs no room. */
const noLine: Line = { array: new Uint8Array(0), length: 0 };

/** A write that waits for room in the buffer, or a flush that waits behind such a write. */
interface Blocked {
  /** It is `noLine` for a flush. */
  line: Line;
  waiter: Waiter;
  admit(): void;
}

/**
 * Writes to one table or stream, in batches and in order, and retries them so that each counts once.
 * Sizes are in bytes of UTF-8.
 */
export class Writer<W extends object = object> {
  readonly #name: string;
  readonly #bufferBytes: number;
  readonly #onError: WriterOptions["onError"];
  readonly #page: Page | undefined;
  readonly #sender: Sender;
  /** In order of arrival. While there are any, later calls go behind them. */
  readonly #blocked = new Set<Blocked>();
  /** Each flush, with the number of the last batch that it waits for. */
  readonly #flushes = new Map<Waiter, number>();
  /** The failures for the next flush to report, if there is no onError. */
  #failed: { count: number; cause: Error } | undefined;
  #closing: Promise<void> | undefined;
  #writesUntilClockRead = writesPerClockRead;
  #lastTurnAt = performance.now();
  #turn: Promise<void> | undefined;

  /** Use `Client.writer`. */
  constructor(server: Server, name: string, options: WriterOptions) {
    const path = `${pathOf("tables", name)}/writes?errors=all`;
    const batchBytes = Math.min(checkOption("batchBytes", options.batchBytes ?? 1024 * 1024, 1), maxBodyBytes);
    const lingerMs = checkOption("lingerMs", options.lingerMs ?? 50, 0);
    const retryMs = checkOption("retryMs", options.retryMs ?? 12 * 3_600_000, 0);
    this.#bufferBytes = checkOption("bufferBytes", options.bufferBytes ?? 32 * 1024 * 1024, 1);
    this.#name = name;
    this.#onError = options.onError;
    this.#page = Page.watch(
      () => this.#sender.hurry(),
      () => this.#leavePage(),
    );
    this.#sender = new Sender({
      server,
      path,
      page: this.#page,
      batchBytes,
      lingerMs,
      retryMs,
      onRetry: (cause) => this.#log(`retrying: ${causeForLog(cause)}`),
      onDone: (failures) => this.#advance(failures),
    });
  }

  /**
   * Encodes a write now, and resolves once it is in the buffer, which is at once unless that is full.
   * It rejects if the write cannot be encoded exactly, is over 16 MiB, or comes after `close`.
   * If the signal ends the wait, the write is not sent.
   */
  write(write: W, options?: WaitOptions): Promise<void> {
    try {
      const line = encodeLine(write);
      this.#checkWrite(line, options?.signal);
      if (this.#blocked.size > 0 || !this.#hasRoom(line.length)) {
        return this.#addWhenThereIsRoom(copyOf(line), options?.signal);
      }
      this.#add(line, undefined);
      this.#writesUntilClockRead--;
      return this.#writesUntilClockRead > 0 ? resolved : this.#yieldIfDue();
    } catch (error) {
      return Promise.reject(error);
    }
  }

  /**
   * Is like `write`, but resolves once the write is durably queued, or rejects with its WriteError.
   * If the signal ends the wait after the write has entered the buffer, the write is still sent.
   */
  async writeAndWait(write: W, options?: WaitOptions): Promise<void> {
    const line = copyOf(encodeLine(write));
    this.#checkWrite(line, options?.signal);
    await this.#waitForRoom(line, options?.signal, (waiter) => this.#add(line, waiter));
  }

  /**
   * Resolves once every earlier write is queued or has failed. Without `onError`, it rejects with a FlushError
   * if any has failed since the last flush.
   */
  async flush(options?: WaitOptions): Promise<void> {
    options?.signal?.throwIfAborted();
    await this.#waitForEarlierWrites(options?.signal);
    const failed = this.#takeFailed();
    if (failed) {
      throw failed;
    }
  }

  /**
   * Flushes, and refuses later writes. At the timeout or the signal it stops, and rejects with a CloseError that
   * holds the writes that are left. A second call waits for the first, and never rejects.
   */
  async close({ timeoutMs = 30_000, signal }: CloseOptions = {}): Promise<void> {
    if (this.#closing) {
      return this.#closing.catch(() => {});
    }
    this.#closing = this.#close(checkOption("timeoutMs", timeoutMs, 0), signal);
    return this.#closing;
  }

  /** Closes the writer at the end of an `await using` block. */
  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  async #close(timeoutMs: number, signal: AbortSignal | undefined): Promise<void> {
    const flushed = this.flush();
    const timer = startTimer(() => this.#stop(`timed out after ${timeoutMs} ms`), timeoutMs);
    const abort = () => this.#stop("aborted");
    signal?.addEventListener("abort", abort);
    if (signal?.aborted) {
      abort();
    }
    try {
      await flushed;
    } finally {
      clearTimeout(timer);
      signal?.removeEventListener("abort", abort);
      this.#page?.unwatch();
    }
  }

  #checkWrite(line: Line, signal: AbortSignal | undefined): void {
    const bytes = line.length;
    if (this.#closing) {
      throw new ClosedError();
    }
    signal?.throwIfAborted();
    if (bytes - 1 > maxBodyBytes) {
      throw new RangeError(`the write has ${bytes - 1} bytes, and the limit is 16 MiB`);
    }
    // Failing here, and not in onError, keeps a callback that writes again from looping for ever.
    if (this.#page?.leaving && bytes > keepaliveRoom()) {
      throw new WriteError([textOf(line)], "not_sent", pageIsClosing());
    }
  }

  #hasRoom(bytes: number): boolean {
    const used = this.#sender.bytes;
    return used + bytes <= this.#bufferBytes || used === 0 || bytes === 0 || this.#page?.leaving === true;
  }

  #add(line: Line, waiter: Waiter | undefined): void {
    if (this.#sender.bytes === 0) {
      watchExit(this.#reportExit);
    }
    this.#sender.add(line, waiter);
  }

  #addWhenThereIsRoom(line: Line, signal: AbortSignal | undefined): Promise<void> {
    return this.#waitForRoom(line, signal, (waiter) => {
      this.#add(line, undefined);
      waiter.resolve();
    });
  }

  /** Awaiting a resolved promise runs no timer and no I/O, so a loop of writes would otherwise starve the sender. */
  #yieldIfDue(): Promise<void> {
    this.#writesUntilClockRead = writesPerClockRead;
    if (performance.now() - this.#lastTurnAt < turnEveryMs) {
      return resolved;
    }
    this.#turn ??= new Promise((resolve) => {
      afterTurn(() => {
        this.#turn = undefined;
        this.#lastTurnAt = performance.now();
        resolve();
      });
    });
    // Every caller gets it until then, or those who did not would keep the turn from coming.
    this.#writesUntilClockRead = 0;
    return this.#turn;
  }

  #waitForEarlierWrites(signal: AbortSignal | undefined): Promise<void> {
    return this.#waitForRoom(noLine, signal, (waiter) => {
      this.#flushes.set(waiter, this.#sender.lastNumber);
      this.#sender.hurry();
      this.#resolveFlushes();
    });
  }

  /** Calls admit once there is room and all earlier calls are admitted. The promise is that of admit's waiter. */
  #waitForRoom(line: Line, signal: AbortSignal | undefined, admit: (waiter: Waiter) => void): Promise<void> {
    const [promise, waiter] = newWaiter(signal, () => {
      this.#blocked.delete(blocked);
      this.#flushes.delete(waiter);
      this.#admitBlocked();
    });
    const blocked: Blocked = { line, waiter, admit: () => admit(waiter) };
    this.#blocked.add(blocked);
    this.#admitBlocked();
    return promise;
  }

  #admitBlocked(): void {
    for (const blocked of this.#blocked) {
      if (!this.#hasRoom(blocked.line.length)) {
        this.#sender.hurry(); // Nothing is gained by lingering with a full buffer.
        return;
      }
      this.#blocked.delete(blocked);
      blocked.admit();
    }
  }

  #resolveFlushes(): void {
    for (const [waiter, lastNumber] of this.#flushes) {
      if (!this.#sender.isDoneThrough(lastNumber)) {
        return;
      }
      this.#flushes.delete(waiter);
      waiter.resolve();
    }
  }

  /** Moves everyone on after writes have left the sender. */
  #advance(failures: Failure[]): void {
    this.#report(failures);
    this.#admitBlocked();
    this.#resolveFlushes();
    if (this.#sender.bytes === 0) {
      unwatchExit(this.#reportExit);
    }
  }

  /** Gives each failed write to its waiting caller, or else to onError, or else to the log and the next flush. */
  #report(failures: Failure[]): void {
    const errors = failures.flatMap((failure) => {
      const writes = rejectWaiters(failure);
      return writes.length === 0 ? [] : [new WriteError(writes, failure.outcome, failure.cause)];
    });
    if (this.#onError) {
      for (const error of errors) {
        void this.#callOnError(error);
      }
      return;
    }
    for (const outcome of new Set(errors.map((error) => error.outcome))) {
      const alike = errors.filter((error) => error.outcome === outcome);
      const count = alike.reduce((sum, error) => sum + error.writes.length, 0);
      const { cause } = alike[0] as WriteError;
      this.#failed ??= { count: 0, cause };
      this.#failed.count += count;
      this.#log(`${describeWrites(count, outcome)}: ${causeForLog(cause)}`);
    }
  }

  async #callOnError(error: WriteError): Promise<void> {
    try {
      await this.#onError?.(error);
    } catch (thrown) {
      // What was thrown may be the WriteError, or quote it, so its message stays out of the log.
      const kind = thrown instanceof Error ? thrown.name : typeof thrown;
      this.#log(`onError threw ${kind} for ${describeWrites(error.writes.length, error.outcome)}: ${causeForLog(error.cause)}`);
    }
  }

  #takeFailed(): FlushError | undefined {
    const failed = this.#failed;
    this.#failed = undefined;
    return failed && new FlushError(failed.count, failed.cause);
  }

  #leavePage(): void {
    this.#admitBlocked();
    this.#sender.sendAll();
  }

  /** Ends a close that has run out of time. Its own flush is among those that get the error. */
  #stop(why: string): void {
    if (this.#sender.bytes === 0) {
      return;
    }
    const lastError = this.#sender.lastError;
    const cause = lastError
      ? new Error(`${why}; the last try failed: ${lastError.message}`, { cause: lastError })
      : new Error(why);
    const blockedFlushes = [...this.#blocked].filter(({ line }) => line === noLine);
    const flushes = [...this.#flushes.keys(), ...blockedFlushes.map(({ waiter }) => waiter)];
    const failures = this.#giveUp(cause);
    for (const failure of failures) {
      rejectWaiters(failure);
    }
    const notSent = failures.flatMap((failure) => (failure.outcome === "unknown" ? [] : failure.writes));
    const unknown = failures.flatMap((failure) => (failure.outcome === "unknown" ? failure.writes : []));
    const error = new CloseError(notSent, unknown, cause, this.#takeFailed());
    for (const flush of flushes) {
      flush.reject(error);
    }
  }

  /** Runs only at process.exit or an uncaught exception, since unsent writes keep the process alive. */
  readonly #reportExit = (): void => {
    const failures = this.#giveUp(new Error("the process is exiting: await close() first"));
    const count = failures.reduce((sum, failure) => sum + failure.writes.length, 0);
    this.#log(`the process is exiting with unacknowledged writes (${count}): await close() first`);
    // A caller that waits will never run again, so onError gets its write too.
    for (const { writes, outcome, cause } of failures) {
      void this.#callOnError(new WriteError(writes, outcome, cause));
    }
  };

  /** Empties the writer, and returns all of its writes, in order. */
  #giveUp(cause: Error): Failure[] {
    const failures = this.#sender.stop(cause);
    const blocked = [...this.#blocked].filter((blocked) => blocked.line !== noLine);
    if (blocked.length > 0) {
      const writes = blocked.map(({ line }) => textOf(line));
      const waiters = new Map(blocked.map(({ waiter }, index) => [index, waiter]));
      failures.push({ writes, waiters, outcome: "not_sent", cause });
    }
    this.#blocked.clear();
    this.#flushes.clear();
    unwatchExit(this.#reportExit);
    return failures;
  }

  #log(message: string): void {
    console.warn(`mergeq: ${this.#name}: ${message}`);
  }
}

/** Returns a promise and the waiter that settles it. If the signal comes first, it rejects and onAbort is called. */
function newWaiter(signal: AbortSignal | undefined, onAbort: () => void): [Promise<void>, Waiter] {
  let waiter!: Waiter;
  const promise = new Promise<void>((resolve, reject) => {
    const abort = () => {
      waiter.gone = true;
      reject(signal?.reason);
      onAbort();
    };
    signal?.addEventListener("abort", abort, { once: true });
    waiter = {
      gone: false,
      resolve() {
        signal?.removeEventListener("abort", abort);
        resolve();
      },
      reject(error) {
        signal?.removeEventListener("abort", abort);
        // A write that nobody awaits is rejected only by a close that reports it too, so that must not end the process.
        promise.catch(() => {});
        reject(error);
      },
    };
  });
  return [promise, waiter];
}

/** Gives each waiting caller the error of its own write, and returns the other writes. */
function rejectWaiters({ writes, waiters, outcome, cause }: Failure): string[] {
  const others: string[] = [];
  for (const [index, write] of writes.entries()) {
    const waiter = waiters.get(index);
    if (waiter && !waiter.gone) {
      waiter.reject(new WriteError([write], outcome, cause));
    } else {
      others.push(write);
    }
  }
  return others;
}

/** Leaves out the server's reason for refusing a body, which may quote its values. */
function causeForLog(cause: Error): string {
  if (cause instanceof ProblemError && (cause.status === 400 || cause.status === 422) && cause.code !== "invalid_parameter") {
    return `the server answered ${cause.status} ${cause.code ?? ""}`.trimEnd();
  }
  return cause.message;
}

function checkOption(name: string, value: number, least: number): number {
  if (typeof value !== "number" || !(value >= least)) {
    throw new RangeError(`${name} must be a number of at least ${least}`);
  }
  return value;
}
