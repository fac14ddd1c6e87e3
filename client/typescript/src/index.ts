// A client for mergeq, for Node and browsers.
//
// client.ts has the calls, and http.ts makes one request. A write passes through encode.ts, which turns it into
// JSON; writer.ts, which holds callers back while the buffer is full and tells them of failures; and sender.ts,
// which gathers writes into the batches of batch.ts, and sends and retries those. host.ts has all that differs
// between Node and a page.

export type { CallOptions, ClientOptions, DeclareOptions, RowOptions, RowsOptions, UpdateOptions } from "./client.js";
export { Client } from "./client.js";
export type { Outcome } from "./errors.js";
export { ClosedError, CloseError, FlushError, NoAnswerError, ProblemError, WriteError } from "./errors.js";
export type * from "./types.js";
export type { CloseOptions, WaitOptions, Writer, WriterOptions } from "./writer.js";
