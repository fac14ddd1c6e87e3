package apply

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"mergeq/database"
	"mergeq/merger"
	"mergeq/queue"
	"mergeq/service/mempool"
	"mergeq/table"
)

// fullStore has a row for every key, whose last column holds one document.
type fullStore struct {
	nowhere
	document string
	// small is the first key with that document. Those below it have an empty one.
	small int64
	// held is the size of the documents that were loaded and kept since the last store, and mostHeld is its peak.
	held, mostHeld, changed int
}

func (s *fullStore) Load(_ context.Context, _ *table.Table, _ []int, rows []table.Row, found func(int)) error {
	for i, row := range rows {
		doc := &row[len(row)-1]
		*doc = table.S(s.document)
		if row[0].N < s.small {
			*doc = table.S("{}")
		}
		found(i)
		s.held += len(doc.S)
	}
	s.mostHeld = max(s.mostHeld, s.held)
	return nil
}

func (s *fullStore) Store(_ context.Context, _ *table.Table, changes table.Changes) (table.RowCounts, error) {
	s.held, s.changed = 0, s.changed+len(changes.Changed)
	return changes.Counts(), nil
}

func patchedTable(t *testing.T) *table.Table {
	bound, err := merger.Bind(table.Definition{Columns: []table.ColumnDefinition{{Name: "doc", Merge: "patch"}}}, &table.Shape{
		PrimaryKey: []string{"k"}, Unique: [][]string{{"k"}}, Fields: []table.Field{{Name: "k", Type: table.Int}, {Name: "doc", Type: table.JSON}},
	})
	require.NoError(t, err)
	return bound
}

// patches returns records whose writes each go to another key.
func patches(records, writes int) (all []queue.Record) {
	for i := range records {
		record := queue.Record{Offset: int64(i)}
		for j := range writes {
			record.Value = fmt.Appendf(record.Value, `{"k":%d,"doc":{"a":1}}`, i*writes+j)
		}
		all = append(all, record)
	}
	return all
}

func TestShortWritesToLargeValuesKeepToTheBudget(t *testing.T) {
	const documentBytes, budget = 10_000, 4 << 20
	// The small values come first, so that the portions have grown when the large ones are met.
	store := &fullStore{small: 3000, document: `{"text":"` + strings.Repeat("x", documentBytes) + `"}`}
	result, err := Run(t.Context(), rowsOnly(store), Job{Router: patchedTable(t).Router(), Source: Records(patches(1, 5000)), Budget: Budget{Bytes: budget, StoreWhenFull: true}})
	require.NoError(t, err)
	require.EqualValues(t, 5000, result.Rows.Changed)
	require.Less(t, store.mostHeld, budget)
}

func TestABudgetEndsAJobAtAnyWrite(t *testing.T) {
	for name, test := range map[string]struct {
		budget Budget
		writes int
	}{
		"memory":          {Budget{Bytes: 1}, 1},
		"time":            {Budget{Bytes: 1, Time: 1, Writes: 1, StoreWhenFull: true}, 1},
		"writes":          {Budget{Bytes: 1 << 20, Writes: 70}, 70},
		"a record's end":  {Budget{Bytes: 1 << 20, Writes: 100}, 100},
		"memory, spilled": {Budget{Bytes: 1, StoreWhenFull: true}, 150},
		"just enough":     {Budget{Bytes: 1 << 20, Writes: 150}, 150},
	} {
		t.Run(name, func(t *testing.T) {
			store := &fullStore{document: "{}"}
			result, err := Run(t.Context(), rowsOnly(store), Job{Router: patchedTable(t).Router(), Source: Records(patches(3, 50)), Budget: test.budget})
			require.NoError(t, err)
			require.Equal(t, test.writes, store.changed)
			require.EqualValues(t, test.writes/50, result.Records)
			require.EqualValues(t, (test.writes-1)/50, result.Last[0].Offset)
			require.Equal(t, test.writes%50, result.Last[0].Partial.Writes)
			require.Equal(t, test.writes == 150, result.Finished)
		})
	}
}

// slowStore takes a while for each row that it stores, and refuses them all if asked to.
type slowStore struct {
	nowhere
	perRow  time.Duration
	refuses bool
}

func (s slowStore) Store(ctx context.Context, _ *table.Table, changes table.Changes) (table.RowCounts, error) {
	rows := len(changes.Inserted)
	if s.refuses && rows > 0 {
		time.Sleep(s.perRow)
		return table.RowCounts{}, &database.Refusal{Fault: database.Trigger}
	}
	select {
	case <-time.After(time.Duration(rows) * s.perRow):
		return changes.Counts(), nil
	case <-ctx.Done():
		return table.RowCounts{}, ctx.Err()
	}
}

func TestAJobKeepsToItsTimeInsideOneRecord(t *testing.T) {
	const limit = 5 * time.Second
	job := Job{Router: patchedTable(t).Router(), Source: Records(patches(1, 2000)), Budget: Budget{Bytes: 48 << 20, Time: limit}}
	synctest.Test(t, func(t *testing.T) {
		started := time.Now()
		result, err := Run(t.Context(), rowsOnly(slowStore{perRow: 10 * time.Millisecond, refuses: true}), job)
		require.NoError(t, err)
		require.Less(t, time.Since(started), limit)
		require.Positive(t, result.Rejected)
		require.EqualValues(t, result.Rejected, result.Last[0].Partial.Writes)

		started = time.Now()
		result, err = Run(t.Context(), rowsOnly(slowStore{perRow: 10 * time.Millisecond}), job)
		require.ErrorIs(t, err, ErrTooLong)
		require.Equal(t, limit, time.Since(started))
		require.Equal(t, 2000, result.Attempted)

		job.Budget.Writes = 1
		_, err = Run(t.Context(), rowsOnly(slowStore{perRow: time.Minute}), job)
		require.NoError(t, err, "one write cannot be made smaller")
	})
}

func TestAJobWaitsForMemoryOnlyWhenItHoldsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := mempool.New(1 << 20)
		other, memory := pool.Reserve(), pool.Reserve()
		require.NoError(t, other.Ensure(1<<20))
		time.AfterFunc(time.Minute, other.Release)

		var errs []error
		err := RetryWithMemory(t.Context(), &memory, func() error {
			_, err := Run(t.Context(), rowsOnly(nowhere{}), Job{Router: patchedTable(t).Router(), Source: Records(patches(1, 10)), Budget: Budget{Bytes: 1 << 20}, Memory: &memory})
			errs = append(errs, err)
			return err
		})
		require.NoError(t, err)
		require.Len(t, errs, 2)
		require.ErrorIs(t, errs[0], mempool.ErrExhausted)
	})
}
