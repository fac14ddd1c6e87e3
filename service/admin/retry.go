package admin

import (
	"context"
	"slices"
	"time"

	"mergeq/client"
	"mergeq/database"
	"mergeq/queue"
	"mergeq/service/apply"
	"mergeq/service/checkpoint"
	"mergeq/service/fault"
	"mergeq/table"
)

// retryPageSize is how many rejects one transaction retries.
const retryPageSize = 1000

// A retryEvent is one transaction of a retry in a stream's history.
type retryEvent struct {
	checkpoint.Event
	apply.Counts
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
		// The retry leaves out the rejects that come after it has begun, its own among them, so that it is sure to end.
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

// firstAlike returns as many of the first rejects as one job can retry. On a shared stream they must go to the same
// tables, so they must agree in what receiversOf looks at.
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
	onlyTable := reject.Table
	hasPosition := inLog(cp, reject)
	return func(t *table.Table, at apply.Position) bool {
		if onlyTable != "" && t.Name != onlyTable {
			return false
		}
		if !hasPosition || at.Partition >= len(cp.Partitions) {
			return true
		}
		progress := cp.Partitions[at.Partition].Tables[t.Name]
		if onlyTable != "" {
			return !progress.Fill.Contains(at.Place()) // The table may have left, and joined again with a later start.
		}
		return progress.Takes(at.Place())
	}
}

// retryTime returns the append time that a reject is retried at, which is usually its own. The exception is a versioned
// table with a stream of its own and no ids, which retries at the present time. It remembers a delete for a window from
// the append time, and the window from the reject's own time may be over already.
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
