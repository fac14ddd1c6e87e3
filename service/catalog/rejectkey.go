package catalog

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"mergeq/database"
	"mergeq/service/fault"
	"mergeq/table"
)

// maxCollatedKeys bounds the keys that wait for the database together. One reject can hold any number of writes.
const maxCollatedKeys = 1000

// A KeyMatcher finds the rejects that have a write to the row with some key.
type KeyMatcher struct {
	collate table.CollateFunc
	rows    []soughtRow
}

// A soughtRow is a canonical key in one table.
type soughtRow struct {
	table *table.Table
	key   string
}

// KeyMatcher returns the matcher for the row with some key.
// On a shared stream, that row may be in any table whose key the parts can be.
func (s *Stream) KeyMatcher(ctx context.Context, collate table.CollateFunc, parts []string) (*KeyMatcher, error) {
	m := &KeyMatcher{collate: collate}
	var refusal error
	for _, t := range s.Router.Tables {
		row, _, err := t.ParseKey(parts)
		switch {
		case err == nil:
			key, err := t.CollateKey(ctx, collate, row)
			if err != nil {
				return nil, err
			}
			m.rows = append(m.rows, soughtRow{t, key})
		case s.Shared == nil:
			refusal = err
		case refusal == nil:
			refusal = fmt.Errorf("it must be the whole key of one of the stream's tables, and for %s, %w", t.Name, err)
		}
	}
	if len(m.rows) == 0 {
		return nil, fault.New(fault.InvalidParameter, "key: %w", cmp.Or(refusal, errors.New("the stream has no table")))
	}
	return m, nil
}

// Filter returns those of some rejects that match, in their order.
func (m *KeyMatcher) Filter(ctx context.Context, rejects []database.Reject) ([]database.Reject, error) {
	matched := make([]bool, len(rejects))
	for _, row := range m.rows {
		search := keySearch{soughtRow: row, collate: m.collate, matched: matched}
		if err := search.run(ctx, rejects); err != nil {
			return nil, err
		}
	}
	var matches []database.Reject
	for i := range rejects {
		if matched[i] {
			matches = append(matches, rejects[i])
		}
	}
	return matches, nil
}

// A keySearch looks through a page of rejects for one table's row.
type keySearch struct {
	soughtRow
	collate table.CollateFunc
	// matched is in step with the rejects.
	matched []bool
	// waiting holds the writes whose keys need the database, and owners the index of each one's reject.
	waiting []*table.Write
	owners  []int
}

func (s *keySearch) run(ctx context.Context, rejects []database.Reject) error {
	for i := range rejects {
		for w := range s.table.KeysIn(rejects[i].Write, rejects[i].QueuedAt) {
			if err := s.check(ctx, i, w); err != nil {
				return err
			}
			if s.matched[i] {
				break
			}
		}
	}
	return s.checkWaiting(ctx)
}

// check notes whether a write of the reject at an index has the key, now or in a later checkWaiting.
func (s *keySearch) check(ctx context.Context, reject int, w table.Write) error {
	if !s.table.NeedsCollating(&w) {
		s.compare(reject, w.Key)
		return nil
	}
	// The values may point into a decoder, which is reused.
	for i := range w.Cells {
		w.Cells[i].Value = w.Cells[i].Clone()
	}
	s.waiting = append(s.waiting, &w)
	s.owners = append(s.owners, reject)
	if len(s.waiting) < maxCollatedKeys {
		return nil
	}
	return s.checkWaiting(ctx)
}

func (s *keySearch) checkWaiting(ctx context.Context) error {
	if err := s.table.CollateKeys(ctx, s.collate, s.waiting); err != nil {
		return err
	}
	for i, w := range s.waiting {
		s.compare(s.owners[i], w.Key)
	}
	s.waiting = s.waiting[:0]
	s.owners = s.owners[:0]
	return nil
}

func (s *keySearch) compare(reject int, key string) {
	if key == s.key {
		s.matched[reject] = true
	}
}
