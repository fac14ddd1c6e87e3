package apply

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"mergeq/queue"
	"mergeq/table"
	"mergeq/target"
)

// fullStore has a row for every key, whose last column holds one document.
type fullStore struct {
	nowhere
	document string
	// held counts the rows loaded since the last store, and mostHeld is its peak.
	held, mostHeld, changed int
}

func (s *fullStore) Load(_ context.Context, _ *table.Table, _ []int, rows []table.Row, found func(int)) error {
	for i, row := range rows {
		row[len(row)-1] = table.S(s.document)
		found(i)
	}
	s.held += len(rows)
	s.mostHeld = max(s.mostHeld, s.held)
	return nil
}

func (s *fullStore) Store(_ context.Context, _ *table.Table, changes table.Changes) (table.RowCounts, error) {
	s.held, s.changed = 0, s.changed+len(changes.Changed)
	return changes.Counts(), nil
}

func patchedTable(t *testing.T) *table.Table {
	bound, err := table.Bind(table.Definition{Columns: []table.ColumnDefinition{{Name: "doc", Merge: table.Patch}}}, &table.Shape{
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
	store := &fullStore{document: `{"text":"` + strings.Repeat("x", documentBytes) + `"}`}
	result, err := Run(t.Context(), store, Job{Table: patchedTable(t), Source: Records(patches(1, 2000)), Budget: Budget{Bytes: budget}})
	require.NoError(t, err)
	require.EqualValues(t, 2000, result.Rows.Changed)
	require.Less(t, store.mostHeld*documentBytes, budget)
}

func TestABudgetEndsAJobAfterAWholeRecord(t *testing.T) {
	for name, test := range map[string]struct {
		budget  Budget
		records int
	}{
		"memory":          {Budget{Bytes: 1}, 1},
		"time":            {Budget{Bytes: 1, Time: 1, Spill: true}, 1},
		"memory, spilled": {Budget{Bytes: 1, Spill: true}, 3},
		"neither":         {Budget{Bytes: 1 << 20}, 3},
	} {
		t.Run(name, func(t *testing.T) {
			store := &fullStore{document: "{}"}
			result, err := Run(t.Context(), store, Job{Table: patchedTable(t), Source: Records(patches(3, 50)), Budget: test.budget})
			require.NoError(t, err)
			require.Equal(t, 50*test.records, store.changed)
			require.EqualValues(t, test.records-1, result.Last[0].Offset)
			require.Equal(t, test.records == 3, result.Finished)
		})
	}
}

// memoStore keeps memos, and no rows.
type memoStore struct {
	nowhere
	memos map[string]target.Memo
}

func (s memoStore) Recall(_ context.Context, memos []*target.Memo) error {
	for _, memo := range memos {
		if stored, ok := s.memos[memo.ID]; ok {
			*memo = stored
		}
	}
	return nil
}

func (s memoStore) Remember(_ context.Context, memos []*target.Memo) error {
	for _, memo := range memos {
		s.memos[memo.ID] = target.Memo{ID: memo.ID, At: memo.At, Data: memo.Data, Stored: true}
	}
	return nil
}

func TestIdempotencyKeysAloneDoNotEndAJob(t *testing.T) {
	const keys = 1000
	records := make([]queue.Record, 2*keys)
	for i := range records {
		records[i] = queue.Record{Offset: int64(i), IdempotencyKey: fmt.Sprint(i % keys), Value: []byte(`{"k":1,"doc":{"a":1}}`)}
	}
	job := Job{Table: patchedTable(t), Source: Records(records), Budget: Budget{Bytes: 32 * keys}}
	result, err := Run(t.Context(), memoStore{memos: map[string]target.Memo{}}, job)
	require.NoError(t, err)
	require.Equal(t, Counts{Records: 2 * keys, Writes: 2 * keys, Duplicates: keys, Rows: table.RowCounts{Inserted: 1}}, result.Counts)
}
