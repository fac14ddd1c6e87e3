package admin

import (
	"context"
	"math"
	"slices"
	"time"

	"mergeq/client"
	"mergeq/database"
	"mergeq/queue"
	"mergeq/service/apply"
	"mergeq/service/catalog"
	"mergeq/service/checkpoint"
	"mergeq/service/fault"
	"mergeq/service/mempool"
	"mergeq/table"
)

const (
	// retryPageSize is how many rejects one transaction retries.
	retryPageSize = 1000
	// discardTime is how long one transaction goes on discarding. It holds up
	// the table's updates meanwhile, and on SQLite the application's writes too.
	discardTime = time.Second
	// scanGrowth is the memory that searching rejects takes, in multiples of their size.
	scanGrowth = 3
)

// A retryEvent is one transaction of a retry in a stream's history.
type retryEvent struct {
	checkpoint.Event
	apply.Counts
}

// A discardEvent is one transaction of a discard in a stream's history.
// It names no key, since a discard by key is meant to leave no trace of that.
type discardEvent struct {
	checkpoint.Event
	Discarded int64 `json:"discarded"`
}

// Retry applies a reject, or a correction in its place, and removes it in the same transaction.
// If that fails, the reject stays as it was.
func (s *Service) Retry(ctx context.Context, name string, id int64, correction []byte) (client.RetryResult, error) {
	var counts apply.Counts
	err := s.updater.ApplyUnqueued(ctx, name, func(ctx context.Context, tx *database.Tx, job apply.Job) error {
		rejects, err := tx.Rejects(ctx, id, id, 1)
		if err != nil {
			return err
		}
		if len(rejects) == 0 {
			return noReject(id)
		}
		if awaitsTable(job.Router, &rejects[0]) {
			return fault.New(fault.NoTable,
				"the reject is for the table %q alone, which is withdrawn: declare that again, or discard the reject", rejects[0].Table)
		}
		if len(correction) > 0 {
			rejects[0].Write = string(correction)
		}
		result, err := applyRejects(ctx, tx, job, rejects)
		if err != nil {
			return err
		}
		if tx.Checkpoint.Shared && result.Writes > 1 {
			return fault.New(fault.InvalidWrite,
				"a correction takes the place of one write in the log, and this has %d: send the others to the stream", result.Writes)
		}
		if result.Rejected > 0 {
			return fault.New(fault.InvalidWrite, "the write was rejected again: %s", result.Rejects[0].Error)
		}
		counts = result.Counts
		return nil
	})
	if err != nil {
		return client.RetryResult{}, err
	}
	return retryResult(1, counts), nil
}

// RetryAll retries, oldest first, the rejects that there are when it is called, up to and including
// an ID. Those that fail again stay. After an error, the result counts the pages that were committed.
func (s *Service) RetryAll(ctx context.Context, name string, through int64) (client.RetryResult, error) {
	var retried int
	var total apply.Counts
	left := database.RejectRange{First: 1, Last: through}
	for left.First <= left.Last {
		page, err := s.retryOldest(ctx, name, left)
		if err != nil {
			return retryResult(retried, total), err
		}
		retried += page.rejects
		total.Add(page.counts)
		left = page.left
	}
	return retryResult(retried, total), nil
}

// A retriedPage is what one transaction of RetryAll did.
type retriedPage struct {
	rejects int
	counts  apply.Counts
	// left is the IDs that are still to be retried.
	left database.RejectRange
}

// retryOldest retries the first page of rejects in a range.
func (s *Service) retryOldest(ctx context.Context, name string, ids database.RejectRange) (retriedPage, error) {
	var page retriedPage
	err := s.updater.ApplyUnqueued(ctx, name, func(ctx context.Context, tx *database.Tx, job apply.Job) error {
		// Leaving out the rejects that come later, this retry's own among them, makes sure that it ends.
		ids.Last = min(ids.Last, tx.Checkpoint.LastRejectID)
		rejects, err := tx.Rejects(ctx, ids.First, ids.Last, retryPageSize)
		if err != nil {
			return err
		}
		if len(rejects) == 0 {
			page = retriedPage{left: database.RejectRange{First: ids.Last + 1, Last: ids.Last}}
			return checkpoint.ErrRollBack
		}
		rejects = firstAlike(&tx.Checkpoint, rejects)
		left := database.RejectRange{First: rejects[len(rejects)-1].ID + 1, Last: ids.Last}
		if awaitsTable(job.Router, &rejects[0]) {
			count := int64(len(rejects))
			page = retriedPage{rejects: len(rejects), counts: apply.Counts{Records: count, Writes: count, Rejected: count}, left: left}
			return checkpoint.ErrRollBack
		}
		result, err := applyRejects(ctx, tx, job, rejects)
		if err != nil {
			return err
		}
		page = retriedPage{rejects: len(rejects), counts: result.Counts, left: left}
		return nil
	})
	return page, err
}

// awaitsTable reports whether a reject is for one table alone, which has left the stream. It stays until that is back or purged.
func awaitsTable(router *table.Router, reject *database.Reject) bool {
	return reject.Table != "" && !slices.ContainsFunc(router.Tables, func(t *table.Table) bool { return t.Name == reject.Table })
}

