// Package migrations holds the numbered SQL that creates mergeq's own tables, in a folder for
// each kind of database. In it, "own." stands for their schema or prefix.
//
// Each file runs once, in a transaction, in the order of the names. A file that has been released never changes.
// Where DDL commits by itself, a file must be safe to run again after it has failed halfway.
//
// # The ledger
//
// These are the tables after the last migration, with their primary keys in brackets.
// A new database creates them in one file. The column table_name is a stream's name.
//
//	tables                 [name], revision, declaration, progress
//	partition_checkpoints  [table_name, partition_number], progress
//	revisions              [table_name, revision], declaration
//	rejects                [table_name, id], log_id, record_partition, record_offset, write_index, queued_at, write, error, for_table
//	settled_rejects        the same columns as rejects
//	memos                  [id], table_name, at, data, for_table
//	dedup_runs             [table_name, run], state, pages, entries, oldest, newest, touched
//	dedup_pages            [table_name, run, page], data
//	history                [table_name, kind, slot], number, event
//	pairing                state
//
// A stream's row in tables is its lock. Its column revision holds the generation (database.Entry.Generation),
// whereas revisions.revision is the hash of a definition. A new row has the revision 0, an empty
// declaration and the progress "{}". Each declaration, progress and event is JSON, stored as text.
//
// The table memos holds the dedup entries: id is a hash of 16 bytes, and at is in Unix microseconds.
// It has an index by stream and age, and rejects has one by stream and record_offset. Those two and dedup_pages
// must have their columns in the order above. The table pairing has exactly one row, at first an empty text.
//
// MySQL has three more tables. The rows of fences [name] stand in for PostgreSQL's advisory locks, drafts
// [target, column_name] lists what unfinished declarations have created, and reject_tails [table_name, id, piece]
// holds the ends of long writes.
package migrations

import (
	"context"
	"database/sql"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"

	"github.com/pressly/goose/v3"
	"github.com/pressly/goose/v3/database"
)

//go:embed */*.sql
var files embed.FS

// ErrNewerFormat means that the database has had migrations that this release lacks.
var ErrNewerFormat = errors.New("a later release of mergeq has set up this database")

// Config says which migrations to run, and where.
type Config struct {
	// Folder is the one in this package that has the database's SQL.
	Folder string
	// Dialect is how the migration library keeps its own table, "migrations".
	Dialect goose.Dialect
	// Prefix replaces "own.".
	Prefix string
	// Replacements are pairs of a word in the files and what replaces it, for SQL that depends on the server.
	Replacements []string
	// DDLCommits is set if the database cannot create a table as part of a transaction.
	DDLCommits bool
}

// Run applies the migrations that the database lacks. The caller keeps other servers out.
func Run(ctx context.Context, db *sql.DB, config Config) error {
	steps, err := load(config)
	if err != nil {
		return err
	}
	return apply(ctx, db, config, steps)
}

func apply(ctx context.Context, db *sql.DB, config Config, steps []*goose.Migration) error {
	versions, err := database.NewStore(config.Dialect, config.Prefix+"migrations")
	if err != nil {
		return err
	}
	options := []goose.ProviderOption{goose.WithGoMigrations(steps...), goose.WithStore(versionStore{versions, config.DDLCommits})}
	provider, err := goose.NewProvider(goose.DialectCustom, db, nil, options...)
	if err != nil {
		return err
	}
	if _, err := provider.Up(ctx); err != nil {
		return fmt.Errorf("migrate: %w", err)
	}
	version, err := provider.GetDBVersion(ctx)
	if err != nil {
		return err
	}
	if version > int64(len(steps)) {
		return fmt.Errorf("%w (format %d): upgrade this server", ErrNewerFormat, version)
	}
	return nil
}

// versionStore hides the library's look-up of its table in the catalog, which cannot read a quoted name.
// The library then takes the table for missing unless it has its first row.
type versionStore struct {
	database.Store
	ddlCommits bool
}

// CreateVersionTable accepts a table that an earlier attempt created, but was interrupted before it inserted the first row.
func (s versionStore) CreateVersionTable(ctx context.Context, db database.DBTxConn) error {
	if s.ddlCommits {
		if applied, err := s.ListMigrations(ctx, db); err == nil && len(applied) == 0 {
			return nil
		}
	}
	return s.Store.CreateVersionTable(ctx, db)
}

func load(config Config) ([]*goose.Migration, error) {
	names, err := fs.Glob(files, path.Join(config.Folder, "*.sql"))
	if err != nil {
		return nil, err
	}
	replacer := strings.NewReplacer(append([]string{"own.", config.Prefix}, config.Replacements...)...)
	var steps []*goose.Migration
	for i, name := range names {
		text, err := files.ReadFile(name)
		if err != nil {
			return nil, err
		}
		up := func(ctx context.Context, tx *sql.Tx) error {
			_, err := tx.ExecContext(ctx, replacer.Replace(string(text)))
			return err
		}
		steps = append(steps, goose.NewGoMigration(int64(i+1), &goose.GoFunc{RunTx: up}, nil))
	}
	return steps, nil
}
