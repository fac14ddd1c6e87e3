-- A checkpoint can now stand inside a record. A server of format 1 would miss that and apply
-- the record's first part again, so the column's new name stops it from updating at all.
ALTER TABLE own.tables RENAME COLUMN checkpoint TO progress;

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
