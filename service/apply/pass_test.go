package apply

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"mergeq/database"
	"mergeq/merger"
	"mergeq/queue"
	"mergeq/table"
)

// A ledger is a database of counters in memory. It refuses the key 13.
type ledger struct {
	sums    map[int64]int64
	memos   map[string]database.DedupEntry
	rejects []string
}

func (l *ledger) Load(_ context.Context, _ *table.Table, _ []int, rows []table.Row, found func(int)) error {
	for i, row := range rows {
		if sum, ok := l.sums[row[0].N]; ok {
			row[1] = table.N(sum)
			found(i)
		}
	}
	return nil
}

func (l *ledger) Store(_ context.Context, _ *table.Table, changes table.Changes) (table.RowCounts, error) {
	for _, row := range slices.Concat(changes.Changed, changes.Inserted) {
		if row[0].N == 13 {
			return table.RowCounts{}, &database.Refusal{Fault: database.Trigger}
		}
		l.sums[row[0].N] = row[1].N
	}
	return table.RowCounts{}, nil
}

func (l *ledger) LoadDedupEntries(ctx context.Context, memos []*database.DedupEntry) error {
	return memoStore{memos: l.memos}.LoadDedupEntries(ctx, memos)
}

func (l *ledger) StoreDedupEntries(ctx context.Context, memos []*database.DedupEntry) error {
	return memoStore{memos: l.memos}.StoreDedupEntries(ctx, memos)
}

func (l *ledger) AddRejects(_ context.Context, rejects []database.Reject) error {
	for _, r := range rejects {
		l.rejects = append(l.rejects, fmt.Sprint(r.Offset, r.Index, r.Write))
	}
	return nil
}

func (*ledger) HidesRows(context.Context, *table.Table) (bool, error) { return false, nil }
func (*ledger) ConstraintCheck(context.Context, *table.Table) (*database.ConstraintCheck, error) {
	return nil, nil
}

func (l *ledger) Try(_ context.Context, fn func() error) error {
	before := ledger{maps.Clone(l.sums), maps.Clone(l.memos), l.rejects}
	err := fn()
	if err != nil {
		*l = before
	}
	return err
}

// mixedRecords returns records with repeated and reused keys, copies by the queue, and bad writes.
func mixedRecords(r *rand.Rand) (records []queue.Record) {
	for offset := range int64(40) {
		record := queue.Record{Time: time.Unix(offset, 0), Producer: 1, Sequence: uint64(offset + 1)}
		for range 1 + r.IntN(12) {
			record.Value = fmt.Appendf(record.Value, []string{`{"k":%d,"n":1}`, `[{"k":%d,"n":1}]`, `{"k":%d,"n":"x"}`}[r.IntN(21)/10], r.IntN(20))
		}
		if r.IntN(2) == 0 {
			record.IdempotencyKey = fmt.Sprint(r.IntN(25))
		}
		switch kind := r.IntN(10); {
		case kind == 0:
			record.Value = append(record.Value, '{')
		case kind == 1 && offset > 0:
			record = records[r.IntN(len(records))]
		case kind == 2 && offset > 0:
			earlier := records[r.IntN(len(records))]
			record.Value, record.IdempotencyKey = earlier.Value, earlier.IdempotencyKey
		}
		record.Offset = offset
		records = append(records, record)
	}
	return records
}

// applyAll runs jobs, each from where the last one ended, until the records are applied.
func applyAll(t *testing.T, records []queue.Record, budget func() Budget) (*ledger, Counts) {
	counter, err := merger.Bind(
		table.Definition{StreamSettings: table.StreamSettings{DedupWindow: table.Duration(time.Hour)}, Columns: []table.ColumnDefinition{{Name: "n", Merge: "sum"}}},
		&table.Shape{PrimaryKey: []string{"k"}, Unique: [][]string{{"k"}}, Fields: []table.Field{{Name: "k", Type: table.Int}, {Name: "n", Type: table.Int}}})
	require.NoError(t, err)
	store := &ledger{sums: map[int64]int64{}, memos: map[string]database.DedupEntry{}}
	var total Counts
	var at database.PartitionCheckpoint
	for at.Offset < int64(len(records)) {
		result, err := Run(t.Context(), asDatabase(store), Job{
			Table: counter, Source: Records(records[at.Offset:]), From: []database.PartitionCheckpoint{at}, Budget: budget(),
		})
		require.NoError(t, err)
		require.Positive(t, result.Writes)
		total.Add(result.Counts)
		last := result.Last[0]
		at = database.PartitionCheckpoint{Offset: last.Offset, Partial: last.Partial, Producers: last.Producers}
		if last.Partial.Writes == 0 {
			at.Offset++
		}
	}
	return store, total
}

func TestWhereBatchesEndMakesNoDifference(t *testing.T) {
	for seed := range uint64(100) {
		r := rand.New(rand.NewPCG(seed, 0))
		records := mixedRecords(r)
		want, wantCounts := applyAll(t, records, func() Budget { return Budget{Bytes: 1 << 20} })
		got, gotCounts := applyAll(t, records, func() Budget { return Budget{Bytes: 1 << r.IntN(20), Writes: r.IntN(30)} })
		require.Equal(t, wantCounts, gotCounts, "seed %d", seed)
		require.Equal(t, want, got, "seed %d", seed)
	}
}
