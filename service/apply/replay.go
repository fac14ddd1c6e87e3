package apply

import (
	"context"
	"errors"

	"mergeq/table"
	"mergeq/target"
)

// replay applies writes in order, and stores after each step.
func (p *pass) replay(ctx context.Context, writes []*write) error {
	for len(writes) > 0 {
		n := p.steps.next(len(writes))
		switch err := p.step(ctx, writes[:n]); {
		case err == nil:
			p.steps.passed(n)
		case !target.IsRowFault(err):
			return err
		case !p.steps.failed(n):
			continue
		default:
			if err := p.blame(ctx, writes[0], err); err != nil {
				return err
			}
		}
		writes = writes[n:]
	}
	return nil
}

func (p *pass) step(ctx context.Context, writes []*write) error {
	f := newFold(p.store, p.job, nil)
	err := p.store.Try(ctx, func() error {
		err := f.add(ctx, writes)
		if err == nil {
			err = f.flush(ctx)
		}
		if len(writes) == 1 && errors.Is(err, target.ErrMismatch) {
			return nil // A trigger has done with the write what it would do with any statement.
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
	refusal, _ := errors.AsType[*target.Refusal](err)
	if refusal.Fault == target.Uniqueness {
		// The application may have inserted the row between the load and the store.
		err = p.step(ctx, []*write{w})
		if refusal, _ = errors.AsType[*target.Refusal](err); refusal == nil {
			return err
		}
	}
	if refusal.Fault == target.ForeignKey && w.record.Time.After(p.job.Orphans) {
		return &Blocked{w.record.Partition, w.record.Offset, w.record.Time, w.Op == table.Delete}
	}
	p.reject(w, refusal.Reason)
	return nil
}
