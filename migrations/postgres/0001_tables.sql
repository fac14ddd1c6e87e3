-- A table's row is the lock that fences its updates. It outlives a withdrawal.
CREATE TABLE own.tables (
    name        text PRIMARY KEY,
    revision    bigint NOT NULL DEFAULT 0,
    declaration text NOT NULL DEFAULT '',
    checkpoint  text NOT NULL DEFAULT '{}'
) WITH (fillfactor = 50);

CREATE TABLE own.rejects (
    table_name       text,
    id               bigint,
    log_id           text NOT NULL,
    record_partition bigint NOT NULL,
    record_offset    bigint NOT NULL,
    write_index      bigint NOT NULL,
    queued_at        timestamptz NOT NULL,
    write            bytea NOT NULL,
    error            text NOT NULL,
    PRIMARY KEY (table_name, id)
);
CREATE INDEX ON own.rejects (table_name, record_offset);

-- A ring of each table's latest events.
CREATE TABLE own.history (
    table_name text,
    slot       bigint,
    number     bigint NOT NULL,
    event      text NOT NULL,
    PRIMARY KEY (table_name, slot)
);

-- Idempotency keys and remembered deletes, by hash.
CREATE TABLE own.memos (
    id         uuid PRIMARY KEY,
    table_name text COLLATE "C" NOT NULL,
    at         bigint NOT NULL,
    data       bytea NOT NULL
);
CREATE INDEX ON own.memos (table_name, (at >> 26));
