package admin

// A shared stream remembers what became of each reject that was retried or discarded, so that a table which is filled
// later gets the same writes as the others. Such a settled reject is needed only while its record is in the log.

import (
	"context"

	"mergeq/database"
	"mergeq/service/catalog"
	"mergeq/service/checkpoint"
)

// ExpireSettledRejects removes what a shared stream keeps for fills of records that have left its log.
func (s *Service) ExpireSettledRejects(ctx context.Context, stream *catalog.Stream) error {
	if stream.Shared == nil {
		return nil
	}
	more, err := s.db.HasSettled(ctx, stream.Name)
	for more && err == nil {
		err = s.locker.TransactOn(ctx, stream.Name, func(ctx context.Context, tx *database.Tx, stream *catalog.Stream) error {
			log, err := checkpoint.DescribeChecked(ctx, s.queue, stream, &tx.Checkpoint)
			if err != nil {
				return err
			}
			starts := make([]int64, len(log.Partitions))
			for p, marks := range log.Partitions {
				starts[p] = marks.Low
			}
			more, err = forgetRecords(ctx, tx, starts)
			return err
		})
	}
	return err
}

// forgetRecords removes up to expiryPage settled rejects from before each partition's start, and reports whether more may be left.
func forgetRecords(ctx context.Context, tx *database.Tx, starts []int64) (more bool, err error) {
	left := int64(expiryPage)
	for p, start := range starts {
		tx.Checkpoint.Partitions[p].Unskip(database.PlaceRange{To: database.Place{Offset: start}})
		removed, err := tx.ExpireSettled(ctx, p, start, int(left))
		if err != nil {
			return false, err
		}
		left -= removed
	}
	return left == 0, nil
}
