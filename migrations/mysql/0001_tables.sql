-- Each statement commits by itself, so each must be safe to run again after a failure halfway.
-- Text has the server's collation that compares code points and heeds trailing spaces. Every table
-- has a primary key, which replication may demand.

-- A stream's row is locked by a transaction on the whole stream, and shared by those on groups of its partitions.
CREATE TABLE IF NOT EXISTS own.fences (
    name varchar(255) NOT NULL PRIMARY KEY
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC CHARACTER SET utf8mb4 COLLATE binary_collation;

-- A stream's row outlives a withdrawal.
CREATE TABLE IF NOT EXISTS own.tables (
    name        varchar(255) NOT NULL PRIMARY KEY,
    revision    bigint NOT NULL DEFAULT 0,
    declaration longtext NOT NULL,
    progress    longtext NOT NULL
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC CHARACTER SET utf8mb4 COLLATE binary_collation;

-- Each partition's part of a checkpoint, as JSON.
CREATE TABLE IF NOT EXISTS own.partition_checkpoints (
    table_name       varchar(255) NOT NULL,
    partition_number integer NOT NULL,
    progress         longtext NOT NULL,
    PRIMARY KEY (table_name, partition_number)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC CHARACTER SET utf8mb4 COLLATE binary_collation;

-- The definitions that each table has had before its present one, for the records that name them.
CREATE TABLE IF NOT EXISTS own.revisions (
    table_name  varchar(255) NOT NULL,
    revision    bigint NOT NULL,
    declaration longtext NOT NULL,
    PRIMARY KEY (table_name, revision)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC CHARACTER SET utf8mb4 COLLATE binary_collation;

-- queued_at is in UTC. for_table is the one table of a shared stream that a reject is for, or empty for all.
CREATE TABLE IF NOT EXISTS own.rejects (
    table_name       varchar(255) NOT NULL,
    id               bigint NOT NULL,
    log_id           varchar(255) NOT NULL,
    record_partition bigint NOT NULL,
    record_offset    bigint NOT NULL,
    write_index      bigint NOT NULL,
    queued_at        datetime(6) NOT NULL,
    `write`          longblob NOT NULL,
    error            longtext NOT NULL,
    for_table        varchar(255) NOT NULL DEFAULT '',
    PRIMARY KEY (table_name, id),
    KEY by_record (table_name, record_partition, record_offset, write_index)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC CHARACTER SET utf8mb4 COLLATE binary_collation;

-- The rest of a write that is too long for its row of rejects, in pieces that each fit a packet.
CREATE TABLE IF NOT EXISTS own.reject_tails (
    table_name varchar(255) NOT NULL,
    id         bigint NOT NULL,
    piece      integer NOT NULL,
    data       longblob NOT NULL,
    PRIMARY KEY (table_name, id, piece)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC CHARACTER SET utf8mb4 COLLATE binary_collation;

-- A shared stream's rejects that were retried or discarded, while their records are in the log.
CREATE TABLE IF NOT EXISTS own.settled_rejects LIKE own.rejects;

-- Remembered deletes, by hash.
CREATE TABLE IF NOT EXISTS own.memos (
    id         binary(16) NOT NULL PRIMARY KEY,
    table_name varchar(255) NOT NULL,
    at         bigint NOT NULL,
    data       longblob NOT NULL,
    for_table  varchar(255) NOT NULL DEFAULT '',
    KEY by_age (table_name, at)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC CHARACTER SET utf8mb4 COLLATE binary_collation;

-- Remembered ids and idempotency keys: a row for each run of them, and its pages. Times are in Unix microseconds.
CREATE TABLE IF NOT EXISTS own.dedup_runs (
    table_name varchar(255) NOT NULL,
    run        bigint NOT NULL,
    state      integer NOT NULL,
    pages      integer NOT NULL,
    entries    bigint NOT NULL,
    oldest     bigint NOT NULL,
    newest     bigint NOT NULL,
    touched    bigint NOT NULL,
    PRIMARY KEY (table_name, run)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC CHARACTER SET utf8mb4 COLLATE binary_collation;

CREATE TABLE IF NOT EXISTS own.dedup_pages (
    table_name varchar(255) NOT NULL,
    run        bigint NOT NULL,
    page       integer NOT NULL,
    data       longblob NOT NULL,
    PRIMARY KEY (table_name, run, page)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC CHARACTER SET utf8mb4 COLLATE binary_collation;

-- Each stream's latest events, in a ring for each kind.
CREATE TABLE IF NOT EXISTS own.history (
    table_name varchar(255) NOT NULL,
    kind       varchar(32) NOT NULL,
    slot       bigint NOT NULL,
    number     bigint NOT NULL,
    event      longtext NOT NULL,
    PRIMARY KEY (table_name, kind, slot),
    KEY by_number (table_name, number)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC CHARACTER SET utf8mb4 COLLATE binary_collation;

-- Users' tables, or columns of them, that were created for a declaration that has not committed.
CREATE TABLE IF NOT EXISTS own.drafts (
    target      varchar(300) NOT NULL,
    column_name varchar(255) NOT NULL,
    statement   longtext NOT NULL,
    version     varchar(255) NOT NULL,
    PRIMARY KEY (target, column_name)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC CHARACTER SET utf8mb4 COLLATE binary_collation;

-- One row, which says what queue the database belongs with. It is empty until a server pairs them.
CREATE TABLE IF NOT EXISTS own.pairing (
    id    integer NOT NULL DEFAULT 1 PRIMARY KEY,
    state longtext NOT NULL
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC CHARACTER SET utf8mb4 COLLATE binary_collation;
INSERT INTO own.pairing (state) VALUES ('') ON DUPLICATE KEY UPDATE id = id;
