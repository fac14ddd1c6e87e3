package database

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

func TestWatchEndsOnlyATransactionThatIsStuck(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := Watch(t.Context())
		defer cancel()
		for range 10 {
			time.Sleep(TxTimeout / 2) // The clock is fake.
			require.NoError(t, ctx.Err())
			progress(ctx)
		}
		stuck := time.Now()
		<-ctx.Done()
		require.Equal(t, TxTimeout, time.Since(stuck))
		require.ErrorIs(t, context.Cause(ctx), context.DeadlineExceeded)
	})
}
