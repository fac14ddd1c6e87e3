package inspect

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mergeq/service/mempool"
	"mergeq/table"
)

func TestAMeterWaitsOnlyForTheFirstItem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := mempool.New(10 * reserveStep)
		other, own := pool.Reserve(), pool.Reserve()
		held := meter{memory: &own}
		require.NoError(t, other.Ensure(10*reserveStep))

		started := time.Now()
		require.ErrorIs(t, held.admit(t.Context(), reserveStep, 0), mempool.ErrExhausted)
		assert.Equal(t, maxMemoryWait, time.Since(started))

		time.AfterFunc(time.Second, other.Release)
		require.NoError(t, held.admit(t.Context(), reserveStep, 0))
		synctest.Wait()

		require.NoError(t, other.Ensure(8*reserveStep))
		started = time.Now()
		require.ErrorIs(t, held.admit(t.Context(), reserveStep, 0), mempool.ErrExhausted)
		assert.Zero(t, time.Since(started))
	})
}

func TestEncodingSizeCoversJSON(t *testing.T) {
	for _, unit := range []string{"x", `"`, "\x01", "\xff", "é"} {
		for _, times := range []int{10, 10_000} {
			text := strings.Repeat(unit, times)
			assert.GreaterOrEqual(t, encodingSize(text), len(text)+len(table.AppendString(nil, text))-2, "%q", unit)
		}
	}
}
