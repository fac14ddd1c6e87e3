package inspect

import (
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mergeq/service/mempool"
	"mergeq/table"
)

func TestAReadWaitsOnlyForItsFirstReservation(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		waiter := newMemoryWaiter()
		pool := mempool.New(10 * reserveStep)
		other, own := pool.Reserve(), pool.Reserve()
		// read returns how many of the items were admitted.
		read := func(sizes ...int) (count int, err error) {
			err = waiter.run(t.Context(), &own, func(memory *pageMemory) error {
				count = 0
				for count < len(sizes) && memory.add(sizes[count], 0) {
					count++
				}
				return nil
			})
			return count, err
		}
		require.NoError(t, other.Ensure(10*reserveStep))

		started := time.Now()
		count, err := read(smallRead)
		require.NoError(t, err)
		assert.Equal(t, 1, count, "a small read needs no reservation")
		_, err = read(smallRead, 1)
		require.ErrorIs(t, err, mempool.ErrExhausted)
		assert.Equal(t, maxMemoryWait, time.Since(started))

		time.AfterFunc(time.Second, func() {
			other.Release()
			assert.NoError(t, other.Ensure(8*reserveStep))
		})
		started = time.Now()
		count, err = read(1, reserveStep, reserveStep)
		require.NoError(t, err)
		assert.Equal(t, 2, count)
		assert.Equal(t, time.Second, time.Since(started))
	})
}

func TestALongLineThatMovesRefusesNoRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		waiter := newMemoryWaiter()
		pool := mempool.New(reserveStep)
		var readers sync.WaitGroup
		for range 30 {
			readers.Go(func() {
				memory := pool.Reserve()
				defer memory.Release()
				err := waiter.run(t.Context(), &memory, func(page *pageMemory) error {
					page.add(reserveStep, 0)
					return nil
				})
				assert.NoError(t, err)
				time.Sleep(time.Second) // The answer is being sent.
			})
		}
		readers.Wait()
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
