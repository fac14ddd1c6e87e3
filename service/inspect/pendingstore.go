package inspect

import (
	"context"
	"maps"
	"slices"

	"mergeq/database"
	"mergeq/service/apply"
	"mergeq/service/catalog"
	"mergeq/table"
)

// A pendingStore is the apply.Rows and apply.Ledger for one row, in memory. It only reads the database.
//
// Writes may come under earlier definitions, whose columns it matches by name. A value that
// only the database could tell, such as a default that it computes, counts as null.
type pendingStore struct {
	db     *database.DB
	stream *catalog.Stream
	table  *table.Table
	// row has the columns of the table. It is nil while there is no such row.
	row table.Row
	// dedupEntries holds, by ID, the entries that this read has stored, and the row's
	// remembered delete. They are used in place of the database's.
	dedupEntries map[string]database.DedupEntry
}

// fill reads the row and its remembered delete, which must be of the same moment as the checkpoint.
// Ids and idempotency keys can be read later, since each names the copy that took it.
func (s *pendingStore) fill(ctx context.Context, view *database.View, keyRow table.Row, key string) error {
	t := s.table
	rows, err := view.Find(ctx, t, keyRow)
	if err != nil {
		return err
	}
	if len(rows) > 0 {
		s.row = rows[0]
	}
	if t.VersionColumn == table.None {
		return nil // Only a table with a version remembers deletes.
	}
	tombstone := database.DedupEntry{ID: apply.TombstoneID(t, key)}
	if err := view.LoadDedupEntries(ctx, []*database.DedupEntry{&tombstone}); err != nil {
		return err
	}
	s.dedupEntries[tombstone.ID] = tombstone
	return nil
}

// clone returns a store with the same contents, whose changes leave s alone.
func (s *pendingStore) clone() *pendingStore {
	clone := *s
	clone.row = slices.Clone(s.row)
	clone.dedupEntries = maps.Clone(s.dedupEntries)
	return &clone
}

// equal reports whether two stores have the same row and the same remembered deletes.
func (s *pendingStore) equal(other *pendingStore) bool {
	return slices.Equal(s.row, other.row) && maps.Equal(s.dedupEntries, other.dedupEntries)
}

// bytes estimates the store's memory.
func (s *pendingStore) bytes() int {
	const storeSize, valueSize, entrySize = 128, 32, 1024 // A map has room for eight entries from its first.
	size := storeSize
	for _, value := range s.row {
		size += valueSize + len(value.S)
	}
	for _, entry := range s.dedupEntries {
		size += entrySize + len(entry.Data)
	}
	return size
}

// sameTarget reports whether a definition writes to the database's table that the row is in.
func (s *pendingStore) sameTarget(t *table.Table) bool {
	return t.Shape.QuotedName == s.table.Shape.QuotedName
}

// indexOf returns the index in the row of one of t's columns, or table.None.
func (s *pendingStore) indexOf(t *table.Table, column int) int {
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

// Load is only ever asked for the one row, since the job leaves out all other keys.
func (s *pendingStore) Load(_ context.Context, t *table.Table, columns []int, rows []table.Row, found func(int)) error {
	if s.row == nil || !s.sameTarget(t) {
		return nil
	}
	for _, column := range columns {
		rows[0][column] = table.NullValue
		if i := s.indexOf(t, column); i != table.None {
			rows[0][column] = s.row[i]
		}
	}
	found(0)
	return nil
}

func (s *pendingStore) Store(_ context.Context, t *table.Table, changes table.Changes) (table.RowCounts, error) {
	if !s.sameTarget(t) {
		return changes.Counts(), nil
	}
	if len(changes.Deleted) > 0 {
		s.row = nil
	}
	for _, row := range slices.Concat(changes.Changed, changes.Upserted, changes.Inserted) {
		s.set(t, row)
	}
	return changes.Counts(), nil
}

// set takes the values that a row of t has, on top of the defaults if there is no row yet.
func (s *pendingStore) set(t *table.Table, row table.Row) {
	isNew := s.row == nil
	if isNew {
		s.row = defaultRow(s.table)
	}
	for column, value := range row {
		if t.Open[column].IsKey && !isNew {
			continue // A row keeps the spelling of its key, which may differ from the write's in case.
		}
		i := s.indexOf(t, column)
		if i != table.None && value.State != table.Absent {
			s.row[i] = value.Clone()
		}
	}
}

// defaultRow returns a row with the defaults that are known without the database, and null elsewhere.
func defaultRow(t *table.Table) table.Row {
	row := t.WithInitial(make(table.Row, len(t.Open)))
	for i := range row {
		if row[i].State == table.Absent {
			row[i] = table.NullValue
		}
	}
	return row
}

func (s *pendingStore) LoadDedupEntries(ctx context.Context, entries []*database.DedupEntry) error {
	var unknown []*database.DedupEntry
	for _, entry := range entries {
		if known, ok := s.dedupEntries[entry.ID]; ok {
			*entry = known
		} else {
			unknown = append(unknown, entry)
		}
	}
	if len(unknown) == 0 {
		return nil
	}
	return s.db.Snapshot(ctx, s.stream.Name, func(ctx context.Context, view *database.View) error {
		return view.LoadDedupEntries(ctx, unknown)
	})
}

func (s *pendingStore) StoreDedupEntries(_ context.Context, entries []*database.DedupEntry) error {
	for _, entry := range entries {
		s.dedupEntries[entry.ID] = database.DedupEntry{ID: entry.ID, At: entry.At, Data: entry.Data, Stored: true}
	}
	return nil
}

// AddRejects does nothing, since a read sets no write aside.
func (*pendingStore) AddRejects(context.Context, []database.Reject) error { return nil }
