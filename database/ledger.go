package database

import (
	"context"
	"fmt"

	"github.com/go-json-experiment/json"

	"mergeq/database/backend"
)

// A LedgerReader reads what mergeq keeps about one stream, as one transaction sees it.
type LedgerReader struct {
	Entry
	session *session
}

// A Ledger is the half of a Tx that changes what mergeq keeps about the stream.
// Callers change its Checkpoint in place, and Tx.Commit stores that.
type Ledger struct {
	LedgerReader
	// rows stores rejects and dedup entries in bulk.
	rows     *Rows
	watchdog *watchdog
	// declared is set once Declare has replaced the declaration.
	declared bool
	// group is nil unless the transaction is from BeginGroup.
	group *group
}

// openLedger reads a stream's entry, or returns ErrNoTable.
func openLedger(ctx context.Context, s *session, name string) (LedgerReader, error) {
	entries, err := selectEntries(ctx, s, backend.EntryQuery{Stream: &name})
	if err != nil {
		return LedgerReader{}, fmt.Errorf("database: read the checkpoint: %w", err)
	}
	if len(entries) == 0 {
		return LedgerReader{}, ErrNoTable
	}
	return LedgerReader{Entry: entries[0], session: s}, nil
}

// An Entry is a stream's declaration and checkpoint. It outlives a withdrawal and a purge.
type Entry struct {
	Name string
	// Generation grows with each change to the declaration.
	Generation int64
	Checkpoint Checkpoint

	// declaration is JSON, which most readers have no need to parse.
	declaration string
	// storedPartitions is the JSON that each partition's row had when it was read.
	storedPartitions []string
}

// saveEntry has the commit store the entry.
func (l *Ledger) saveEntry() error {
	if l.declared {
		l.session.execAtCommit(l.session.sql.SaveDeclaration(l.Name, l.Generation, l.declaration))
	}
	return l.saveCheckpoint()
}

// Entries returns every entry.
func (db *DB) Entries(ctx context.Context) ([]Entry, error) {
	return db.readEntries(ctx, backend.EntryQuery{})
}

// Entry returns one stream's entry, or ErrNoTable.
func (db *DB) Entry(ctx context.Context, name string) (Entry, error) {
	entries, err := db.readEntries(ctx, backend.EntryQuery{Stream: &name})
	if err != nil {
		return Entry{}, err
	}
	if len(entries) == 0 {
		return Entry{}, ErrNoTable
	}
	return entries[0], nil
}

// Generation returns a number that changes whenever a declaration does.
func (db *DB) Generation(ctx context.Context) (int64, error) {
	sums, err := readColumn[int64](ctx, db, db.engine.Dialect().SumGenerations())
	if err != nil {
		return 0, err
	}
	return sums[0], nil
}

func (db *DB) readEntries(ctx context.Context, query backend.EntryQuery) ([]Entry, error) {
	return read(ctx, db, db.engine.Connect, func(ctx context.Context, s *session) ([]Entry, error) {
		return selectEntries(ctx, s, query)
	})
}

// An entryRow is a stream's own row, or that of one of its partitions.
type entryRow struct {
	name        string
	partition   int
	generation  int64
	declaration string
	progress    string
}

func scanEntryRow(row backend.Scanner) (entryRow, error) {
	var r entryRow
	err := row.Scan(&r.name, &r.partition, &r.generation, &r.declaration, &r.progress)
	return r, err
}

// selectEntries puts entries together from their rows. One statement reads them all, so that even
// outside a transaction no entry has parts of two commits.
func selectEntries(ctx context.Context, s *session, query backend.EntryQuery) ([]Entry, error) {
	statement := s.sql.SelectEntries(query)
	rows, err := backend.Collect(ctx, s, scanEntryRow, statement.SQL, statement.Args...)
	if err != nil {
		return nil, err
	}
	var streams []entryRow
	partitions := map[string][]entryRow{}
	for _, row := range rows {
		if row.partition == backend.StreamRow {
			streams = append(streams, row)
		} else {
			partitions[row.name] = append(partitions[row.name], row)
		}
	}
	entries := make([]Entry, len(streams))
	for i, stream := range streams {
		entries[i], err = parseEntry(stream, partitions[stream.name])
		if err != nil {
			return nil, err
		}
	}
	return entries, nil
}

func parseEntry(stream entryRow, partitions []entryRow) (Entry, error) {
	var progress streamProgress
	if err := json.Unmarshal([]byte(stream.progress), &progress); err != nil {
		return Entry{}, err
	}
	// Taking a missing row for offset 0 would apply that partition's records again.
	if len(partitions) < progress.PartitionCount {
		return Entry{}, fmt.Errorf("the checkpoint of %s lacks the row of a partition: it has %d of %d",
			stream.name, len(partitions), progress.PartitionCount)
	}
	e := Entry{Name: stream.name, Generation: stream.generation, Checkpoint: progress.Checkpoint, declaration: stream.declaration}
	e.Checkpoint.Cover(len(partitions))
	e.storedPartitions = make([]string, len(partitions))
	for _, row := range partitions {
		if row.partition < 0 || row.partition >= len(partitions) {
			return Entry{}, fmt.Errorf("the checkpoint of %s lacks the row of a partition before %d", e.Name, row.partition)
		}
		if err := json.Unmarshal([]byte(row.progress), &e.Checkpoint.Partitions[row.partition]); err != nil {
			return Entry{}, err
		}
		e.storedPartitions[row.partition] = row.progress
	}
	return e, nil
}
