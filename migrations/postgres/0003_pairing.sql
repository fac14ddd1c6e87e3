-- This waits for the batches of any server of format 1. It comes first so that the statements
-- below see what those committed, whatever the database's default isolation level.
LOCK TABLE own.tables;

-- A server of format 1 would find no partitions in the checkpoint and apply every record again.
-- The column's new name stops it from updating at all.
ALTER TABLE own.tables RENAME COLUMN checkpoint TO progress;

-- Each partition's part of a checkpoint, as JSON. The rest stays in the table's row, which is still the lock.
CREATE TABLE own.partition_checkpoints (
    table_name       text,
    partition_number integer,
    progress         text NOT NULL,
    PRIMARY KEY (table_name, partition_number)
) WITH (fillfactor = 50);

-- Format 1 has one list of "senders", each naming its partition. They become that partition's "producers".
INSERT INTO own.partition_checkpoints
SELECT t.name, p.place - 1, (p.progress || jsonb_build_object('producers', (
    SELECT coalesce(jsonb_agg(s.sender - 'partition' ORDER BY s.place), '[]')
    FROM jsonb_array_elements(t.progress::jsonb -> 'senders') WITH ORDINALITY s (sender, place)
    WHERE (s.sender ->> 'partition')::integer = p.place - 1
)))::text
FROM own.tables t, jsonb_array_elements(t.progress::jsonb -> 'partitions') WITH ORDINALITY p (progress, place);

UPDATE own.tables SET progress = ((progress::jsonb - 'partitions' - 'senders')
    || jsonb_build_object('partition_count', coalesce(jsonb_array_length(progress::jsonb -> 'partitions'), 0)))::text;

-- The definitions that each table has had before its present one, for the records that name them.
CREATE TABLE own.revisions (
    table_name  text NOT NULL,
    revision    bigint NOT NULL,
    declaration text NOT NULL,
    PRIMARY KEY (table_name, revision)
);

-- One row, which says what queue the database belongs with. It is empty until a server pairs them.
CREATE TABLE own.pairing (state text NOT NULL);
-- A table without a key could not be updated under a publication FOR ALL TABLES.
ALTER TABLE own.pairing REPLICA IDENTITY FULL;
INSERT INTO own.pairing VALUES ('');

-- The one table of a shared stream that a reject is for, or '' for all.
ALTER TABLE own.rejects ADD COLUMN for_table text NOT NULL DEFAULT '';

-- The table of a shared stream that a remembered delete is for, or '' if the stream is the table's own.
ALTER TABLE own.memos ADD COLUMN for_table text NOT NULL DEFAULT '';

-- A shared stream's rejects that were retried or discarded, while their records are in the log.
CREATE TABLE own.settled_rejects (LIKE own.rejects, PRIMARY KEY (table_name, id));
CREATE INDEX ON own.settled_rejects (table_name, record_partition, record_offset, write_index);

-- Remembered ids and idempotency keys: a row for each run of them, and its pages. Times are in Unix microseconds.
CREATE TABLE own.dedup_runs (
    table_name text,
    run        bigint,
    state      integer NOT NULL,
    pages      integer NOT NULL,
    entries    bigint NOT NULL,
    oldest     bigint NOT NULL,
    newest     bigint NOT NULL,
    touched    bigint NOT NULL,
    PRIMARY KEY (table_name, run)
);

-- A page is about 4 kB of hashes. It stays in its row, and no time is spent on trying to compress it.
CREATE TABLE own.dedup_pages (
    table_name text,
    run        bigint,
    page       integer,
    data       bytea NOT NULL,
    PRIMARY KEY (table_name, run, page)
) WITH (toast_tuple_target = 8160);
ALTER TABLE own.dedup_pages ALTER COLUMN data SET STORAGE EXTERNAL;

-- Format 1 kept idempotency keys in memos. Only records within the window of the last one need to look there.
UPDATE own.tables SET progress = (progress::jsonb || jsonb_build_object('legacy_keys_until', m.at))::text
FROM (SELECT table_name, max(at) AS at FROM own.memos GROUP BY table_name) m WHERE m.table_name = name;

-- Format 1 has one ring of events for each table. Each kind gets its own, which is filled from slot 0, oldest first.
-- The kind is an event's first member. It is not read as JSON, which would fail on a note with \u0000.
-- The slots are negative meanwhile, so that no new one meets an old one.
ALTER TABLE own.history ADD COLUMN kind text;
UPDATE own.history SET kind = split_part(event, '"', 4), slot = -number;
ALTER TABLE own.history DROP CONSTRAINT history_pkey, ADD PRIMARY KEY (table_name, kind, slot);

UPDATE own.history h SET slot = e.slot
FROM (SELECT table_name, number, row_number() OVER (PARTITION BY table_name, kind ORDER BY number) - 1 AS slot FROM own.history) e
WHERE e.table_name = h.table_name AND e.number = h.number;

UPDATE own.tables SET progress = (progress::jsonb || jsonb_build_object('events_by_kind', c.counts))::text
FROM (
    SELECT table_name, jsonb_object_agg(kind, events) AS counts
    FROM (SELECT table_name, kind, count(*) AS events FROM own.history GROUP BY table_name, kind) k GROUP BY table_name
) c WHERE c.table_name = name;
