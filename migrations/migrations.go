// Package migrations holds the numbered SQL that creates mergeq's own tables.
// In it, "own." stands for their schema or prefix.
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

// A Dialect is a folder of migrations.
type Dialect string

// The dialects.
const (
	Postgres Dialect = "postgres"
	SQLite   Dialect = "sqlite"
)

// Run applies the migrations that the database lacks. The caller keeps other servers out.
func Run(ctx context.Context, db *sql.DB, dialect Dialect, prefix string) error {
	steps, err := load(dialect, prefix)
	if err != nil {
		return err
	}
	name := map[Dialect]goose.Dialect{Postgres: goose.DialectPostgres, SQLite: goose.DialectSQLite3}[dialect]
	versions, err := database.NewStore(name, prefix+"migrations")
	if err != nil {
		return err
	}
	provider, err := goose.NewProvider(goose.DialectCustom, db, nil, goose.WithGoMigrations(steps...), goose.WithStore(quotedStore{versions}))
	if err != nil {
		return err
	}
	if _, err := provider.Up(ctx); err != nil {
		return fmt.Errorf("migrate: %w", err)
	}
	version, err := provider.GetDBVersion(ctx)
	if err == nil && version > int64(len(steps)) {
		err = fmt.Errorf("%w (format %d): upgrade this server", ErrNewerFormat, version)
	}
	return err
}

// quotedStore hides the library's look-up of its table in the catalog, which cannot read a quoted name.
type quotedStore struct{ database.Store }

func load(dialect Dialect, prefix string) ([]*goose.Migration, error) {
	names, err := fs.Glob(files, path.Join(string(dialect), "*.sql"))
	if err != nil {
		return nil, err
	}
	var steps []*goose.Migration
	for i, name := range names {
		text, err := files.ReadFile(name)
		if err != nil {
			return nil, err
		}
		up := func(ctx context.Context, tx *sql.Tx) error {
			_, err := tx.ExecContext(ctx, strings.ReplaceAll(string(text), "own.", prefix))
			return err
		}
		steps = append(steps, goose.NewGoMigration(int64(i+1), &goose.GoFunc{RunTx: up}, nil))
	}
	return steps, nil
}
