package checkpoint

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
