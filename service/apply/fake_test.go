package apply

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"mergeq/database"
	"mergeq/merger"
	"mergeq/queue"
	"mergeq/service/dedup"
	"mergeq/service/dedup/deduptest"
	"mergeq/table"
)

// The columns of counterTable.
const (
	columnK = iota
	columnN
	columnV
)

// counterTable has the key k, the sum n, and v, which is overwritten. Each option may change that.
func counterTable(t *testing.T, options ...func(*table.Definition, *table.Shape)) *table.Table {
	t.Helper()
	definition := table.Definition{
		Columns:        []table.ColumnDefinition{{Name: "k"}, {Name: "n", Merge: "sum"}, {Name: "v"}},
		Ops:            []table.Op{table.Merge, table.Update, table.Delete},
		StreamSettings: table.StreamSettings{DedupWindow: table.Duration(time.Hour)},
	}
	shape := table.Shape{
		PrimaryKey: []string{"k"},
		Unique:     [][]string{{"k"}},
		Fields:     []table.Field{{Name: "k", Type: table.Int}, {Name: "n", Type: table.Int}, {Name: "v", Type: table.Int}},
	}
	for _, option := range options {
		option(&definition, &shape)
	}
	bound, err := merger.Bind(definition, &shape)
	require.NoError(t, err)
	return bound
}

func versioned(d *table.Definition, _ *table.Shape) {
	d.Version = "v"
}

// computedDefault gives n a default that only the database can work out. In a fakeDatabase that is 100.
func computedDefault(_ *table.Definition, s *table.Shape) {
	s.Fields[columnN].Default = "compute()"
}

// recordsOf returns a record for each text, at consecutive offsets.
func recordsOf(texts ...string) []queue.Record {
	records := make([]queue.Record, len(texts))
	for i, text := range texts {
		records[i] = queue.Record{Offset: int64(i), Time: time.Unix(int64(i), 0), Value: []byte(text)}
	}
	return records
}

// jobOf returns a job with ample room.
func jobOf(bound *table.Table, records []queue.Record) Job {
	return Job{Router: bound.Router(), Source: Records(records), Budget: Budget{Bytes: 1 << 20}}
}

// fakeContents is what a fakeDatabase holds, and what a savepoint restores.
type fakeContents struct {
	rows    map[int64]table.Row
	entries map[string]database.DedupEntry
	runs    *deduptest.Ledger
	// rejects holds the offset, index and reason of each reject, and rejectedWrites its text.
	rejects, rejectedWrites []string
}

// A fakeDatabase holds a counterTable in memory, and has every optional ability.
type fakeDatabase struct {
	fakeContents

	// refuse, if set, is asked before a row is stored, and skip before it is stored or deleted.
	refuse func(table.Row) error
	skip   func(key int64) bool
	// check, if set, returns the reason why a constraint on n would refuse a row, or "".
	check               func(table.Row) string
	triggers, hidesRows bool

	// calls lists the loads and stores, also those that were undone, each with the keys of its rows.
	calls []fakeCall
}

type fakeCall struct {
	kind string
	keys []int64
}

func newFakeDatabase() *fakeDatabase {
	return &fakeDatabase{fakeContents: fakeContents{rows: map[int64]table.Row{}, entries: map[string]database.DedupEntry{}, runs: deduptest.New()}}
}

func (f *fakeDatabase) database() Database {
	return Database{Rows: f, Ledger: f, Dedup: dedup.Storage{Ledger: f.runs}, Savepoints: f}
}

func (f *fakeDatabase) mustRun(t *testing.T, job Job) Result {
	t.Helper()
	result, err := Run(t.Context(), f.database(), job)
	require.NoError(t, err)
	return result
}

func (f *fakeDatabase) put(k, n int64) {
	f.rows[k] = table.Row{table.N(k), table.N(n), table.NullValue}
}

// column returns one column of every row, by key.
func (f *fakeDatabase) column(column int) map[int64]int64 {
	values := map[int64]int64{}
	for k, row := range f.rows {
		values[k] = row[column].N
	}
	return values
}

// keysOf returns the keys of each call of a kind.
func (f *fakeDatabase) keysOf(kind string) (keys [][]int64) {
	for _, call := range f.calls {
		if call.kind == kind {
			keys = append(keys, call.keys)
		}
	}
	return keys
}

func (f *fakeDatabase) note(kind string, rows []table.Row) {
	if len(rows) == 0 {
		return
	}
	call := fakeCall{kind: kind}
	for _, row := range rows {
		call.keys = append(call.keys, row[columnK].N)
	}
	f.calls = append(f.calls, call)
}

func (f *fakeDatabase) Load(_ context.Context, _ *table.Table, columns []int, rows []table.Row, found func(int)) error {
	f.note("load", rows)
	for i, row := range rows {
		if stored, ok := f.rows[row[columnK].N]; ok {
			for _, column := range columns {
				row[column] = stored[column]
			}
			found(i)
		}
	}
	return nil
}

