package position

import (
	"context"

	"golang.org/x/sync/errgroup"
)

// MaxCalls is how many calls to the queue one piece of work makes at once. A table can have
// hundreds of partitions, and a transaction cannot wait for a distant broker once for each.
const MaxCalls = 32

// Concurrently calls fn for each index below count, with at most limit calls running.
// The first error cancels the other calls, and is returned when they have ended.
func Concurrently(ctx context.Context, count, limit int, fn func(ctx context.Context, i int) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(limit)
	for i := range count {
		group.Go(func() error { return fn(ctx, i) })
	}
	return group.Wait()
}

// ResolveAll is Resolve for several partitions. It returns their offsets in the same order.
func (l *Log) ResolveAll(ctx context.Context, p Position, partitions []int, storedOffset func(partition int) int64) ([]int64, error) {
	offsets := make([]int64, len(partitions))
	resolve := func(ctx context.Context, i int) (err error) {
		offsets[i], err = l.Resolve(ctx, p, partitions[i], storedOffset(partitions[i]))
		return err
	}
	// Only a time needs the queue. The others are on the path of every update, and start no goroutine.
	if p.kind == instant {
		return offsets, Concurrently(ctx, len(partitions), MaxCalls, resolve)
	}
	for i := range partitions {
		if err := resolve(ctx, i); err != nil {
			return nil, err
		}
	}
	return offsets, nil
}
