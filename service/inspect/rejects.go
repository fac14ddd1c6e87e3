package inspect

import (
	"context"

	"mergeq/database"
	"mergeq/service/catalog"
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

// Rejects returns a page of rejects, and reserves their memory. It ends before the limit if they are large.
func (s *Service) Rejects(
	ctx context.Context, stream *catalog.Stream, query RejectQuery, reservation *mempool.Reservation,
) (RejectPage, error) {
	tally, err := s.db.TallyRejects(ctx, stream.Name)
	if err != nil {
		return RejectPage{}, err
	}
	if query.Key != nil {
		return s.rejectsOfKey(ctx, stream, query, tally.LastID, reservation)
	}
	if query.After >= tally.LastID {
		return RejectPage{RejectTally: tally}, nil
	}

	ids := database.RejectRange{First: query.After + 1, Last: tally.LastID}
	reserve := func(bytes int) error { return reservation.Ensure(rejectGrowth * bytes) }
	rejects, err := s.db.Rejects(ctx, stream.Name, ids, query.Limit, reserve)
	if err != nil {
		return RejectPage{}, err
	}
	more := len(rejects) > 0 && rejects[len(rejects)-1].ID < tally.LastID
	return RejectPage{Rejects: rejects, RejectTally: tally, More: more}, nil
}

// rejectsOfKey reads every reject up to an ID, since keys are not indexed and the tally needs them all.
func (s *Service) rejectsOfKey(
	ctx context.Context, stream *catalog.Stream, query RejectQuery, lastID int64, reservation *mempool.Reservation,
) (RejectPage, error) {
	matcher, err := stream.KeyMatcher(ctx, s.db.CollationKeys, query.Key)
	if err != nil {
		return RejectPage{}, err
	}
	var page RejectPage
	pageBytes := 0
	reserve := func(bytes int) error { return reservation.Ensure(rejectGrowth * (pageBytes + bytes)) }
	err = s.db.ScanRejects(ctx, stream.Name, lastID, reserve, func(rejects []Reject) error {
		matches, err := matcher.Filter(ctx, rejects)
		if err != nil {
			return err
		}
		for _, reject := range matches {
			page.Count++
			page.LastID = reject.ID
			switch {
			case reject.ID <= query.After:
				// It was on an earlier page.
			case len(page.Rejects) == query.Limit || pageBytes >= database.RejectPageBytes:
				page.More = true
			default:
				page.Rejects = append(page.Rejects, reject)
				pageBytes += reject.Size()
			}
		}
		return nil
	})
	if err != nil {
		return RejectPage{}, err
	}
	return page, nil
}
