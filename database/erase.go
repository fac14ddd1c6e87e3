package database

import (
	"context"
	"fmt"

	"mergeq/database/backend"
)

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
