package memory

import (
	"context"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"
)

func TestASlotWaitsForAnotherToBeReleased(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		all := NewSlots()
		first, second, third := all.NewSlot(), all.NewSlot(), all.NewSlot()
		require.NoError(t, first.Acquire(t.Context()))
		require.NoError(t, first.Acquire(t.Context()), "it is held already")
		require.NoError(t, second.Acquire(t.Context()))

		third.Release() // It is not held, so this frees nothing.
		require.ErrorIs(t, third.Acquire(t.Context()), errNoSlot)
		cancelled, cancel := context.WithCancel(t.Context())
		cancel()
		require.ErrorIs(t, third.Acquire(cancelled), context.Canceled)

		first.Release()
		require.NoError(t, third.Acquire(t.Context()))
	})
}
