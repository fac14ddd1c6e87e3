-- A table's row outlives a withdrawal.
CREATE TABLE own.tables (
    name        TEXT PRIMARY KEY,
    revision    INTEGER NOT NULL DEFAULT 0,
    declaration TEXT NOT NULL DEFAULT '',
    checkpoint  TEXT NOT NULL DEFAULT '{}'
);

CREATE TABLE own.rejects (
    table_name       TEXT NOT NULL,
    id               INTEGER NOT NULL,
    log_id           TEXT NOT NULL,
    record_partition INTEGER NOT NULL,
    record_offset    INTEGER NOT NULL,
    write_index      INTEGER NOT NULL,
    queued_at        TIMESTAMP NOT NULL,
    write            BLOB NOT NULL,
    error            TEXT NOT NULL,
    PRIMARY KEY (table_name, id)
);
CREATE INDEX own.rejects_by_offset ON own.rejects (table_name, record_offset);

-- A ring of each table's latest events.
CREATE TABLE own.history (
    table_name TEXT NOT NULL,
    slot       INTEGER NOT NULL,
    number     INTEGER NOT NULL,
    event      TEXT NOT NULL,
    PRIMARY KEY (table_name, slot)
);

-- Idempotency keys and remembered deletes, by hash.
CREATE TABLE own.memos (
    id         BLOB PRIMARY KEY,
    table_name TEXT NOT NULL,
    at         INTEGER NOT NULL,
    data       BLOB NOT NULL
) WITHOUT ROWID;
CREATE INDEX own.memos_by_age ON own.memos (table_name, (at >> 26));
