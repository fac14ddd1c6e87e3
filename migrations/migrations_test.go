package migrations_test

import (
	"database/sql"
	"fmt"
	"math"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/pressly/goose/v3"
	"github.com/stretchr/testify/require"

	"mergeq/database"
	"mergeq/database/databasetest"
	"mergeq/database/postgres"
	"mergeq/database/sqlite"
	"mergeq/migrations"
	"mergeq/test/testenv"
)

// format1Checkpoint has every field that format 1 stored.
const format1Checkpoint = `{"serial":3,"log_id":"log","partitions":[
	{"offset":9007199254740993,"paused":true,"last":{"offset":1,"time":"1970-01-01T00:00:01Z","hash":"18446744073709551615"}},
	{"offset":0},
	{"offset":5}
],"senders":[
	{"partition":2,"id":"18446744073709551615","at":"1970-01-01T00:00:02Z","highest":18446744073709551615},
	{"partition":0,"id":"7","at":"1970-01-01T00:00:03Z","highest":9,"holes":[{"from":2,"to":4}]},
	{"partition":2,"id":"1","at":"1970-01-01T00:00:04Z","highest":1}
],"seeks":4,"newest":"1970-01-01T00:00:05Z","last_success":"1970-01-01T00:00:06Z","last_claim":"1970-01-01T00:00:07Z",
"rejects":5,"last_reject_id":6,"events":7}`

func second(n int64) time.Time { return time.Unix(n, 0).UTC() }

var migratedCheckpoint = database.Checkpoint{
	Serial: 3, LogID: "log", Seeks: 4, Newest: second(5), LastSuccess: second(6), LastClaim: second(7),
	Rejects: 5, LastRejectID: 6, Events: 7,
	Partitions: []database.PartitionCheckpoint{
		{
			Offset: 1<<53 + 1, Paused: true, Last: &database.Mark{Offset: 1, Time: second(1), Hash: math.MaxUint64},
			Producers: []database.Producer{{ID: 7, At: second(3), Highest: 9, Holes: []database.Hole{{From: 2, To: 4}}}},
		},
		{Producers: []database.Producer{}},
		{Offset: 5, Producers: []database.Producer{
			{ID: math.MaxUint64, At: second(2), Highest: math.MaxUint64},
			{ID: 1, At: second(4), Highest: 1},
		}},
	},
}

func TestFormat1IsCarriedOverOnSQLite(t *testing.T) {
	path := filepath.Join(t.TempDir(), "tables.db")
	old := openSQL(t, "sqlite3", path)
	config := migrations.Config{Folder: "sqlite", Dialect: goose.DialectSQLite3, Prefix: "_old_"}
	require.NoError(t, migrations.RunFirst(t.Context(), old, config, 1))
	engine, err := sqlite.Open(path, "old")
	require.NoError(t, err)
	checkCarriedOver(t, old, "_old_", database.New(engine))
}

func TestFormat1IsCarriedOverOnPostgres(t *testing.T) {
	url := testenv.Postgres(t)
	old := openSQL(t, "pgx", url)
	_, err := old.ExecContext(t.Context(), "CREATE SCHEMA earlier")
	require.NoError(t, err)
	config := migrations.Config{Folder: "postgres", Dialect: goose.DialectPostgres, Prefix: "earlier."}
	require.NoError(t, migrations.RunFirst(t.Context(), old, config, 2))
	engine, err := postgres.Open(url, "earlier")
	require.NoError(t, err)
	checkCarriedOver(t, old, "earlier.", database.New(engine))

	// Under a publication FOR ALL TABLES, a table without a replica identity cannot be updated.
	var lacking string
	require.NoError(t, old.QueryRowContext(t.Context(), `SELECT coalesce(string_agg(relname, ', '), '') FROM pg_class c
		WHERE relnamespace = 'earlier'::regnamespace AND relkind = 'r' AND relreplident <> 'f'
			AND NOT EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisprimary)`).Scan(&lacking))
	require.Empty(t, lacking)
}

func openSQL(t *testing.T, driver, source string) *sql.DB {
	db, err := sql.Open(driver, source)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, db.Close()) })
	return db
}

