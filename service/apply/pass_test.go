package apply

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"mergeq/database"
	"mergeq/queue"
	"mergeq/table"
)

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

// applyAll runs jobs, each from where the last one ended, until the records are applied. The key 13 is refused.
func applyAll(t *testing.T, records []queue.Record, budget func() Budget) (fakeContents, Counts) {
	counter := counterTable(t)
	db := newFakeDatabase()
	db.refuse = func(row table.Row) error {
		if row[columnK].N == 13 {
			return &database.Refusal{Fault: database.Trigger}
		}
		return nil
	}
	var total Counts
	var at database.PartitionCheckpoint
	for at.Offset < int64(len(records)) {
		result, err := Run(t.Context(), db.database(), Job{
			Router: counter.Router(), Source: Records(records[at.Offset:]), From: []database.PartitionCheckpoint{at}, Budget: budget(),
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
	total.Rows = table.RowCounts{} // Each job that stores a row counts it.
	db.runs = nil                  // Each job stores its keys in a run of its own.
	return db.fakeContents, total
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
