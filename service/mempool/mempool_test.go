package mempool

import (
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"
)

func TestReservationsShareThePool(t *testing.T) {
	pool := New(100)
	a, b := pool.Reserve(), pool.Reserve()
	require.NoError(t, a.Ensure(60))
	require.NoError(t, a.Ensure(10), "a reservation never shrinks")
	require.NoError(t, b.Add(40))
	require.ErrorIs(t, b.Add(1), ErrExhausted)

	a.Release()
	require.NoError(t, b.Ensure(1000), "work larger than the pool runs alone")
	require.ErrorIs(t, a.Ensure(1), ErrExhausted)
}

func TestWaitersDoNotBlockEachOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := New(100)
		done := make(chan error)
		a, b := pool.Reserve(), pool.Reserve()
		require.NoError(t, a.Ensure(50))
		require.NoError(t, b.Ensure(50))
		for _, r := range []*Reservation{&a, &b} {
			go func() {
				defer r.Release()
				done <- r.Await(t.Context(), 80)
			}()
		}
		require.NoError(t, <-done)
		require.NoError(t, <-done)
	})
}

func TestNothingWaitsForBorrowedMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := New(100)
		require.True(t, pool.Borrow(40))
		a, b := pool.Reserve(), pool.Reserve()
		require.NoError(t, a.Await(t.Context(), 1000), "it gets what is left")
		require.ErrorIs(t, b.Ensure(1), ErrExhausted)

		pool.Repay(40)
		require.NoError(t, b.Ensure(40))
		require.False(t, pool.Borrow(1))
	})
}
