package inspect

import (
	"context"

	"mergeq/database"
	"mergeq/service/apply"
	"mergeq/service/fault"
	"mergeq/service/mempool"
	"mergeq/table"
)

const (
	// memoBytes is about the memory of one memo in a map.
	memoBytes = 200
	maxMemos  = 500_000
)

var errTooManyKeys = fault.New(fault.TooLarge, "more than %d queued requests with idempotency keys write to this row: update the table first", maxMemos)

// discardRejects is the part of an apply.Ledger for a read, which sets no write aside.
type discardRejects struct{}

func (discardRejects) AddRejects(context.Context, []database.Reject) error { return nil }

// A rowStore is the apply.Rows and apply.Ledger for one row, in memory. It only reads the database.
//
// Writes may come under earlier definitions, whose columns it matches by name. A value that
// only the database could tell, such as a default that it computes, counts as null.
type rowStore struct {
	discardRejects
	db     *database.DB
	table  *table.Table
	memory *mempool.Reservation
	// row is nil while there is none.
	row table.Row
	// memos hides those of the database.
	memos map[string]database.DedupEntry
}

func newRowStore(db *database.DB, t *table.Table, memory *mempool.Reservation) *rowStore {
	return &rowStore{db: db, table: t, memory: memory, memos: map[string]database.DedupEntry{}}
}

// fill reads the row and its remembered delete, which must be of the same moment as the checkpoint.
// Idempotency keys can be read later, since each names the record that took it.
func (s *rowStore) fill(ctx context.Context, view *database.View, key table.Row, canonical string) error {
	rows, err := view.Find(ctx, s.table, key)
	if err != nil {
		return err
	}
	if len(rows) > 0 {
		s.row = rows[0]
	}
	if s.table.VersionColumn == table.None {
		return nil
	}
	tombstone := database.DedupEntry{ID: apply.TombstoneID(s.table, canonical)}
	err = view.LoadDedupEntries(ctx, []*database.DedupEntry{&tombstone})
	s.memos[tombstone.ID] = tombstone
	return err
}

// place returns the index in the row of one of t's columns, or table.None.
func (s *rowStore) place(t *table.Table, column int) int {
	if t == s.table {
		return column
	}
	for i, c := range s.table.Open {
		if c.Name == t.Open[column].Name && c.Type == t.Open[column].Type {
			return i
		}
	}
	return table.None
}

func (s *rowStore) Load(_ context.Context, t *table.Table, columns []int, rows []table.Row, found func(int)) error {
	if s.row == nil || t.Shape.QuotedName != s.table.Shape.QuotedName {
		return nil
	}
	for _, column := range columns {
		rows[0][column] = table.NullValue
		if i := s.place(t, column); i != table.None {
			rows[0][column] = s.row[i]
		}
	}
	found(0)
	return nil
}

func (s *rowStore) Store(_ context.Context, t *table.Table, changes table.Changes) (table.RowCounts, error) {
	if t.Shape.QuotedName != s.table.Shape.QuotedName {
		return changes.Counts(), nil
	}
	if len(changes.Deleted) > 0 {
		s.row = nil
	}
	for _, rows := range [][]table.Row{changes.Changed, changes.Upserted, changes.Inserted} {
		for _, row := range rows {
			s.set(t, row)
		}
	}
	return changes.Counts(), nil
}

// set takes the values that a row of t has, on top of the defaults if there is no row yet.
func (s *rowStore) set(t *table.Table, row table.Row) {
	isNew := s.row == nil
	if isNew {
		s.row = s.table.WithInitial(make(table.Row, len(s.table.Open)))
		for i := range s.row {
			if s.row[i].State == table.Absent {
				s.row[i] = table.NullValue
			}
		}
	}
	for column, value := range row {
		if t.Open[column].IsKey && !isNew {
			continue // A row keeps the spelling of its key, which may differ from the write's in case.
		}
		if i := s.place(t, column); i != table.None && value.State != table.Absent {
			s.row[i] = value.Clone()
		}
	}
}

func (s *rowStore) LoadDedupEntries(ctx context.Context, memos []*database.DedupEntry) error {
	var unknown []*database.DedupEntry
	for _, memo := range memos {
		if known, ok := s.memos[memo.ID]; ok {
			*memo = known
		} else {
			unknown = append(unknown, memo)
		}
	}
	if len(unknown) == 0 {
		return nil
	}
	return s.db.Snapshot(ctx, s.table.Name, func(ctx context.Context, view *database.View) error {
		return view.LoadDedupEntries(ctx, unknown)
	})
}

func (s *rowStore) StoreDedupEntries(_ context.Context, memos []*database.DedupEntry) error {
	if len(s.memos)+len(memos) > maxMemos {
		return errTooManyKeys
	}
	for _, memo := range memos {
		s.memos[memo.ID] = database.DedupEntry{ID: memo.ID, At: memo.At, Data: memo.Data, Stored: true}
	}
	return s.memory.Add(memoBytes * len(memos))
}
