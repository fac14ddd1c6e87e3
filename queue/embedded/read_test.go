package embedded

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mergeq/queue"
	"mergeq/queue/internal/memory"
)

func TestOnlyLargeRecordsWaitForASlot(t *testing.T) {
	f := newFixture(t)
	f.fill("small", string(make([]byte, memory.LargeBytes+1)))
	first, second := f.slots.NewSlot(), f.slots.NewSlot()
	require.NoError(t, first.Acquire(t.Context()))
	require.NoError(t, second.Acquire(t.Context()))

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	visits := 0
	err := f.Read(ctx, name, []queue.Span{{To: 2}}, func(queue.Record) error {
		visits++
		time.AfterFunc(100*time.Millisecond, cancel)
		return nil
	})
	require.ErrorIs(t, err, context.Canceled)
	assert.Equal(t, 1, visits)

	first.Release()
	for range 2 { // Each Read gives the slot back.
		assert.Len(t, f.read(0, 2), 2)
	}
}
