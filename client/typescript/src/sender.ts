import { Batch, type Waiter } from "./batch.js";
import type { Bytes, Line } from "./bytes.js";
import { NoAnswerError, type Outcome, ProblemError } from "./errors.js";
import { keepaliveRoom, type Page, randomKey, reserveKeepalive, startTimer, type Timer } from "./host.js";
import type { Server } from "./http.js";
import type { InvalidWrite } from "./types.js";

const maxBatchWrites = 10_000;
const firstBackoffMs = 100;
const maxBackoffMs = 5_000;
const maxRetryAfterMs = 60_000;

/** A quarter of the keepalive budget, so that a request in flight leaves room for those that pagehide adds. */
const maxPageBatchBytes = 16 * 1024;

/** Writes that have left the sender without being queued. */
export interface Failure {
  writes: string[];
  waiters: Map<number, Waiter>;
  outcome: Outcome;
  cause: Error;
}

export interface SenderOptions {
  server: Server;
  path: string;
  page: Page | undefined;
  batchBytes: number;
  lingerMs: number;
  retryMs: number;
  /** Called at the first failed try of a batch. */
  onRetry(cause: Error): void;
  /** Called when writes have left the sender, with those that failed. It may call the sender. */
  onDone(failures: Failure[]): void;
}

/**
 * Gathers writes into batches, and sends each until it is queued or has failed.
 *
 * Writes join the last batch, and only the first batch is ever sent, which keeps the order. The one exception is a
 * page that is being left: see sendAll. While there is a batch, a timer or a request is pending, so Node stays alive.
 */
export class Sender {
  /** The size of all batches, including those in flight. */
  bytes = 0;
  readonly #options: SenderOptions;
  #batches: Batch[] = [];
  /** The last batch, as long as writes may join it. */
  #open: Batch | undefined;
  /** Runs while the open batch waits for more writes. */
  #linger: Timer | undefined;
  /** The buffer of the last batch that was queued, unless the sender is idle. Growing a new one each time is slow. */
  #spare: Bytes | undefined;
  #batchBytes: number;
  #nextNumber = 0;
  #sendIsScheduled = false;

  constructor(options: SenderOptions) {
    this.#options = options;
    this.#batchBytes = options.page ? Math.min(options.batchBytes, maxPageBatchBytes) : options.batchBytes;
  }

  /** The number of the latest batch so far. */
  get lastNumber(): number {
    return this.#nextNumber - 1;
  }

  /** Reports whether every batch up to a number is queued or has failed. */
  isDoneThrough(number: number): boolean {
    const first = this.#batches[0];
    return first === undefined || first.number > number;
  }

  /** Why the first batch is being retried, if it is. */
  get lastError(): Error | undefined {
    return this.#batches[0]?.lastError;
  }

  /** Copies a write's line into a batch. */
  add(line: Line, waiter: Waiter | undefined): void {
    const bytes = line.length;
    let batch = this.#open;
    if (batch === undefined || batch.bytes + bytes > this.#batchBytes) {
      batch = this.#openBatch();
    }
    batch.add(line, waiter);
    this.bytes += bytes;
    if (batch.bytes >= this.#batchBytes || batch.count === maxBatchWrites) {
      this.#open = undefined;
      this.hurry();
    } else if (waiter) {
      this.hurry();
    }
  }

  #openBatch(): Batch {
    if (this.#open) {
      this.hurry();
    }
    const batch = new Batch(this.#nextNumber++, this.#spare);
    this.#spare = undefined;
    this.#batches.push(batch);
    this.#open = batch;
    // A hidden page's timers are slowed, and it may be discarded without notice.
    if (this.#options.page?.hidden) {
      this.hurry();
    } else {
      this.#linger = startTimer(() => this.hurry(), this.#options.lingerMs);
    }
    return batch;
  }

  /** Ends the open batch's linger. Sending waits for a microtask, so that the caller's next writes can still join. */
  hurry(): void {
    clearTimeout(this.#linger);
    this.#linger = undefined;
    if (this.#sendIsScheduled) {
      return;
    }
    this.#sendIsScheduled = true;
    queueMicrotask(() => {
      this.#sendIsScheduled = false;
      if (this.#options.page?.leaving) {
        this.sendAll();
      } else {
        this.#sendFirst();
      }
    });
  }

  #sendFirst(): void {
    const batch = this.#batches[0];
    if (batch === undefined || batch.request || batch.backoff !== undefined) {
      return;
    }
    if (batch === this.#open && this.#linger !== undefined) {
      return;
    }
    if (batch.key === undefined && batch.bytes > this.#batchBytes && batch.count > 1) {
      this.#halve(batch); // It was filled before a 413 lowered the limit.
      this.#sendFirst();
    } else if (this.#isOverdue(batch)) {
      this.#finish([this.#fail(batch, batch.lastError as Error)]);
    } else {
      void this.#send(batch);
    }
  }

