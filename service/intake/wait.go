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

const (
	// maxWait is when a request that waits is answered as queued instead.
	maxWait = 30 * time.Second
	// maxListedBytes ends the list of a request's rejects, whose writes may be large.
	maxListedBytes = database.RejectPageBytes
)

// applyDirect applies a request without the queue, or returns update.ErrMustQueue.
func (s *Service) applyDirect(ctx context.Context, t *catalog.Stream, p *packer) (Receipt, error) {
	result, err := s.updater.Direct(ctx, t, p.records)
	if errors.Is(err, update.ErrMustQueue) {
		return Receipt{}, err
	}
	if err != nil {
		return Receipt{}, outcome(err, errors.Is(err, database.ErrCommitUnknown))
	}
	s.gates.of(t).accepted.Add(result.Writes)
	receipt := Receipt{Accepted: p.writes, Applied: true, Rejected: result.Rejected, Rejects: result.Rejects}
	if result.Duplicates > 0 {
		return receipt, outcome(s.findRejects(ctx, t, p.records, &receipt), true)
	}
	return receipt, nil
}

// await applies a queued request, if that can be done now. It is safe in the queue either way.
func (s *Service) await(ctx context.Context, t *catalog.Stream, records []queue.Record, receipt *Receipt) {
	ctx, cancel := context.WithTimeout(ctx, maxWait)
	defer cancel()
	report, err := s.updater.Update(ctx, t.Name, update.Options{})
	if err != nil || len(report.Gaps) > 0 {
		return
	}
	for _, r := range records {
		if r.Offset < 0 || r.Partition >= len(report.Partitions) || report.Partitions[r.Partition].To <= r.Offset {
			return
		}
	}
	if report.Checkpoint.Rejects > 0 && s.findRejects(ctx, t, records, receipt) != nil {
		return
	}
	receipt.Applied = true
}

// findRejects puts in a receipt the rejects of a request that has been applied. A request
// that was sent again under its key gets those of its first arrival.
func (s *Service) findRejects(ctx context.Context, t *catalog.Stream, records []queue.Record, receipt *Receipt) error {
	receipt.Rejected, receipt.Rejects = 0, nil
	return s.db.Snapshot(ctx, t.Name, func(ctx context.Context, view *database.View) error {
		listedBytes := 0
		for i := range records {
			rejects, total, err := apply.RejectsOf(ctx, view, &records[i])
			if err != nil {
				return err
			}
			receipt.Rejected += total
			for _, reject := range rejects {
				if len(receipt.Rejects) < apply.MaxListed && listedBytes < maxListedBytes {
					receipt.Rejects = append(receipt.Rejects, reject)
					listedBytes += reject.Size()
				}
			}
		}
		return nil
	})
}
