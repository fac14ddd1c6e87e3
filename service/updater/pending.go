package updater

import (
	"cmp"
	"context"
	"errors"

	"mergeq/queue"
	"mergeq/service/apply"
	"mergeq/service/catalog"
	"mergeq/service/fault"
	"mergeq/table"
	"mergeq/target"
)

// Pending returns the row with a key as it will be once its queued writes are applied,
// paused ones too, or none. It changes nothing.
func (u *Updater) Pending(ctx context.Context, t *catalog.Table, parts []string) (final *table.Table, rows []table.Row, err error) {
	for attempt := 1; ; attempt++ {
		err = u.Transact(ctx, t.Name, func(ctx context.Context, tx *target.Tx) error {
			current, err := u.Catalog.Current(ctx, tx)
			if err == nil {
				final = current.Table
				rows, err = u.pending(ctx, tx, current, parts)
			}
			return cmp.Or(err, ErrRollBack)
		})
		if !errors.Is(err, errLogMoved) || attempt == maxAttempts {
			return final, rows, err
		}
	}
}

func (u *Updater) pending(ctx context.Context, tx *target.Tx, t *catalog.Table, parts []string) ([]table.Row, error) {
	key, canonical, err := t.ParseKey(parts)
	if err != nil {
		return nil, fault.New(fault.InvalidParameter, "key: %w", err)
	}
	checkpoint := resume(tx.Checkpoint)
	log, err := u.describeChecked(ctx, t, &checkpoint)
	if err != nil {
		return nil, err
	}
	spans := make([]queue.Span, len(log.Partitions))
	for p, marks := range log.Partitions {
		from := checkpoint.Partitions[p].Offset
		spans[p] = queue.Span{Partition: p, From: from, To: max(from, marks.Stable)}
	}
	_, err = apply.Run(ctx, tx, apply.Job{
		Table: t.Table, Source: source(&log, &checkpoint, spans), Senders: checkpoint.Senders, Orphans: apply.Forever, Key: canonical,
		// There is no limit on the time, since only one row is locked.
		Budget: apply.Budget{Bytes: u.Budget.Bytes, Spill: true},
	})
	if err != nil {
		return nil, err
	}
	return tx.Find(ctx, t.Table, key)
}
