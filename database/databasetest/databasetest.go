// Package databasetest is the conformance suite that every database.Engine must pass.
package databasetest

import (
	"testing"

	"github.com/stretchr/testify/require"

	"mergeq/database"
	"mergeq/table"
)

// An Opener returns a new engine on one database, as another server would have. The suite closes it.
type Opener func(namespace string) (database.Engine, error)

// Run checks an engine on an empty database.
func Run(t *testing.T, open Opener) {
	for _, test := range []struct {
		name string
		run  func(*fixture)
	}{
		{"servers migrate together", serversMigrateTogether},
		{"a later format is refused", laterFormatIsRefused},
		{"one swap of the pairing wins", oneSwapOfThePairingWins},
		{"only a commit lasts", onlyACommitLasts},
		{"the entry's lock fences other servers", lockFences},
		{"shapes are described", shapesAreDescribed},
		{"a changed table is bound again", changedTableIsBound},
		{"every type comes back as it was stored", typesRoundTrip},
		{"changes leave absent columns alone", absentColumnsStay},
		{"presumed rows are changed, or else inserted", presumedRowsMayBeMissing},
		{"refusals name their fault and can be undone", refusalsAreUndone},
		{"pages follow the key", pagesFollowTheKey},
		{"memos are recalled and forgotten", memosAreRecalled},
		{"rejects keep any bytes", rejectsKeepBytes},
		{"history is a ring", historyIsARing},
	} {
		t.Run(test.name, func(t *testing.T) {
			f := &fixture{T: t, opener: open}
			f.db = f.open("suite")
			test.run(f)
		})
	}
}

// A fixture is a test with a server's access to the database.
type fixture struct {
	*testing.T
	opener Opener
	db     *database.DB
}

func (f *fixture) engine(namespace string) database.Engine {
	engine, err := f.opener(namespace)
	require.NoError(f, err)
	f.Cleanup(func() { require.NoError(f, engine.Close()) })
	return engine
}

func (f *fixture) open(namespace string) *database.DB { return database.New(f.engine(namespace)) }

// exec commits SQL, in which "own." stands before the tables of a namespace.
func (f *fixture) exec(namespace, statements string) {
	engine := f.engine(namespace)
	require.NoError(f, engine.Migrate(f.Context()))
	session, err := engine.Begin(f.Context(), "exec")
	require.NoError(f, err)
	defer session.Release()
	_, err = session.ExecContext(f.Context(), engine.Spell(statements)+"; COMMIT")
	require.NoError(f, err)
}

// commit runs fn in a transaction on an entry that is named after the test.
func (f *fixture) commit(fn func(*database.Tx)) {
	tx, err := f.db.Begin(f.Context(), f.Name())
	require.NoError(f, err)
	defer tx.Release()
	fn(tx)
	require.NoError(f, tx.Commit(f.Context()))
}

// bind opens every column of a table.
func (f *fixture) bind(name string) (t *table.Table) {
	f.commit(func(tx *database.Tx) {
		shape, err := tx.Describe(f.Context(), name)
		require.NoError(f, err)
		t, err = table.Bind(table.Definition{Name: name, AllColumns: true}, shape, table.NoRules)
		require.NoError(f, err)
	})
	return t
}

func (f *fixture) store(t *table.Table, changes table.Changes) (counts table.RowCounts) {
	f.commit(func(tx *database.Tx) {
		var err error
		counts, err = tx.Store(f.Context(), t, changes)
		require.NoError(f, err)
	})
	return counts
}

// rows reads a table in pages of a given size.
func (f *fixture) rows(t *table.Table, limit int) (rows []table.Row) {
	for last, before := (database.Bookmark{}), -1; len(rows) > before; {
		before = len(rows)
		require.NoError(f, f.db.Page(f.Context(), t, last, limit, func(b database.Bookmark) bool {
			last, rows = b, append(rows, b.Row)
			return true
		}))
		require.LessOrEqual(f, len(rows)-before, limit)
	}
	return rows
}
