package intake

import (
	"context"
	"errors"
	"time"

	"mergeq/database"
	"mergeq/queue"
	"mergeq/service/apply"
	"mergeq/service/catalog"
	"mergeq/service/update"
)

// maxWait is when a request that waits is answered as queued instead.
const maxWait = 30 * time.Second

// applyDirect applies a request's records, which hold so many writes, without the queue.
// It returns update.ErrMustQueue if they would pass a pause or earlier writes.
func (s *Service) applyDirect(ctx context.Context, stream *catalog.Stream, records []queue.Record, writes int) (Receipt, error) {
	result, err := s.updater.Direct(ctx, stream, records)
	switch {
	case errors.Is(err, update.ErrMustQueue):
		return Receipt{}, err
	case errors.Is(err, database.ErrCommitUnknown):
		return Receipt{}, maybeKept(err)
	case err != nil:
		return Receipt{}, notKept(err)
	}
	s.accepted.add(stream.Name, result.Writes)

	receipt := Receipt{Accepted: writes, Applied: true, Rejected: result.Rejected, Rejects: result.Rejects}
	if result.Duplicates > 0 {
		// This is a retry, whose answer must be that of the first attempt.
		if err := s.findRejects(ctx, stream, records, &receipt); err != nil {
			return Receipt{}, maybeKept(err)
		}
	}
	return receipt, nil
}

// awaitApplied updates the stream, and marks the receipt as applied if that got past the request's
// records. It reports no error, because the request is safe in the queue either way.
func (s *Service) awaitApplied(ctx context.Context, stream *catalog.Stream, records []queue.Record, receipt *Receipt) {
	ctx, cancel := context.WithTimeout(ctx, maxWait)
	defer cancel()
	report, err := s.updater.Update(ctx, stream.Name, update.Options{})
	if err != nil || !appliedAll(&report, records) {
		return
	}
	if report.Checkpoint.Rejects > 0 {
		if err := s.findRejects(ctx, stream, records, receipt); err != nil {
			return
		}
	}
	receipt.Applied = true
}

// appliedAll reports whether an update shows that all the records have been applied, by itself or by another.
func appliedAll(report *update.Report, records []queue.Record) bool {
	if len(report.Gaps) > 0 {
		return false // The records may be among those that were skipped.
	}
	partitions := report.Checkpoint.Partitions
	for _, record := range records {
		if record.Offset < 0 || record.Partition >= len(partitions) {
			return false
		}
		// The offset also passes a record that a seek skips, which may happen before the update begins.
		at := &partitions[record.Partition]
		if record.Offset < at.SkippedTo || record.Offset >= at.Offset {
			return false
		}
	}
	return true
}

// findRejects puts in a receipt the rejects of a request that has been applied. A request
// that was sent again under its key gets those of its first arrival.
func (s *Service) findRejects(ctx context.Context, stream *catalog.Stream, records []queue.Record, receipt *Receipt) error {
	return s.db.Snapshot(ctx, stream.Name, func(ctx context.Context, view *database.View) (err error) {
		receipt.Rejects, receipt.Rejected, err = apply.RequestRejects(ctx, view, s.updater.DedupCache(), records)
		return err
	})
}
