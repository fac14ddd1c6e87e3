package database

import (
	"context"
	"fmt"
	"time"

	"mergeq/database/backend"
	"mergeq/internal/plural"
	"mergeq/table"
)

// A DedupRun is a set of remembered ids and idempotency keys, packed into pages. Package dedup says what those hold.
type DedupRun = backend.DedupRun

// The states of a DedupRun.
const (
	RunLive     = backend.RunLive
	RunBuilding = backend.RunBuilding
	RunRetired  = backend.RunRetired
)

// A DedupPage is a part of a run. Its Number may be negative.
type DedupPage struct {
	Run    int64
	Number int
	Data   string
}

// The columns of a page's row are its stream, run, number and data, in that order.
const (
	pageDataColumn = 3
	pageWidth      = 4
)

func scanDedupRun(row backend.Scanner) (DedupRun, error) {
	var r DedupRun
	err := row.Scan(&r.ID, &r.State, &r.Pages, &r.Entries, &r.Oldest, &r.Newest, &r.Touched)
	return r, err
}

func (s *session) dedupRuns(ctx context.Context, stream string) ([]DedupRun, error) {
	query := s.sql.SelectDedupRuns(stream)
	runs, err := backend.Collect(ctx, s, scanDedupRun, query.SQL, query.Args...)
	if err != nil {
		return nil, fmt.Errorf("database: list the runs of ids: %w", err)
	}
	return runs, nil
}

// DedupRuns returns a stream's runs, in any order.
func (db *DB) DedupRuns(ctx context.Context, name string) ([]DedupRun, error) {
	return read(ctx, db, db.engine.Connect, func(ctx context.Context, s *session) ([]DedupRun, error) {
		return s.dedupRuns(ctx, name)
	})
}

// DedupRuns returns the stream's runs, in any order.
func (r *LedgerReader) DedupRuns(ctx context.Context) ([]DedupRun, error) {
	return r.session.dedupRuns(ctx, r.Name)
}

// LoadDedupPages fills in the data of some pages, each named once. It is an error if one is missing.
func (r *LedgerReader) LoadDedupPages(ctx context.Context, pages []DedupPage) error {
	if len(pages) == 0 {
		return nil
	}
	rows := pageRows(r.Name, pages)
	found := 0
	err := r.session.Load(ctx, r.session.own.dedupPages, []int{pageDataColumn}, rows, false, func(i int) {
		pages[i].Data = rows[i][pageDataColumn].S
		found++
	})
	if err != nil {
		return fmt.Errorf("database: look up ids: %w", err)
	}
	if found != len(pages) {
		return fmt.Errorf("database: mergeq's table %q lacks %s of %s", backend.DedupPages, plural.Count(len(pages)-found, "page"), r.Name)
	}
	return nil
}

// AddDedupPages stores new pages.
func (l *Ledger) AddDedupPages(ctx context.Context, pages []DedupPage) error {
	_, err := l.rows.Store(ctx, l.session.own.dedupPages, table.Changes{Inserted: pageRows(l.Name, pages)})
	if err != nil {
		return fmt.Errorf("database: store ids: %w", err)
	}
	return nil
}

func pageRows(stream string, pages []DedupPage) []table.Row {
	rows := make([]table.Row, len(pages))
	values := make([]table.Value, 0, len(pages)*pageWidth)
	for i, page := range pages {
		values = append(values, table.S(stream), table.N(page.Run), table.N(int64(page.Number)), table.S(page.Data))
		rows[i] = values[i*pageWidth:]
	}
	return rows
}

// SaveDedupRun inserts or replaces a run's own row.
func (l *Ledger) SaveDedupRun(ctx context.Context, run DedupRun) error {
	return l.session.exec(ctx, l.session.sql.SaveDedupRun(l.Name, run))
}

// DeleteDedupRuns deletes some runs, at least one, with their pages.
func (l *Ledger) DeleteDedupRuns(ctx context.Context, ids []int64) error {
	return l.session.exec(ctx, l.session.sql.DeleteDedupRuns(l.Name, ids)...)
}

// DeleteDedupPages deletes a run's pages from a number on.
func (l *Ledger) DeleteDedupPages(ctx context.Context, run int64, first int) error {
	return l.session.exec(ctx, l.session.sql.DeleteDedupPages(l.Name, run, first))
}

// LegacyKeysUntil returns a time that none of the idempotency keys that format 1 stored
// as dedup entries is later than. It reports false if the stream had no such entry.
func (r *LedgerReader) LegacyKeysUntil() (time.Time, bool) {
	if r.Checkpoint.LegacyKeysUntil == nil {
		return time.Time{}, false
	}
	return time.UnixMicro(*r.Checkpoint.LegacyKeysUntil), true
}
