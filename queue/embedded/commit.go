package embedded

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
)

// commitGroups commits one group after another until ctx ends.
func (q *Queue) commitGroups(ctx context.Context) {
	steady := context.WithoutCancel(ctx)
	for {
		select {
		case g := <-q.wake:
			g.Wait()
			q.commitNext(steady)
		case <-ctx.Done():
			return
		}
	}
}

func (q *Queue) commitNext(ctx context.Context) {
	q.store.writing.lock()
	defer q.store.writing.unlock()

	g := q.takeGroup()
	g.seal(q.now())
	err := q.store.insert(ctx, g)
	q.settle(g, err)

	// The appends have their answer, and do not wait for this.
	if q.store.walUsed >= walSize || err != nil {
		if err := q.store.checkpoint(ctx, "PASSIVE"); err != nil {
			slog.WarnContext(ctx, "cannot checkpoint the queue", "error", err)
		}
		q.disk.measure()
	}
}

func (q *Queue) takeGroup() *group {
	q.mu.Lock()
	defer q.mu.Unlock()
	g := q.next
	q.next = nil
	return g
}

// settle moves the watermarks over a committed group, and only then answers its appends.
func (q *Queue) settle(g *group, err error) {
	q.mu.Lock()
	q.waiting -= g.Bytes
	if q.pace.Saw(g.Appends); q.next != nil {
		q.pace.Saw(g.Appends + q.next.Appends)
	}
	q.faulty = err != nil
	if err == nil {
		for p, r := range g.runs {
			p.high, p.time = r.first+r.count, r.time
		}
	}
	q.mu.Unlock()

	if err != nil && !errors.Is(err, errUncertain) {
		err = notQueued(err)
	}
	g.overdue.Stop()
	g.finish(err)
}

func (s *store) insert(ctx context.Context, g *group) error {
	s.walUsed += g.Bytes + len(g.runs)*pageSize
	return s.transact(ctx, func() error {
		for _, r := range g.runs {
			for _, b := range r.batches {
				err := s.exec(ctx, `INSERT INTO batches VALUES (?, ?, ?, ?, ?)`, b.position, b.count, b.time, b.checksum, b.records)
				if err != nil {
					return fmt.Errorf("store offset %d: %w", b.first(), err)
				}
			}
		}
		return nil
	})
}