  /** A pause can last far longer than its timer, on a machine that sleeps or in a page that is frozen. */
  #isOverdue(batch: Batch): boolean {
    return batch.lastError !== undefined && Date.now() - batch.firstTryAt > this.#options.retryMs + maxBackoffMs;
  }

  /**
   * Sends every batch now, side by side, in requests that outlive the page. Those past the keepalive budget fail.
   * They do so even if the page enters the back/forward cache, since it can be dropped from there without notice.
   */
  sendAll(): void {
    const failures: Failure[] = [];
    for (const batch of this.#batches.filter((batch) => !batch.request?.keepalive)) {
      batch.interrupt();
      if (batch.bytes <= keepaliveRoom() && !this.#isOverdue(batch)) {
        void this.#send(batch);
      } else {
        failures.push(this.#fail(batch, pageIsClosing()));
      }
    }
    this.#finish(failures);
  }

  /** Gives up every batch, and returns them as failures. */
  stop(cause: Error): Failure[] {
    return [...this.#batches].map((batch) => this.#fail(batch, cause));
  }

  /** Makes one try, and acts on its result. It never rejects. */
  async #send(batch: Batch): Promise<void> {
    this.#seal(batch);
    if (batch.key === undefined) {
      batch.key = randomKey();
      batch.firstTryAt = Date.now();
    }
    const keepalive = this.#options.page !== undefined && batch.bytes <= keepaliveRoom();
    const release = reserveKeepalive(keepalive ? batch.bytes : 0);
    const request = { controller: new AbortController(), keepalive };
    batch.request = request;
    const error = await this.#post(batch.body(), batch.key, keepalive, request.controller.signal);
    release();
    if (batch.request !== request) {
      return; // It was interrupted.
    }
    batch.request = undefined;
    this.#finish(error ? this.#handleError(batch, error) : this.#succeed(batch));
  }

  async #post(body: BodyInit, key: string, keepalive: boolean, signal: AbortSignal): Promise<Error | undefined> {
    const { server, path } = this.#options;
    const headers = { "Content-Type": "application/x-ndjson", "Idempotency-Key": key };
    try {
      await server.call({ method: "POST", path, body, headers, accepts: isReceipt, keepalive, signal });
      return undefined;
    } catch (error) {
      return error as Error;
    }
  }

  /** Starts the next request first, so that the server works while the callers do. */
  #finish(failures: Failure[]): void {
    if (failures.length === 0) {
      this.#sendFirst();
      this.#options.onDone(failures);
      return;
    }
    // Failures are reported in order, and the next batch may fail without a request.
    this.#options.onDone(failures);
    this.#sendFirst();
  }

  #succeed(batch: Batch): Failure[] {
    this.#remove(batch);
    this.#spare = this.#batches.length > 0 ? batch.recycle() : undefined;
    for (const waiter of batch.waiters.values()) {
      waiter.resolve();
    }
    return [];
  }

  #handleError(batch: Batch, error: Error): Failure[] {
    batch.inDoubt ||= mayBeQueued(error);
    if (error instanceof ProblemError) {
      batch.reachedQueue ||= error.problem.queued === "unknown";
      // A 400 lists writes too, if they are not valid Unicode.
      if (error.status === 422 || (error.status === 400 && error.problem.invalid)) {
        return this.#dropBadWrites(batch, error);
      }
      if (error.status === 413 && !batch.reachedQueue) {
        return this.#shrink(batch, error);
      }
    }
    return isRetryable(error) ? this.#retryLater(batch, error) : [this.#fail(batch, error)];
  }

  #retryLater(batch: Batch, error: Error): Failure[] {
    const backoffMs = Math.min(firstBackoffMs * 2 ** batch.failedTries, maxBackoffMs) * (0.5 + Math.random() / 2);
    const retryAfterMs = error instanceof ProblemError ? Math.min(error.retryAfterMs, maxRetryAfterMs) : 0;
    const pauseMs = Math.max(backoffMs, retryAfterMs);
    if (Date.now() + pauseMs > batch.firstTryAt + this.#options.retryMs) {
      return [this.#fail(batch, error)];
    }
    if (batch.failedTries === 0) {
      this.#options.onRetry(error);
    }
    batch.failedTries++;
    batch.lastError = error;
    batch.backoff = startTimer(() => {
      batch.backoff = undefined;
      this.#sendFirst();
    }, pauseMs);
    return [];
  }

  /** The rest keeps its key. If an earlier try was queued after all, the server then does not count the rest again. */
  #dropBadWrites(batch: Batch, error: ProblemError): Failure[] {
    const causes = badWrites(error, batch.count);
    if (causes.size === 0) {
      return [this.#fail(batch, error)];
    }
    const failures = refusals(batch, causes);
    this.bytes -= batch.bytes;
    batch.keep((index) => !causes.has(index));
    this.bytes += batch.bytes;
    if (batch.count === 0) {
      this.#remove(batch);
    }
    return failures;
  }

  /** Gets past a proxy or a topic with a lower limit. New keys are safe, as a try that went unanswered was too large too. */
  #shrink(batch: Batch, error: ProblemError): Failure[] {
    if (batch.count === 1) {
      this.#remove(batch);
      return refusals(batch, new Map([[0, error]]));
    }
    this.#batchBytes = Math.min(this.#batchBytes, Math.ceil(batch.bytes / 2));
    this.#halve(batch);
    return [];
  }

  #halve(batch: Batch): void {
    this.#seal(batch);
    const middle = Math.floor(batch.count / 2);
    const halves = [batch.select((index) => index < middle), batch.select((index) => index >= middle)];
    this.#batches.splice(this.#batches.indexOf(batch), 1, ...halves);
  }

  #fail(batch: Batch, cause: Error): Failure {
    batch.interrupt();
    this.#remove(batch);
    return { writes: batch.writes(), waiters: batch.waiters, outcome: batch.outcome, cause };
  }

  #remove(batch: Batch): void {
    this.#seal(batch);
    this.#batches.splice(this.#batches.indexOf(batch), 1);
    this.bytes -= batch.bytes;
  }

  /** Lets no more writes join a batch. */
  #seal(batch: Batch): void {
    if (batch === this.#open) {
      this.#open = undefined;
      clearTimeout(this.#linger);
      this.#linger = undefined;
    }
  }
}

