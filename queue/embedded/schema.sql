CREATE TABLE topics (
    -- "deleted " and the log_id, for a topic whose records are still to be erased.
    name   TEXT PRIMARY KEY,
    log_id TEXT NOT NULL
) STRICT;

CREATE TABLE partitions (
    id     INTEGER PRIMARY KEY CHECK (id < 1 << 19),
    topic  TEXT NOT NULL REFERENCES topics,
    number INTEGER NOT NULL,
    -- The first offset held. The oldest batch may start before it.
    low    INTEGER NOT NULL DEFAULT 0,
    -- The latest append time as of the last trim, which may have left no batch to tell it.
    time   INTEGER NOT NULL DEFAULT 0,
    UNIQUE (topic, number)
) STRICT;

CREATE TABLE batches (
    -- The partition's id << 44 | the first record's offset. With both in the rowid, a
    -- partition's batches lie together, and an append has no index to write.
    position INTEGER PRIMARY KEY,
    count    INTEGER NOT NULL CHECK (position % (1 << 44) + count < 1 << 44),
    -- Unix nanoseconds. It never falls within a partition.
    time     INTEGER NOT NULL,
    -- CRC-32C of the other columns.
    checksum INTEGER NOT NULL,
    -- The bytes 80 00, and then for each record its value, idempotency key and digest, each
    -- after its length as a uvarint, and its revision as a uvarint. A batch that was written
    -- in format 1 has neither the first two bytes nor the revisions.
    records  BLOB NOT NULL
) STRICT;
