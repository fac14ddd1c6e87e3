// Package ctxtime waits for time to pass, unless a context ends first.
package ctxtime

import (
	"context"
	"time"
)

// Sleep returns nil after a duration, or the context's error as soon as that ends.
func Sleep(ctx context.Context, duration time.Duration) error {
	select {
	case <-time.After(duration):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