func (f *fakeDatabase) Store(_ context.Context, _ *table.Table, changes table.Changes) (table.RowCounts, error) {
	f.note("delete", changes.Deleted)
	f.note("change", changes.Changed)
	f.note("upsert", changes.Upserted)
	f.note("insert", changes.Inserted)

	skipped := func(row table.Row) bool { return f.skip != nil && f.skip(row[columnK].N) }
	var counts table.RowCounts
	for _, row := range changes.Deleted {
		if !skipped(row) {
			delete(f.rows, row[columnK].N)
			counts.Deleted++
		}
	}
	for _, row := range slices.Concat(changes.Changed, changes.Upserted, changes.Inserted) {
		if skipped(row) {
			continue
		}
		if err := f.storeRow(row, &counts); err != nil {
			return counts, err
		}
	}
	if counts.Total() < changes.Counts().Total() {
		return counts, database.ErrSkipped
	}
	return counts, nil
}

func (f *fakeDatabase) storeRow(row table.Row, counts *table.RowCounts) error {
	next := table.Row{row[columnK], table.N(100), table.NullValue}
	if stored, ok := f.rows[row[columnK].N]; ok {
		copy(next, stored)
		counts.Changed++
	} else {
		counts.Inserted++
	}
	for column, value := range row {
		if value.State != table.Absent {
			next[column] = value
		}
	}
	if f.check != nil && f.check(next) != "" {
		return &database.Refusal{Fault: database.OwnValues, Reason: f.check(next)}
	}
	if f.refuse != nil {
		if err := f.refuse(next); err != nil {
			return err
		}
	}
	f.rows[row[columnK].N] = next
	return nil
}

func (f *fakeDatabase) HasTriggers(context.Context, *table.Table) (bool, error) {
	return f.triggers, nil
}
func (f *fakeDatabase) HidesRows(context.Context, *table.Table) (bool, error) {
	return f.hidesRows, nil
}

func (f *fakeDatabase) ConstraintCheck(context.Context, *table.Table) (*database.ConstraintCheck, error) {
	if f.check == nil {
		return nil, nil
	}
	ask := func(_ context.Context, rows []table.Row, refused func(int, string)) error {
		f.note("check", rows)
		for i, row := range rows {
			if reason := f.check(row); reason != "" {
				refused(i, reason)
			}
		}
		return nil
	}
	return &database.ConstraintCheck{Columns: []int{columnN}, Ask: ask}, nil
}

func (f *fakeDatabase) LoadDedupEntries(_ context.Context, entries []*database.DedupEntry) error {
	for _, entry := range entries {
		if stored, ok := f.entries[entry.ID]; ok {
			*entry = stored
		}
	}
	return nil
}

func (f *fakeDatabase) StoreDedupEntries(_ context.Context, entries []*database.DedupEntry) error {
	for _, entry := range entries {
		if _, stored := f.entries[entry.ID]; stored != entry.Stored {
			return fmt.Errorf("the dedup entry %x has Stored = %t", entry.ID, entry.Stored)
		}
		f.entries[entry.ID] = database.DedupEntry{ID: entry.ID, At: entry.At, Data: entry.Data, Stored: true}
	}
	return nil
}

func (f *fakeDatabase) AddRejects(_ context.Context, rejects []database.Reject) error {
	for _, r := range rejects {
		f.rejects = append(f.rejects, fmt.Sprintf("%d.%d %s", r.Offset, r.Index, r.Error))
		f.rejectedWrites = append(f.rejectedWrites, r.Write)
	}
	return nil
}

func (f *fakeDatabase) Try(_ context.Context, fn func() error) error {
	before := f.fakeContents
	before.rows = maps.Clone(f.rows)
	before.entries = maps.Clone(f.entries)
	runsBefore := f.runs.Clone()
	err := fn()
	if err != nil {
		*f.runs = *runsBefore
		f.fakeContents = before
	}
	return err
}

// nowhere stands for a database that has no rows, keeps nothing and takes no time.
type nowhere struct{}

func (nowhere) Load(context.Context, *table.Table, []int, []table.Row, func(int)) error { return nil }
func (nowhere) LoadDedupEntries(context.Context, []*database.DedupEntry) error          { return nil }
func (nowhere) StoreDedupEntries(context.Context, []*database.DedupEntry) error         { return nil }
func (nowhere) AddRejects(context.Context, []database.Reject) error                     { return nil }

func (nowhere) Store(_ context.Context, _ *table.Table, changes table.Changes) (table.RowCounts, error) {
	return changes.Counts(), nil
}

// rowsOnly returns a Database with no savepoints, and a ledger that keeps nothing.
func rowsOnly(rows Rows) Database { return Database{Rows: rows, Ledger: nowhere{}} }