// firstAlike returns as many of the first rejects as can share the function that receiversOf returns.
func firstAlike(cp *database.Checkpoint, rejects []database.Reject) []database.Reject {
	for i := range rejects {
		if cp.Shared && (rejects[i].Table != rejects[0].Table || inLog(cp, &rejects[i]) != inLog(cp, &rejects[0])) {
			return rejects[:i]
		}
	}
	return rejects
}

// inLog reports whether a reject has a position in today's log. That of a direct write or a replaced topic has none.
func inLog(cp *database.Checkpoint, reject *database.Reject) bool { return reject.LogID == cp.LogID }

// receiversOf returns the Job.Receives for retrying a reject. A table that has still to be filled with its
// position is left out, since the fill will bring it the correction.
func receiversOf(cp *database.Checkpoint, reject *database.Reject) func(*table.Table, apply.Position) bool {
	only, placed := reject.Table, inLog(cp, reject)
	return func(t *table.Table, at apply.Position) bool {
		if only != "" && t.Name != only {
			return false
		}
		if !placed || at.Partition >= len(cp.Partitions) {
			return true
		}
		progress, place := cp.Partitions[at.Partition].Tables[t.Name], database.Place{Offset: at.Offset, Index: at.Index}
		if only != "" {
			return !progress.Fill.Contains(place) // The table may have left, and joined again with a later start.
		}
		return progress.Takes(place)
	}
}

// retryTime returns the append time that a reject is retried at, which is its own. The exception is a versioned table
// with a stream of its own and no ids. It remembers a delete for a window from that time, which may be over.
func retryTime(router *table.Router, shared bool, reject *database.Reject) time.Time {
	if !shared && !router.HasIDs() && len(router.Tables) == 1 && router.Tables[0].VersionColumn != table.None {
		return checkpoint.Now()
	}
	return reject.QueuedAt
}

// applyRejects applies the writes of consecutive rejects that are alike, and replaces those with the ones that fail again.
func applyRejects(ctx context.Context, tx *database.Tx, job apply.Job, rejects []database.Reject) (apply.Result, error) {
	if _, err := tx.RemoveRejects(ctx, rejects[0].ID, rejects[len(rejects)-1].ID); err != nil {
		return apply.Result{}, err
	}
	// Each reject becomes a record whose offset is its index, by which the retryLedger finds it again.
	records := make([]queue.Record, len(rejects))
	for i, reject := range rejects {
		records[i] = queue.Record{Offset: int64(i), Time: retryTime(job.Router, tx.Checkpoint.Shared, &reject), Value: []byte(reject.Write)}
	}
	job.Source = apply.Records(records)
	job.Retried = rejects
	job.Receives = receiversOf(&tx.Checkpoint, &rejects[0])
	db := apply.InTx(tx)
	db.Ledger = retryLedger{Ledger: db.Ledger, retried: rejects}
	result, err := apply.Run(ctx, db, job)
	if err != nil {
		return apply.Result{}, err
	}
	if tx.Checkpoint.Shared {
		if err := keepApplied(ctx, tx, rejects); err != nil {
			return apply.Result{}, err
		}
	}
	if err := tx.AddEvent(retryEvent{Event: checkpoint.NewEvent("retry"), Counts: result.Counts}); err != nil {
		return apply.Result{}, err
	}
	return result, nil
}

// keepApplied keeps, for later fills, those of some retried rejects that are not open again.
func keepApplied(ctx context.Context, tx *database.Tx, retried []database.Reject) error {
	open := map[int64]bool{}
	for first, last := retried[0].ID, retried[len(retried)-1].ID; first <= last; {
		page, err := tx.Rejects(ctx, first, last, retryPageSize)
		if err != nil {
			return err
		}
		if len(page) == 0 {
			break
		}
		for _, reject := range page {
			open[reject.ID] = true
		}
		first = page[len(page)-1].ID + 1
	}
	return tx.KeepRetried(ctx, slices.DeleteFunc(slices.Clone(retried), func(r database.Reject) bool { return open[r.ID] }))
}

// A retryLedger puts a write that fails again back in the place of its reject.
type retryLedger struct {
	apply.Ledger
	// retried holds the reject of each record, by offset.
	retried []database.Reject
}

func (l retryLedger) AddRejects(ctx context.Context, failures []database.Reject) error {
	rejects := make([]database.Reject, len(failures))
	for i, failure := range failures {
		reject := l.retried[failure.Offset]
		reject.Write = failure.Write
		reject.Error = failure.Error
		if failure.Index > 0 {
			reject.ID = 0 // A reject may hold several writes, and only the first can keep its ID.
		}
		rejects[i] = reject
	}
	return l.Ledger.AddRejects(ctx, rejects)
}

