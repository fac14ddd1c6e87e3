-- A server of format 1 would find no partitions in the checkpoint and apply every record again.
-- The column's new name stops it from updating at all.
-- A rename checks the application's triggers and views too, which may need modules that this build lacks.
-- writable_schema makes it pass over those.
PRAGMA writable_schema = ON;
ALTER TABLE own.tables RENAME COLUMN checkpoint TO progress;
PRAGMA writable_schema = OFF;

-- Each partition's part of a checkpoint, as JSON. The rest stays in the table's row.
CREATE TABLE own.partition_checkpoints (
    table_name       TEXT NOT NULL,
    partition_number INTEGER NOT NULL,
    progress         TEXT NOT NULL,
    PRIMARY KEY (table_name, partition_number)
) WITHOUT ROWID;

-- Format 1 has one list of "senders", each naming its partition. They become that partition's "producers".
INSERT INTO own.partition_checkpoints
SELECT t.name, p.key, json_set(p.value, '$.producers', json((
    SELECT json_group_array(json_remove(s.value, '$.partition'))
    FROM json_each(t.progress, '$.senders') s
    WHERE json_extract(s.value, '$.partition') = p.key
)))
FROM own.tables t, json_each(t.progress, '$.partitions') p;

UPDATE own.tables SET progress = json_set(json_remove(progress, '$.partitions', '$.senders'),
    '$.partition_count', coalesce(json_array_length(progress, '$.partitions'), 0));

-- The definitions that each table has had before its present one, for the records that name them.
CREATE TABLE own.revisions (
    table_name  TEXT NOT NULL,
    revision    INTEGER NOT NULL,
    declaration TEXT NOT NULL,
    PRIMARY KEY (table_name, revision)
);

-- One row, which says what queue the database belongs with. It is empty until a server pairs them.
CREATE TABLE own.pairing (state TEXT NOT NULL);
INSERT INTO own.pairing VALUES ('');

-- The one table of a shared stream that a reject is for, or '' for all.
ALTER TABLE own.rejects ADD COLUMN for_table TEXT NOT NULL DEFAULT '';

-- The table of a shared stream that a remembered delete is for, or '' if the stream is the table's own.
ALTER TABLE own.memos ADD COLUMN for_table TEXT NOT NULL DEFAULT '';

-- A shared stream's rejects that were retried or discarded, while their records are in the log.
CREATE TABLE own.settled_rejects (
    table_name       TEXT NOT NULL,
    id               INTEGER NOT NULL,
    log_id           TEXT NOT NULL,
    record_partition INTEGER NOT NULL,
    record_offset    INTEGER NOT NULL,
    write_index      INTEGER NOT NULL,
    queued_at        TIMESTAMP NOT NULL,
    write            BLOB NOT NULL,
    error            TEXT NOT NULL,
    for_table        TEXT NOT NULL,
    PRIMARY KEY (table_name, id)
);
CREATE INDEX own.settled_rejects_by_place ON own.settled_rejects (table_name, record_partition, record_offset, write_index);

-- Remembered ids and idempotency keys: a row for each run of them, and its pages. Times are in Unix microseconds.
CREATE TABLE own.dedup_runs (
    table_name TEXT NOT NULL,
    run        INTEGER NOT NULL,
    state      INTEGER NOT NULL,
    pages      INTEGER NOT NULL,
    entries    INTEGER NOT NULL,
    oldest     INTEGER NOT NULL,
    newest     INTEGER NOT NULL,
    touched    INTEGER NOT NULL,
    PRIMARY KEY (table_name, run)
) WITHOUT ROWID;

CREATE TABLE own.dedup_pages (
    table_name TEXT NOT NULL,
    run        INTEGER NOT NULL,
    page       INTEGER NOT NULL,
    data       BLOB NOT NULL,
    PRIMARY KEY (table_name, run, page)
);

-- Format 1 kept idempotency keys in memos. Only records within the window of the last one need to look there.
UPDATE own.tables SET progress = json_set(progress, '$.legacy_keys_until', m.at)
FROM (SELECT table_name, max(at) AS at FROM own.memos GROUP BY table_name) m WHERE m.table_name = name;

-- Format 1 has one ring of events for each table. Each kind gets its own, which is filled from slot 0, oldest first.
-- SQLite cannot change a table's key, so the events leave it and come back.
CREATE TABLE own.old_history AS SELECT table_name, json_extract(event, '$.kind') AS kind, number, event FROM own.history;
DROP TABLE own.history;
CREATE TABLE own.history (
    table_name TEXT NOT NULL,
    kind       TEXT NOT NULL,
    slot       INTEGER NOT NULL,
    number     INTEGER NOT NULL,
    event      TEXT NOT NULL,
    PRIMARY KEY (table_name, kind, slot)
);
INSERT INTO own.history
SELECT table_name, kind, row_number() OVER (PARTITION BY table_name, kind ORDER BY number) - 1, number, event FROM own.old_history;
DROP TABLE own.old_history;

UPDATE own.tables SET progress = json_set(progress, '$.events_by_kind', json(c.counts))
FROM (
    SELECT table_name, json_group_object(kind, events) AS counts
    FROM (SELECT table_name, kind, count(*) AS events FROM own.history GROUP BY table_name, kind) GROUP BY table_name
) c WHERE c.table_name = name;