// checkCarriedOver stores checkpoints as a server of format 1 does, and reads them through db, which migrates.
func checkCarriedOver(t *testing.T, old *sql.DB, prefix string, db *database.DB) {
	tables := prefix + "tables"
	defer func() { require.NoError(t, db.Close()) }()
	_, err := old.ExecContext(t.Context(), "INSERT INTO "+tables+" (name, checkpoint) VALUES ('full', '"+format1Checkpoint+`'),
		('new', '{}'), ('embedded', '{"serial":1,"log_id":"","partitions":[{"offset":8}]}')`)
	require.NoError(t, err)

	history := storeFormat1History(t, old, prefix)

	checkpoints, err := db.Checkpoints(t.Context())
	require.NoError(t, err)
	require.Equal(t, map[string]*database.Checkpoint{
		"full":     &migratedCheckpoint,
		"new":      {},
		"busy":     {Events: format1Events, EventsByKind: map[string]int64{"seek": 2, "update": 998}},
		"embedded": {Serial: 1, Partitions: []database.PartitionCheckpoint{{Offset: 8, Producers: []database.Producer{}}}},
	}, checkpoints)

	checkHistoryIsCarriedOver(t, db, history)

	// This is how each transaction of format 1 starts.
	_, err = old.ExecContext(t.Context(), "SELECT name, revision, declaration, checkpoint FROM "+tables)
	require.ErrorContains(t, err, "checkpoint", "a server of format 1 must stop")

	_, err = old.ExecContext(t.Context(), "DELETE FROM "+prefix+"partition_checkpoints WHERE partition_number = 2")
	require.NoError(t, err)
	_, err = db.Entry(t.Context(), "full")
	require.ErrorContains(t, err, "it has 2 of 3", "the migration must count the partitions")
}

// format1Events is how many events the table busy has had, which is enough for its one ring to have wrapped.
const format1Events = 1500

// storeFormat1History gives the table busy a full ring of updates, with two seeks. It returns the events, newest first.
func storeFormat1History(t *testing.T, old *sql.DB, prefix string) []jsontext.Value {
	var events []jsontext.Value
	var rows []string
	for number := format1Events; number > format1Events-1000; number-- {
		event := fmt.Sprintf(`{"kind":"update","writes":%d}`, number)
		if number == 501 || number == 1200 {
			event = fmt.Sprintf(`{"kind":"seek","skipped":%d,"note":"\"kind\":\"update\" \u0000"}`, number)
		}
		events = append(events, jsontext.Value(event))
		rows = append(rows, fmt.Sprintf("('busy', %d, %d, '%s')", number%1000, number, event))
	}
	_, err := old.ExecContext(t.Context(), fmt.Sprintf(`INSERT INTO %[1]stables (name, checkpoint) VALUES ('busy', '{"events":%d}');
		INSERT INTO %[1]shistory VALUES %[3]s`, prefix, format1Events, strings.Join(rows, ", ")))
	require.NoError(t, err)
	return events
}

// checkHistoryIsCarriedOver requires that busy has the events that were stored, and that only their own kind pushes them out.
func checkHistoryIsCarriedOver(t *testing.T, db *database.DB, stored []jsontext.Value) {
	read := func(kinds ...string) []jsontext.Value {
		page, err := db.History(t.Context(), "busy", database.HistoryQuery{Kinds: kinds, Limit: 2 * database.HistoryLength})
		require.NoError(t, err)
		return page.Events
	}
	add := func(kind string, count int) {
		tx, err := db.Begin(t.Context(), "busy")
		require.NoError(t, err)
		defer tx.Release()
		for n := range count {
			require.NoError(t, tx.AddEvent(databasetest.Event{Kind: kind, N: n}))
		}
		require.NoError(t, tx.Commit(t.Context()))
	}
	require.Equal(t, stored, read())
	seeks, updates := read("seek"), read("update")

	add("update", 3) // Two fill the ring, and the third takes the place of the oldest.
	require.Equal(t, updates[:len(updates)-1], read("update")[3:])
	add("update", database.HistoryLength)
	add("seek", 1)
	require.Len(t, seeks, 2)
	require.Equal(t, seeks, read("seek")[1:])
}
