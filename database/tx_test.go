package database

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

func TestTheWatchdogEndsOnlyATransactionThatIsStuck(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dog := startWatchdog(t.Context())
		defer dog.stop()
		for range 10 {
			time.Sleep(stallTimeout / 2) // The clock is fake.
			require.NoError(t, dog.ctx.Err())
			dog.noteProgress()
		}
		stuck := time.Now()
		<-dog.ctx.Done()
		require.Equal(t, stallTimeout, time.Since(stuck))
		require.ErrorIs(t, context.Cause(dog.ctx), context.DeadlineExceeded)
	})
}
