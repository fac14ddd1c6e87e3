package apply

import (
	"context"
	"errors"

	"mergeq/table"
	"mergeq/target"
)

// replay applies writes in order, storing after each step. A step that the database refuses
// is halved, so a write is blamed only when it fails alone, after all those before it.
func (p *pass) replay(ctx context.Context, writes []*write) error {
	// suspects is how many of the next writes failed together, and clean how many passed since the last fault.
	suspects, clean := 0, 0
	for len(writes) > 0 {
		n := min(p.stride, len(writes))
		if suspects > 0 {
			n = (suspects + 1) / 2
		}
		err := p.step(ctx, writes[:n])
		switch {
		case err == nil && suspects > 0:
			suspects -= n
		case err == nil:
			p.stride = min(2*p.stride, p.job.Budget.chunkWrites())
		case !target.IsRowFault(err):
			return err
		case n > 1:
			suspects = n
			continue
		default:
			if err := p.blame(ctx, writes[0], err); err != nil {
				return err
			}
			// The next fault is likely to be about as far off as this one was.
			p.stride, suspects, clean = clean/2+1, 0, -1
		}
		writes, clean = writes[n:], clean+n
	}
	return nil
}

func (p *pass) step(ctx context.Context, writes []*write) error {
	f := newFold(p.store, p.job)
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
		p.keep(f)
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
	p.merged.reject(w, refusal.Reason)
	return nil
}
