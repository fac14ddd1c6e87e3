package inspect

import (
	"context"

	"mergeq/database"
	"mergeq/service/catalog"
	"mergeq/service/fault"
	"mergeq/service/mempool"
)

// rejectGrowth is the memory that reading and showing rejects takes, in multiples of their size:
// the driver's copy, ours, the names that a check for duplicates holds, and the answer.
const rejectGrowth = 6

// A Reject is a write that was set aside.
type Reject = database.Reject

// A RejectQuery asks for a page of rejects.
type RejectQuery struct {
	// After is the ID that the page follows.
	After int64
	Limit int
	// Key, unless nil, picks the rejects of one row. It has a value for each column of the key.
	Key []string
}

// A RejectPage is some of the rejects that a query picks, oldest first.
type RejectPage struct {
	Rejects []Reject
	// The tally covers all that the query picks, on any page. A new reject gets a higher ID
	// than all before it, so at most Count rejects can ever be found up to LastID.
	database.RejectTally
	More bool
}

// Rejects returns a page of rejects. It ends before the limit if they are large.
func (s *Service) Rejects(ctx context.Context, t *catalog.Stream, query RejectQuery, memory *mempool.Reservation) (RejectPage, error) {
	tally, err := s.db.TallyRejects(ctx, t.Name)
	if err != nil {
		return RejectPage{}, err
	}
	if query.Key != nil {
		return s.rejectsOfKey(ctx, t, query, tally.LastID, memory)
	}
	page := RejectPage{RejectTally: tally}
	if query.After >= tally.LastID {
		return page, nil
	}
	reserve := func(bytes int) error { return memory.Ensure(rejectGrowth * bytes) }
	page.Rejects, err = s.db.Rejects(ctx, t.Name, database.RejectRange{First: query.After + 1, Last: tally.LastID}, query.Limit, reserve)
	page.More = len(page.Rejects) > 0 && page.Rejects[len(page.Rejects)-1].ID < tally.LastID
	return page, err
}

// rejectsOfKey reads every reject up to an ID, since keys are not indexed and the tally needs them all.
func (s *Service) rejectsOfKey(ctx context.Context, t *catalog.Stream, query RejectQuery, lastID int64, memory *mempool.Reservation) (RejectPage, error) {
	_, key, err := t.Table.ParseKey(query.Key)
	if err != nil {
		return RejectPage{}, fault.New(fault.InvalidParameter, "key: %w", err)
	}
	var page RejectPage
	pageBytes := 0
	reserve := func(bytes int) error { return memory.Ensure(rejectGrowth * (pageBytes + bytes)) }
	err = s.db.ScanRejects(ctx, t.Name, lastID, reserve, func(rejects []Reject) error {
		for _, r := range rejects {
			if !t.Table.HasKey(r.Write, key) {
				continue
			}
			page.Count++
			page.LastID = r.ID
			switch {
			case r.ID <= query.After:
			case len(page.Rejects) == query.Limit || pageBytes >= database.RejectPageBytes:
				page.More = true
			default:
				page.Rejects = append(page.Rejects, r)
				pageBytes += r.Size()
			}
		}
		return nil
	})
	return page, err
}
