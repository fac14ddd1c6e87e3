// Package deduptest has a dedup.Ledger in memory, for tests.
package deduptest

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"mergeq/database"
)

// A Ledger is one stream's runs. Make one with New.
type Ledger struct {
	Runs  map[int64]database.DedupRun
	Pages map[PageID]string
	// LegacyKeys holds the data of the keys that format 1 stored, by ID, and LegacyUntil the time of the last.
	LegacyKeys  map[string]string
	LegacyUntil time.Time
}

// A PageID names a page.
type PageID struct {
	Run    int64
	Number int
}

// New returns an empty Ledger.
func New() *Ledger {
	return &Ledger{Runs: map[int64]database.DedupRun{}, Pages: map[PageID]string{}, LegacyKeys: map[string]string{}}
}

// Clone returns a copy, to which a test can go back.
func (l *Ledger) Clone() *Ledger {
	return &Ledger{Runs: maps.Clone(l.Runs), Pages: maps.Clone(l.Pages), LegacyKeys: l.LegacyKeys, LegacyUntil: l.LegacyUntil}
}

// Entries counts the entries of the live runs.
func (l *Ledger) Entries() (count int) {
	for _, run := range l.Runs {
		if run.State == database.RunLive {
			count += run.Entries
		}
	}
	return count
}

// DedupRuns implements dedup.Reader.
func (l *Ledger) DedupRuns(context.Context) ([]database.DedupRun, error) {
	return slices.Collect(maps.Values(l.Runs)), nil
}

// LoadDedupPages implements dedup.Reader.
func (l *Ledger) LoadDedupPages(_ context.Context, pages []database.DedupPage) error {
	for i, page := range pages {
		data, ok := l.Pages[PageID{page.Run, page.Number}]
		if !ok {
			return fmt.Errorf("run %d has no page %d", page.Run, page.Number)
		}
		pages[i].Data = data
	}
	return nil
}

// LegacyKeysUntil implements dedup.Reader.
func (l *Ledger) LegacyKeysUntil() (time.Time, bool) { return l.LegacyUntil, len(l.LegacyKeys) > 0 }

// LoadDedupEntries implements dedup.Reader.
func (l *Ledger) LoadDedupEntries(_ context.Context, entries []*database.DedupEntry) error {
	for _, entry := range entries {
		entry.Data, entry.Stored = l.LegacyKeys[entry.ID]
	}
	return nil
}

// AddDedupPages implements dedup.Ledger.
func (l *Ledger) AddDedupPages(_ context.Context, pages []database.DedupPage) error {
	for _, page := range pages {
		id := PageID{page.Run, page.Number}
		if _, exists := l.Pages[id]; exists {
			return fmt.Errorf("run %d already has page %d", page.Run, page.Number)
		}
		l.Pages[id] = page.Data
	}
	return nil
}

// SaveDedupRun implements dedup.Ledger.
func (l *Ledger) SaveDedupRun(_ context.Context, run database.DedupRun) error {
	l.Runs[run.ID] = run
	return nil
}

// DeleteDedupRuns implements dedup.Ledger.
func (l *Ledger) DeleteDedupRuns(_ context.Context, ids []int64) error {
	for _, id := range ids {
		delete(l.Runs, id)
	}
	maps.DeleteFunc(l.Pages, func(id PageID, _ string) bool { return slices.Contains(ids, id.Run) })
	return nil
}

// DeleteDedupPages implements dedup.Ledger.
func (l *Ledger) DeleteDedupPages(_ context.Context, run int64, first int) error {
	maps.DeleteFunc(l.Pages, func(id PageID, _ string) bool { return id.Run == run && id.Number >= first })
	return nil
}
