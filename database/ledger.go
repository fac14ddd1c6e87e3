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

// KeepRevision stores a declaration that is being replaced, for the records that it accepted.
func (l *Ledger) KeepRevision(ctx context.Context, revision uint64, d Declaration) error {
	text, err := json.Marshal(d)
	if err != nil {
		return err
	}
	save := l.session.sql.SaveRevision(l.Name, int64(revision), string(text))
	if err := l.session.exec(ctx, save); err != nil {
		return fmt.Errorf("database: keep the earlier definition: %w", err)
	}
	return nil
}

// Revision returns a declaration that KeepRevision stored, or ErrNoRevision.
func (db *DB) Revision(ctx context.Context, name string, revision uint64) (Declaration, error) {
	texts, err := readColumn[string](ctx, db, db.engine.Dialect().SelectRevision(name, int64(revision)))
	if err != nil {
		return Declaration{}, err
	}
	if len(texts) == 0 {
		return Declaration{}, ErrNoRevision
	}
	return parseDeclaration(name, texts[0])
}

// Erase deletes up to limit each of the stream's rejects, dedup entries, events and revisions, so that
// no transaction holds its locks for long. It reports whether none are left. It never touches the
// user's rows. The rows of partitions go when a checkpoint without them is committed.
func (l *Ledger) Erase(ctx context.Context, limit int) (bool, error) {
	tables := []backend.OwnTable{
		backend.Rejects, backend.SettledRejects, backend.DedupEntries, backend.DedupRuns, backend.DedupPages, backend.History, backend.Revisions,
	}
	return l.erase(ctx, tables, limit, func(from backend.OwnTable) backend.Statement { return l.session.sql.Erase(from, l.Name, limit) })
}

// EraseTable is Erase for what belongs to one table of a shared stream: its remembered
// deletes, and the rejects that are for it alone, whether they are open or settled.
func (l *Ledger) EraseTable(ctx context.Context, name string, limit int) (bool, error) {
	l.watchdog.noteProgress()
	tables := []backend.OwnTable{backend.Rejects, backend.SettledRejects, backend.DedupEntries}
	return l.erase(ctx, tables, limit, func(from backend.OwnTable) backend.Statement {
		return l.session.sql.EraseTable(from, l.Name, name, limit)
	})
}

// erase runs a statement that deletes up to limit rows on each of some tables, and reports whether none reached that limit.
func (l *Ledger) erase(ctx context.Context, tables []backend.OwnTable, limit int, statement func(backend.OwnTable) backend.Statement) (bool, error) {
	done := true
	for _, from := range tables {
		count, err := l.session.execCount(ctx, statement(from))
		if err != nil {
			return false, fmt.Errorf("database: erase: %w", err)
		}
		if from == backend.Rejects {
			if err := l.noteRejectsDeleted(ctx, count); err != nil {
				return false, err
			}
		}
		if count == int64(limit) {
			done = false
		}
	}
	return done, nil
}
