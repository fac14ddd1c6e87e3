package inspect

import (
	"context"
	"errors"
	"slices"

	"mergeq/database"
	"mergeq/service/apply"
	"mergeq/service/catalog"
	"mergeq/service/checkpoint"
	"mergeq/service/dedup"
	"mergeq/service/fault"
	"mergeq/service/mempool"
	"mergeq/table"
)

// pendingAttempts allows for updates, trims and new definitions that overtake the read.
const pendingAttempts = 5

// Pending returns the row with a key as it will be once its queued writes are applied, paused
// ones too, and reserves its memory. It reads the row and the checkpoint at one moment, and folds
// the later records in memory. So it takes no lock, and cannot foresee constraints or triggers.
func (s *Service) Pending(ctx context.Context, name string, key []string, reservation *mempool.Reservation) (Page, error) {
	release, err := s.slots.pendingOfTable.acquire(ctx, name)
	if err != nil {
		return Page{}, err
	}
	defer release()
	// If the table is locked, the read waits here, where it holds up no other table.
	if _, err := s.catalog.FreshTable(ctx, name); err != nil {
		return Page{}, err
	}
	if err := s.slots.pending.Acquire(ctx, 1); err != nil {
		return Page{}, err
	}
	defer s.slots.pending.Release(1)

	var page Page
	err = s.memoryWaiter.run(ctx, reservation, func(memory *pageMemory) (err error) {
		page, err = s.readPendingWithRetries(ctx, name, key, reservation)
		if err != nil {
			return err
		}
		if len(page.Rows) > 0 && !memory.addRow(page.Rows[0]) {
			page.Rows = nil // The waiter waits for the memory, and then reads again.
		}
		return nil
	})
	if err != nil {
		return Page{}, err
	}
	return page, nil
}

// readPendingWithRetries starts the read again while it lacks memory, or other work overtakes it.
func (s *Service) readPendingWithRetries(
	ctx context.Context, name string, key []string, reservation *mempool.Reservation,
) (page Page, err error) {
	for range pendingAttempts {
		err = apply.RetryWithMemory(ctx, reservation, func() (err error) {
			page, err = s.readPending(ctx, name, key, reservation)
			return err
		})
		if !mayBeOvertaken(err) {
			break
		}
	}
	return page, err
}

// mayBeOvertaken reports whether a read's error can come from its holding no lock. The log may have been
// trimmed since the snapshot, or have got a record of a definition that is newer than the read's.
func mayBeOvertaken(err error) bool {
	_, unreadable := errors.AsType[*catalog.Unreadable](err)
	return unreadable || errors.Is(err, checkpoint.ErrLogMoved) || fault.Is(err, fault.Gap)
}

// readPending reads a row, and applies to it in memory the records that followed its checkpoint.
func (s *Service) readPending(ctx context.Context, name string, keyParts []string, reservation *mempool.Reservation) (Page, error) {
	t, err := s.catalog.FreshTable(ctx, name)
	if err != nil {
		return Page{}, err
	}
	stream := t.Stream
	keyRow, key, err := parseKey(t.Table, keyParts)
	if err != nil {
		return Page{}, err
	}

	store := &pendingStore{db: s.db, stream: stream, table: t.Table, dedupEntries: map[string]database.DedupEntry{}}
	var cp database.Checkpoint
	err = s.db.Snapshot(ctx, stream.Name, func(ctx context.Context, view *database.View) error {
		cp = checkpoint.Resumed(view.Checkpoint)
		return store.fill(ctx, view, keyRow, key)
	})
	if err != nil {
		return Page{}, err
	}

	isFilling := func(at database.PartitionCheckpoint) bool { return !at.Tables[name].Fill.Empty() }
	if slices.ContainsFunc(cp.Partitions, isFilling) {
		return Page{}, fault.New(fault.Backlog, "%s has still to be filled from its stream's log: update it first", name)
	}

	// The log is described after the snapshot, so that it reaches at least as far as the checkpoint.
	log, err := checkpoint.Describe(ctx, s.queue, stream.Topic)
	if err != nil {
		return Page{}, err
	}
	if err := log.Check(&cp); err != nil {
		return Page{}, err
	}
	backlog := checkpoint.Backlog{Log: &log, Checkpoint: &cp, Ends: log.Ends()}
	job := apply.Job{
		Router: stream.Router, RouterFor: s.catalog.Revisions(stream, &cp).RouterFor,
		Receives: apply.ReceiversAt(&cp), OnlyTable: name, OnlyKey: key,
		Source: backlog.Read, From: cp.Partitions,
		Budget: apply.Budget{Bytes: s.batchBytes, StoreWhenFull: true}, Memory: reservation, DedupCache: s.dedupCache,
	}
	db := apply.Database{Rows: store, Ledger: store, Dedup: dedup.Storage{Snapshot: dedup.Snapshots(s.db, stream.Name)}}
	if _, err := apply.Run(ctx, db, job); err != nil {
		return Page{}, err
	}

	page := Page{Table: t.Table}
	if store.row != nil {
		page.Rows = []table.Row{store.row}
	}
	return page, nil
}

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
