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

INSERT INTO own.partition_checkpoints
SELECT t.name, p.key, p.value
FROM own.tables t, json_each(t.progress, '$.partitions') p;

UPDATE own.tables SET progress = json_remove(progress, '$.partitions', '$.senders');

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
