package apply

import (
	"context"
	"errors"

	"mergeq/database"
	"mergeq/table"
)

// replay is the stepFunc that applies writes in order, and stores after each step.
func (p *pass) replay(ctx context.Context, writes []*write) (int, error) {
	n := p.steps.next(len(writes))
	switch err := p.step(ctx, writes[:n]); {
	case err == nil:
		p.steps.passed(n)
		return n, nil
	case !database.IsRowFault(err):
		return 0, err
	case p.steps.failed(n):
		return 1, p.blame(ctx, writes[0], err)
	default:
		return 0, nil
	}
}

func (p *pass) step(ctx context.Context, writes []*write) error {
	f := p.newFold(writes[0].record.table)
	err := p.store.try(ctx, func() error {
		err := f.addAll(ctx, writes)
		if err == nil {
			err = f.flush(ctx)
		}
		if len(writes) == 1 && errors.Is(err, database.ErrMismatch) {
			return nil // A PostgreSQL rewrite rule has done with the write what it would do with any statement.
		}
		return err
	})
	if err == nil {
		p.include(&f.outcome)
	}
	return err
}

// blame rejects a write that failed alone.
func (p *pass) blame(ctx context.Context, w *write, err error) error {
	refusal, _ := errors.AsType[*database.Refusal](err)
	if refusal.Fault == database.Uniqueness {
		// The application may have inserted the row between the load and the store.
		err = p.step(ctx, []*write{w})
		if refusal, _ = errors.AsType[*database.Refusal](err); refusal == nil {
			return err
		}
	}
	if refusal.Fault == database.ForeignKey && w.record.Time.After(p.job.RejectOrphansUntil) {
		return &ForeignKeyError{w.record.Partition, w.record.Offset, w.record.Time, w.Op == table.Delete}
	}
	p.reject(w, refusal.Reason)
	return nil
}
