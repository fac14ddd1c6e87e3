package database

// A shared stream keeps what became of each reject until its record leaves the log, so that a table that is filled
// later gets what the others got. A settled reject has the columns of an open one. Its write is the text that a retry
// applied, or empty after a discard, and its error is empty.

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"mergeq/database/backend"
	"mergeq/table"
)

// KeepRetried stores rejects as settled, each with the text that was applied for it.
func (l *Ledger) KeepRetried(ctx context.Context, rejects []Reject) error {
	var rows []table.Row
	for _, r := range rejects {
		if r.LogID == l.Checkpoint.LogID {
			r.Error = ""
			rows = append(rows, r.row(l.Name))
		}
	}
	_, err := l.rows.Store(ctx, l.session.own.settled, table.Changes{Inserted: rows})
	return err
}

// DiscardRejects is RemoveRejects for writes that will never be applied. A shared stream keeps their places.
func (l *Ledger) DiscardRejects(ctx context.Context, first, last int64) (int64, error) {
	return l.discardRejects(ctx, backend.RejectFilter{Stream: l.Name, Range: &RejectRange{First: first, Last: last}})
}

// DiscardRejectsByID is DiscardRejects for some IDs, at least one.
func (l *Ledger) DiscardRejectsByID(ctx context.Context, ids []int64) (int64, error) {
	return l.discardRejects(ctx, backend.RejectFilter{Stream: l.Name, IDs: ids})
}

func (l *Ledger) discardRejects(ctx context.Context, filter backend.RejectFilter) (int64, error) {
	if l.Checkpoint.Shared {
		if err := l.session.exec(ctx, l.session.sql.KeepDiscarded(filter, l.Checkpoint.LogID)); err != nil {
			return 0, fmt.Errorf("database: keep the places of rejects: %w", err)
		}
	}
	return l.removeRejects(ctx, filter)
}

// EraseCorrections turns the settled rejects with some IDs, at least one, into discarded ones.
func (l *Ledger) EraseCorrections(ctx context.Context, ids []int64) error {
	if err := l.session.exec(ctx, l.session.sql.EraseCorrections(l.Name, ids)); err != nil {
		return fmt.Errorf("database: erase corrections: %w", err)
	}
	return nil
}

// ScanSettled is ScanRejects for the settled ones.
func (db *DB) ScanSettled(
	ctx context.Context, name string, last int64, reserve func(bytes int) error, visit func([]Reject) error,
) error {
	return db.scanRejects(ctx, backend.RejectFilter{Stream: name, Settled: true}, last, reserve, visit)
}

// HasSettled reports whether a stream has a settled reject.
func (db *DB) HasSettled(ctx context.Context, name string) (bool, error) {
	found, err := readColumn[int](ctx, db, db.engine.Dialect().FindSettled(name))
	return len(found) > 0, err
}

// ExpireSettled deletes up to limit of a partition's settled rejects, and returns how many.
// It takes those before an offset, and those of a log that has been replaced.
func (l *Ledger) ExpireSettled(ctx context.Context, partition int, before int64, limit int) (int64, error) {
	start := Origin{LogID: l.Checkpoint.LogID, Partition: partition, Offset: before}
	count, err := l.session.execCount(ctx, l.session.sql.DeleteOldSettled(l.Name, start, limit))
	if err != nil {
		return 0, fmt.Errorf("database: expire settled rejects: %w", err)
	}
	return count, nil
}

// An Outcome is what became of a write that was rejected.
type Outcome struct {
	Place
	// QueuedAt tells the write's record from one that took its offset after the log was cut.
	QueuedAt time.Time
	// Correction is the text that a retry applied. It is empty if the reject is open or was discarded.
	Correction string

	// id and table are the reject's, and size is the length of its correction, which is loaded last.
	id    int64
	table string
	size  int
}

// maxOutcomes is how many open rejects, and how many settled ones, a call of Outcomes reads.
const maxOutcomes = 4096

