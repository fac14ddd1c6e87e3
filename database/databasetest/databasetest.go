// Package databasetest is the conformance suite that every database.Engine must pass.
package databasetest

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"mergeq/database"
	"mergeq/table"
)

// An Opener returns a new engine on one database, as another server would have. The suite closes it.
type Opener func(namespace string) (database.Engine, error)

// Features says which of the SQL that not every database has the suite may use to set up its tables.
type Features struct {
	DeferredForeignKeys bool
	// PartialIndexes covers indexes on expressions too.
	PartialIndexes bool
	// NamesIgnoreCase is set if an unquoted table name may be written in any letter case.
	NamesIgnoreCase bool
}

// Run checks an engine on an empty database.
func Run(t *testing.T, open Opener, features Features) {
	for _, test := range []struct {
		name string
		run  func(*fixture)
	}{
		{"servers migrate together", serversMigrateTogether},
		{"a later format is refused", laterFormatIsRefused},
		{"one swap of the pairing wins", oneSwapOfThePairingWins},
		{"only a commit lasts", onlyACommitLasts},
		{"each partition has a checkpoint of its own", partitionsAreStoredApart},
		{"a checkpoint is read whole while it changes", checkpointIsReadWhole},
		{"a snapshot sees one moment", snapshotSeesOneMoment},
		{"declarations and their revisions are kept", declarationsAreKept},
		{"the entry's lock fences other servers", lockFences},
		{"groups of partitions commit side by side", groupsCommitSideBySide},
		{"a group cannot overwrite the checkpoints of others", groupsCannotOverwriteOthers},
		{"a group and the whole stream exclude each other", groupsAndWholeStreamsExcludeEachOther},
		{"a second name is declared in the same transaction", lockedNameCommitsWithItsStream},
		{"one of the streams that want a name gets it", lockedNameFences},
		{"shapes are described", shapesAreDescribed},
		{"tables are created and extended", tablesAreCreated},
		{"a changed table is bound again", changedTableIsBound},
		{"every type comes back as it was stored", typesRoundTrip},
		{"changes leave absent columns alone", absentColumnsStay},
		{"upserted rows are changed, or else inserted", upsertedRowsMayBeMissing},
		{"refusals name their fault and can be undone", refusalsAreUndone},
		{"savepoints nest", savepointsNest},
		{"a constraint check agrees with the table", constraintCheckAgrees},
		{"a locked row is waited for only briefly", lockedRowsAreNotWaitedFor},
		{"pages follow the key", pagesFollowTheKey},
		{"a page can have a prefix of the key, and some of the columns", pagesTakeAPrefix},
		{"dedup entries are stored and expire", dedupEntriesExpire},
		{"runs of ids are stored and deleted", dedupRunsAreStored},
		{"rejects keep any bytes", rejectsKeepBytes},
		{"rejects come in pages", rejectsComeInPages},
		{"settled rejects keep their outcomes", settledRejectsKeepOutcomes},
		{"outcomes come in pages", outcomesComeInPages},
		{"history has a ring for each kind", historyHasARingForEachKind},
		{"history is paged and filtered", historyIsPagedAndFiltered},
		{"erasing leaves other streams alone", erasingLeavesOtherStreams},
		{"erasing a fed table leaves the rest of its stream", erasingLeavesOtherTables},
	} {
		t.Run(test.name, func(t *testing.T) {
			f := &fixture{T: t, opener: open, features: features}
			f.db = f.open("suite")
			test.run(f)
		})
	}
}

// A fixture is a test with a server's access to the database.
type fixture struct {
	*testing.T
	opener   Opener
	features Features
	db       *database.DB
}

func (f *fixture) engine(namespace string) database.Engine {
	engine, err := f.opener(namespace)
	require.NoError(f, err)
	f.Cleanup(func() { require.NoError(f, engine.Close()) })
	return engine
}

func (f *fixture) open(namespace string) *database.DB { return database.New(f.engine(namespace)) }

// ownTable returns the quoted name of one of mergeq's tables in a namespace.
func (f *fixture) ownTable(namespace, name string) string {
	engine := f.engine(namespace)
	require.NoError(f, engine.Migrate(f.Context()))
	session, err := engine.Connect(f.Context())
	require.NoError(f, err)
	defer session.Release()
	shape, err := session.DescribeOwn(f.Context(), name)
	require.NoError(f, err)
	return shape.QuotedName
}

// exec commits statements, which a semicolon separates.
func (f *fixture) exec(statements string) {
	engine := f.engine("suite")
	require.NoError(f, engine.Migrate(f.Context()))
	session, err := engine.Begin(f.Context(), "exec")
	require.NoError(f, err)
	defer session.Release()
	for statement := range strings.SplitSeq(statements+"; COMMIT", ";") {
		_, err = session.ExecContext(f.Context(), statement)
		require.NoError(f, err, statement)
	}
}

// commit runs fn in a transaction on an entry that is named after the test.
func (f *fixture) commit(fn func(*database.Tx)) { f.commitOn(f.Name(), fn) }

func (f *fixture) commitOn(stream string, fn func(*database.Tx)) {
	tx, err := f.db.Begin(f.Context(), stream)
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
func (f *fixture) rows(t *table.Table, limit int) []table.Row {
	return f.pages(t, database.PageQuery{Limit: limit})
}

// pages reads a query's page and all that follow it.
func (f *fixture) pages(t *table.Table, query database.PageQuery) []table.Row {
	var rows []table.Row
	for {
		before := len(rows)
		require.NoError(f, f.db.Page(f.Context(), t, query, func(b database.Bookmark) bool {
			query.After = b
			rows = append(rows, b.Row)
			return true
		}))
		require.LessOrEqual(f, len(rows)-before, query.Limit)
		if len(rows) == before {
			return rows
		}
	}
}
