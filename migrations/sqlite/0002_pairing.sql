-- A checkpoint can now stand inside a record. A server of format 1 would miss that and apply
-- the record's first part again, so the column's new name stops it from updating at all.
-- A rename checks the application's triggers and views too, which may need modules that this build lacks.
-- writable_schema makes it pass over those.
PRAGMA writable_schema = ON;
ALTER TABLE own.tables RENAME COLUMN checkpoint TO progress;
PRAGMA writable_schema = OFF;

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
