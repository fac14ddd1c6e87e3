import type { Problem } from "./types.js";

/** The server, or a proxy before it, refused a request. */
export class ProblemError extends Error {
  override readonly name = "ProblemError";
  readonly status: number;
  /** A stable name for the cause, such as "not_found". A proxy's answer has none. */
  readonly code: string | undefined;
  readonly detail: string;
  /** The whole document, which has further fields for some codes. */
  readonly problem: Problem;
  /** The answer's Retry-After, or 0. */
  readonly retryAfterMs: number;

  constructor(status: number, problem: Problem, retryAfterMs = 0) {
    super(problem.detail);
    this.status = status;
    this.code = problem.code;
    this.detail = problem.detail;
    this.problem = problem;
    this.retryAfterMs = retryAfterMs;
  }
}

/** A request was lost on its way there or back, or what answered was not mergeq. */
export class NoAnswerError extends Error {
  override readonly name = "NoAnswerError";
  /** True if no connection was made. A browser does not tell, so there it is always false. */
  readonly unsent: boolean;
  /** True if trying again cannot help, as with an untrusted certificate. */
  readonly permanent: boolean;

  constructor(message: string, facts: ErrorOptions & { unsent?: boolean; permanent?: boolean } = {}) {
    super(message, facts);
    this.unsent = facts.unsent ?? false;
    this.permanent = facts.permanent ?? false;
  }
}

/**
 * What became of writes that failed.
 *
 * - "refused": the write itself is bad, and would be refused again.
 * - "not_sent": none of them is queued, so they can be written again.
 * - "unknown": they may be queued, so writing them again may count them twice.
 */
export type Outcome = "refused" | "not_sent" | "unknown";

const outcomeWords = { refused: "refused", not_sent: "not sent", unknown: "of unknown outcome" };

/** Returns a phrase such as "2 writes not sent". */
export function describeWrites(count: number, outcome: Outcome): string {
  return `${countWrites(count)} ${outcomeWords[outcome]}`;
}

function countWrites(count: number): string {
  return count === 1 ? "1 write" : `${count} writes`;
}

/** Some writes failed, all for one cause. */
export class WriteError extends Error {
  override readonly name = "WriteError";
  declare readonly cause: Error;
  /** The JSON text of each write, in order. */
  readonly writes: readonly string[];
  readonly outcome: Outcome;

  constructor(writes: readonly string[], outcome: Outcome, cause: Error) {
    super(`${describeWrites(writes.length, outcome)}: ${cause.message}`, { cause });
    this.writes = writes;
    this.outcome = outcome;
  }
}

/** Writes have failed since the last flush, on a writer without `onError`. The cause is that of the first. */
export class FlushError extends Error {
  override readonly name = "FlushError";
  declare readonly cause: Error;
  readonly count: number;

  constructor(count: number, cause: Error) {
    super(`${countWrites(count)} failed, the first because: ${cause.message}`, { cause });
    this.count = count;
  }
}

/** `close` stopped before every write was queued. */
export class CloseError extends Error {
  override readonly name = "CloseError";
  /** The JSON text of the writes that are not queued, in order. */
  readonly notSent: readonly string[];
  /** The JSON text of the writes that may be queued, in order. */
  readonly unknown: readonly string[];
  /** The failures from before, which a flush would have reported. */
  readonly earlier: FlushError | undefined;

  constructor(notSent: readonly string[], unknown: readonly string[], cause: Error, earlier?: FlushError) {
    const left = `${describeWrites(notSent.length, "not_sent")} and ${describeWrites(unknown.length, "unknown")}`;
    super(`closed with ${left}: ${cause.message}${earlier ? `; before that, ${earlier.message}` : ""}`, { cause });
    this.notSent = notSent;
    this.unknown = unknown;
    this.earlier = earlier;
  }
}

/** A write came after `close`. */
export class ClosedError extends Error {
  override readonly name = "ClosedError";

  constructor() {
    super("the writer is closed");
  }
}
