package updater

import (
	"cmp"
	"context"
	"time"

	"mergeq/queue"
	"mergeq/service/apply"
	"mergeq/service/fault"
	"mergeq/target"
)

// retryPage is how many rejects one transaction retries.
const retryPage = 1000

// A Retried says what became of some rejects. Those that it counts as rejected are still there.
type Retried struct {
	Retried int `json:"retried"`
	apply.Counts
}

// Retry applies a reject, or a correction in its place, and removes it in the same transaction.
// If that fails, the reject stays as it was.
func (u *Updater) Retry(ctx context.Context, name string, id int64, correction []byte) (retried Retried, err error) {
	err = u.withParents(ctx, name, func(ctx context.Context, tx *target.Tx, orphans time.Time) error {
		rejects, err := tx.Rejects(ctx, id, id, 1)
		if len(rejects) == 0 {
			return cmp.Or(err, noReject(id))
		}
		if len(correction) > 0 {
			rejects[0].Write = string(correction)
		}
		result, err := u.retry(ctx, tx, rejects, orphans)
		if err == nil && result.Rejected > 0 {
			return fault.New(fault.InvalidWrite, "the write was rejected again: %s", result.Rejects[0].Error)
		}
		retried = Retried{1, result.Counts}
		return err
	})
	return retried, err
}

// RetryAll retries, oldest first, the rejects that there are when it is called, up to and including an ID.
func (u *Updater) RetryAll(ctx context.Context, name string, through int64) (total Retried, err error) {
	for first, last := int64(1), through; first <= last; {
		var page Retried
		var next int64
		err := u.withParents(ctx, name, func(ctx context.Context, tx *target.Tx, orphans time.Time) error {
			last = min(last, tx.Checkpoint.LastRejectID)
			rejects, err := tx.Rejects(ctx, first, last, retryPage)
			if len(rejects) == 0 {
				// Another caller may have taken the rejects that an earlier attempt counted.
				page, next = Retried{}, last+1
				return cmp.Or(err, ErrRollBack)
			}
			next = rejects[len(rejects)-1].ID + 1
			result, err := u.retry(ctx, tx, rejects, orphans)
			page = Retried{len(rejects), result.Counts}
			return err
		})
		if err != nil {
			return total, err
		}
		first, total.Retried = next, total.Retried+page.Retried
		total.Add(page.Counts)
	}
	return total, nil
}

// retry replaces consecutive rejects with those of their writes that fail again.
func (u *Updater) retry(ctx context.Context, tx *target.Tx, rejects []target.Reject, orphans time.Time) (apply.Result, error) {
	records := make([]queue.Record, len(rejects))
	for i, r := range rejects {
		records[i] = queue.Record{Offset: int64(i), Time: now(), Value: []byte(r.Write)}
	}
	result, err := u.applyWhole(ctx, tx, records, orphans)
	if err != nil {
		return result, err
	}
	if _, err := tx.RemoveRejects(ctx, rejects[0].ID, rejects[len(rejects)-1].ID); err != nil {
		return result, err
	}
	again := make([]target.Reject, len(result.Rejects))
	for i, failed := range result.Rejects {
		again[i] = rejects[failed.Offset]
		again[i].Write, again[i].Error = failed.Write, failed.Error
		rejects[failed.Offset].ID = 0 // Only one write can keep the ID.
	}
	if err := tx.AddRejects(ctx, again); err != nil {
		return result, err
	}
	return result, tx.AddEvent(ctx, struct {
		event
		apply.Counts
	}{newEvent("retry"), result.Counts})
}

func noReject(id int64) error {
	return fault.New(fault.NotFound, "there is no reject %d: it may have been retried or discarded already", id)
}