// retryResult returns the answer for some rejects and what became of them.
func retryResult(retried int, counts apply.Counts) client.RetryResult {
	return client.RetryResult{
		Retried:    int64(retried),
		Records:    counts.Records,
		Writes:     counts.Writes,
		Duplicates: counts.Duplicates,
		Ignored:    counts.Ignored,
		Rejected:   counts.Rejected,
		Rows:       client.RowCounts(counts.Rows),
	}
}

func noReject(id int64) error {
	return fault.New(fault.NotFound, "there is no reject %d: it may have been retried or discarded already", id)
}

// Discard removes one reject.
func (s *Service) Discard(ctx context.Context, name string, id int64) error {
	count, err := s.discardIDs(ctx, name, []int64{id})
	if err != nil {
		return err
	}
	if count == 0 {
		return noReject(id)
	}
	return nil
}

// DiscardAll removes the rejects that there are when it is called, up to and including an ID, and
// returns how many there were. Many take several transactions, so after an error the oldest may be gone.
func (s *Service) DiscardAll(ctx context.Context, stream *catalog.Stream, through int64) (int64, error) {
	tally, err := s.db.TallyRejects(ctx, stream.Name)
	if err != nil {
		return 0, err
	}
	var total int64
	left := database.RejectRange{First: 1, Last: min(through, tally.LastID)}
	for left.First <= left.Last {
		var next int64
		count, err := s.discard(ctx, stream.Name, func(ctx context.Context, tx *database.Tx) (count int64, err error) {
			count, next, err = removeOldest(ctx, tx, left)
			return count, err
		})
		if err != nil {
			return total, err
		}
		total += count
		left.First = next
	}
	return total, nil
}

// removeOldest removes rejects from the start of a range for discardTime. It returns their number, and the ID to go on from.
func removeOldest(ctx context.Context, tx *database.Tx, ids database.RejectRange) (count, next int64, err error) {
	deadline := time.Now().Add(discardTime)
	for ids.First <= ids.Last && time.Now().Before(deadline) {
		end, err := tx.RejectPageEnd(ctx, ids)
		if err != nil {
			return 0, 0, err
		}
		removed, err := tx.DiscardRejects(ctx, ids.First, end)
		if err != nil {
			return 0, 0, err
		}
		count += removed
		ids.First = end + 1
	}
	return count, ids.First, nil
}

// DiscardKey is DiscardAll for the rejects of one row. It searches them without a lock, and
// removes what it finds in each page with a transaction of its own. On a shared stream
// it also erases the row's corrections that were kept for fills, whatever their IDs.
func (s *Service) DiscardKey(
	ctx context.Context, stream *catalog.Stream, keyParts []string, through int64, memory *mempool.Reservation,
) (int64, error) {
	matcher, err := stream.KeyMatcher(ctx, s.db.CollationKeys, keyParts)
	if err != nil {
		return 0, err
	}
	tally, err := s.db.TallyRejects(ctx, stream.Name)
	if err != nil {
		return 0, err
	}
	reserve := func(bytes int) error { return memory.Ensure(scanGrowth * bytes) }

	var total int64
	err = s.db.ScanRejects(ctx, stream.Name, min(through, tally.LastID), reserve, withMatches(ctx, matcher, func(ids []int64) error {
		count, err := s.discardIDs(ctx, stream.Name, ids)
		total += count
		return err
	}))
	if err != nil || stream.Shared == nil {
		return total, err
	}
	return total, s.db.ScanSettled(ctx, stream.Name, math.MaxInt64, reserve, withMatches(ctx, matcher, func(ids []int64) error {
		return s.locker.Transact(ctx, stream.Name, func(ctx context.Context, tx *database.Tx) error {
			return tx.EraseCorrections(ctx, ids)
		})
	}))
}

// withMatches returns a visitor of pages of rejects. It gives act the IDs of those that match, if there are any.
func withMatches(ctx context.Context, matcher *catalog.KeyMatcher, act func(ids []int64) error) func([]database.Reject) error {
	return func(rejects []database.Reject) error {
		matches, err := matcher.Filter(ctx, rejects)
		if err != nil || len(matches) == 0 {
			return err
		}
		ids := make([]int64, len(matches))
		for i := range matches {
			ids[i] = matches[i].ID
		}
		return act(ids)
	}
}

func (s *Service) discardIDs(ctx context.Context, name string, ids []int64) (int64, error) {
	return s.discard(ctx, name, func(ctx context.Context, tx *database.Tx) (int64, error) {
		return tx.DiscardRejectsByID(ctx, ids)
	})
}

// discard runs remove in a transaction, and notes in the history how many rejects that removed.
func (s *Service) discard(
	ctx context.Context, name string, remove func(context.Context, *database.Tx) (int64, error),
) (int64, error) {
	var count int64
	err := s.locker.TransactOn(ctx, name, func(ctx context.Context, tx *database.Tx, _ *catalog.Stream) (err error) {
		count, err = remove(ctx, tx)
		if err != nil {
			return err
		}
		if count == 0 {
			return checkpoint.ErrRollBack
		}
		return tx.AddEvent(discardEvent{Event: checkpoint.NewEvent("discard"), Discarded: count})
	})
	if err != nil {
		return 0, err
	}
	return count, nil
}