// Outcomes returns, in the log's order, the outcomes that concern a table among some writes of a partition.
// If they are many, or hold more than RejectPageBytes, it returns those of a shorter range, and that range.
func (r *LedgerReader) Outcomes(ctx context.Context, tableName string, partition int, writes PlaceRange) ([]Outcome, PlaceRange, error) {
	query := backend.OutcomeQuery{
		Stream: r.Name, Table: tableName, Limit: maxOutcomes,
		From:      Origin{LogID: r.Checkpoint.LogID, Partition: partition, Offset: writes.From.Offset},
		FromIndex: writes.From.Index, EndOffset: writes.EndOffset(),
	}
	var outcomes []Outcome
	for _, settled := range []bool{false, true} {
		query.Settled = settled
		statement := r.session.sql.SelectOutcomes(query)
		page, err := backend.Collect(ctx, r.session, scanOutcome, statement.SQL, statement.Args...)
		if err != nil {
			return nil, writes, fmt.Errorf("database: read what became of rejects: %w", err)
		}
		if len(page) == maxOutcomes && page[len(page)-1].Before(writes.To) {
			// The page is full, so its last write may have further outcomes that were not read.
			writes.To = page[len(page)-1].Place
		}
		outcomes = append(outcomes, page...)
	}
	outcomes = decidingOutcomes(outcomes)
	writes = limitToPageBytes(writes, outcomes)
	outcomes = slices.DeleteFunc(outcomes, func(o Outcome) bool { return !writes.Contains(o.Place) })
	return outcomes, writes, r.loadCorrections(ctx, outcomes)
}

// limitToPageBytes ends a range after the write whose correction brings the size of some sorted outcomes to RejectPageBytes.
func limitToPageBytes(writes PlaceRange, outcomes []Outcome) PlaceRange {
	bytes := 0
	for i, outcome := range outcomes {
		startsNewWrite := i > 0 && outcomes[i-1].Before(outcome.Place)
		if bytes >= RejectPageBytes && startsNewWrite && outcome.Before(writes.To) {
			writes.To = outcome.Place
			break
		}
		bytes += outcome.size
	}
	return writes
}

func scanOutcome(row backend.Scanner) (Outcome, error) {
	var o Outcome
	err := row.Scan(&o.id, &o.Offset, &o.Index, timeScanner{&o.QueuedAt}, &o.table, &o.size)
	return o, err
}

// decidingOutcomes sorts outcomes, and keeps one for each write. A write has several if a replay rejected it again,
// or if one table refused its correction. That table's own outcome then decides, and otherwise the latest correction.
func decidingOutcomes(outcomes []Outcome) []Outcome {
	slices.SortFunc(outcomes, func(a, b Outcome) int {
		return cmp.Or(
			a.Compare(b.Place),
			a.QueuedAt.Compare(b.QueuedAt),
			cmp.Compare(b.table, a.table),               // The table's own outcome comes before those for all tables.
			cmp.Compare(min(b.size, 1), min(a.size, 1)), // One with a correction comes before those without.
			cmp.Compare(b.id, a.id),                     // The latest comes first.
		)
	})
	return slices.CompactFunc(outcomes, func(a, b Outcome) bool { return a.Place == b.Place && a.QueuedAt.Equal(b.QueuedAt) })
}

func (r *LedgerReader) loadCorrections(ctx context.Context, outcomes []Outcome) error {
	byID := map[int64]*Outcome{}
	for i := range outcomes {
		if outcomes[i].size > 0 {
			byID[outcomes[i].id] = &outcomes[i]
		}
	}
	if len(byID) == 0 {
		return nil
	}
	filter := backend.RejectFilter{Stream: r.Name, Settled: true, IDs: slices.Collect(maps.Keys(byID))}
	settled, err := r.session.collectRejects(ctx, filter, r.session.sql.SelectRejects(filter))
	if err != nil {
		return fmt.Errorf("database: read corrections: %w", err)
	}
	for _, reject := range settled {
		byID[reject.ID].Correction = reject.Write
	}
	return nil
}
