package admin

import (
	"cmp"
	"context"

	"mergeq/client"
	"mergeq/database"
	"mergeq/queue"
	"mergeq/service/apply"
	"mergeq/service/checkpoint"
	"mergeq/service/fault"
)

// retryPage is how many rejects one transaction retries.
const retryPage = 1000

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

// Retry applies a reject, or a correction in its place, and removes it in the same transaction.
// If that fails, the reject stays as it was.
func (s *Service) Retry(ctx context.Context, name string, id int64, correction []byte) (retried client.RetryResult, err error) {
	err = s.updater.ApplyUnqueued(ctx, name, func(ctx context.Context, tx *database.Tx, job apply.Job) error {
		rejects, err := tx.Rejects(ctx, id, id, 1)
		if len(rejects) == 0 {
			return cmp.Or(err, noReject(id))
		}
		if len(correction) > 0 {
			rejects[0].Write = string(correction)
		}
		result, err := retry(ctx, tx, job, rejects)
		if err == nil && result.Rejected > 0 {
			return fault.New(fault.InvalidWrite, "the write was rejected again: %s", result.Rejects[0].Error)
		}
		retried = retryResult(1, result.Counts)
		return err
	})
	return retried, err
}

// RetryAll retries, oldest first, the rejects that there are when it is called, up to and including an ID.
func (s *Service) RetryAll(ctx context.Context, name string, through int64) (client.RetryResult, error) {
	var retried int
	var total apply.Counts
	for first, last := int64(1), through; first <= last; {
		var pageSize int
		var page apply.Counts
		var next int64
		err := s.updater.ApplyUnqueued(ctx, name, func(ctx context.Context, tx *database.Tx, job apply.Job) error {
			last = min(last, tx.Checkpoint.LastRejectID)
			rejects, err := tx.Rejects(ctx, first, last, retryPage)
			if len(rejects) == 0 {
				// Another caller may have taken the rejects that an earlier attempt counted.
				pageSize, page = 0, apply.Counts{}
				next = last + 1
				return cmp.Or(err, checkpoint.ErrRollBack)
			}
			next = rejects[len(rejects)-1].ID + 1
			result, err := retry(ctx, tx, job, rejects)
			pageSize, page = len(rejects), result.Counts
			return err
		})
		if err != nil {
			return retryResult(retried, total), err
		}
		first = next
		retried += pageSize
		total.Add(page)
	}
	return retryResult(retried, total), nil
}

// retry replaces consecutive rejects with those of their writes that fail again.
func retry(ctx context.Context, tx *database.Tx, job apply.Job, rejects []database.Reject) (apply.Result, error) {
	if _, err := tx.RemoveRejects(ctx, rejects[0].ID, rejects[len(rejects)-1].ID); err != nil {
		return apply.Result{}, err
	}
	records := make([]queue.Record, len(rejects))
	for i, r := range rejects {
		records[i] = queue.Record{Offset: int64(i), Time: checkpoint.Now(), Value: []byte(r.Write)}
	}
	job.Source = apply.Records(records)
	db := apply.InTx(tx)
	db.Ledger = retryLedger{db.Ledger, rejects}
	result, err := apply.Run(ctx, db, job)
	if err != nil {
		return result, err
	}
	return result, tx.AddEvent(ctx, struct {
		checkpoint.Event
		apply.Counts
	}{checkpoint.NewEvent("retry"), result.Counts})
}

// A retryLedger puts a write that fails again back in the place of its reject.
type retryLedger struct {
	apply.Ledger
	// retried holds the reject of each record, by offset.
	retried []database.Reject
}

func (s retryLedger) AddRejects(ctx context.Context, failed []database.Reject) error {
	again := make([]database.Reject, len(failed))
	for i, f := range failed {
		again[i] = s.retried[f.Offset]
		again[i].Write, again[i].Error = f.Write, f.Error
		if f.Index > 0 {
			again[i].ID = 0 // Only one write can keep the ID.
		}
	}
	return s.Ledger.AddRejects(ctx, again)
}

func noReject(id int64) error {
	return fault.New(fault.NotFound, "there is no reject %d: it may have been retried or discarded already", id)
}
