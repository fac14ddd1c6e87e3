// The API's documents, with the server's field names. The server describes every field at /openapi.json.

/** A value in an answer. An integer past 2^53 is a bigint. A decimal is a string, as is any number that a double would round. */
export type Value = null | boolean | number | bigint | string | Value[] | { [name: string]: Value };

export type Row = Record<string, Value>;

/** The value of one key column. */
export type KeyValue = string | number | bigint | boolean | Date;

/** The values of a key's columns, in order. A single value needs no array. */
export type Key = KeyValue | readonly KeyValue[];

export interface RowPage<R = Row> {
  rows: R[];
  /** The `cursor` of the following page, or null on the last. */
  next: string | null;
}

/** What an update did. */
export interface Report {
  table: string;
  records: number;
  writes: number;
  duplicates: number;
  ignored: number;
  rejected: number;
  rows: { inserted: number; changed: number; deleted: number };
  /** False if a pause, a bound, a seek or an open transaction stopped it short. */
  complete: boolean;
  partitions: Span[];
  duration_ms: number;
  dry_run?: boolean;
  gaps?: { cause: string; partitions: Span[] }[];
}

/** One partition's offset before and after. */
export interface Span {
  partition: number;
  from: number;
  to: number;
}

/** How far a table is behind its queue. What cannot be known is null. */
export interface Depth {
  table: string;
  state: "ok" | "paused" | "failing" | "gap" | "unknown";
  /** Records that are queued and not yet applied. */
  depth: number | null;
  oldest_age_seconds: number | null;
  rejects: number | null;
  last_success_at: string | null;
  last_error: string | null;
  partitions: PartitionDepth[];
  withdrawn?: boolean;
  stream?: string;
  tables?: string[];
}

export interface PartitionDepth {
  partition: number;
  low: number;
  offset: number;
  high: number;
  depth: number | null;
  paused: boolean;
  fill?: number;
}

/** A table's or a stream's definition, as the server has resolved it. */
export interface Definition {
  name: string;
  /** What will go wrong, such as required columns that no write can fill. */
  warnings?: string[];
  [field: string]: Value | undefined;
}

/** A refusal, as an RFC 9457 document. */
export interface Problem {
  /** Absent if the answer was not mergeq's, but a proxy's. */
  code?: string;
  detail: string;
  /** Whether writes that failed may have been kept. */
  queued?: "no" | "unknown";
  column?: string;
  reason?: string;
  index?: number;
  envelope?: number;
  invalid?: InvalidWrite[];
  /** What a failed update had committed. */
  applied?: Report;
  [field: string]: unknown;
}

/** One write of a request that the server would refuse. */
export interface InvalidWrite {
  index: number;
  column?: string;
  reason: string;
}