export function pageIsClosing(): Error {
  return new Error("the page is closing, and a browser sends at most 64 KiB after that");
}

function isReceipt(answer: Record<string, unknown>): boolean {
  return typeof answer.accepted === "number" && Array.isArray(answer.offsets);
}

function mayBeQueued(error: Error): boolean {
  if (error instanceof ProblemError) {
    return error.status >= 500 && error.problem.queued !== "no";
  }
  return !(error instanceof NoAnswerError && error.unsent);
}

function isRetryable(error: Error): boolean {
  if (error instanceof ProblemError) {
    return error.status >= 500 || error.status === 408 || error.status === 429;
  }
  return error instanceof NoAnswerError && !error.permanent;
}

/** Returns an error of its own for each write of a batch that a refusal names, by index. */
function badWrites({ status, code, detail, problem }: ProblemError, count: number): Map<number, ProblemError> {
  const first = { index: problem.envelope ?? problem.index, column: problem.column, reason: problem.reason };
  const named: (Partial<InvalidWrite> | null)[] =
    Array.isArray(problem.invalid) && problem.invalid.length > 0 ? problem.invalid : [first];
  const causes = new Map<number, ProblemError>();
  for (const entry of named) {
    const { index = -1, column, reason = detail } = entry ?? {};
    if (Number.isInteger(index) && index >= 0 && index < count) {
      causes.set(index, new ProblemError(status, { code, detail: reason, column, reason }));
    }
  }
  return causes;
}

/** Returns a failure for each bad write, given the causes by index. */
function refusals(batch: Batch, causes: Map<number, Error>): Failure[] {
  const writes = batch.writes();
  return Array.from(causes, ([index, cause]) => {
    const waiter = batch.waiters.get(index);
    const waiters = new Map(waiter ? [[0, waiter]] : []);
    return { writes: writes.slice(index, index + 1), waiters, outcome: "refused", cause };
  });
}
