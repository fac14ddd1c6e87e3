package inspect_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mergeq/service/checkpoint"
	"mergeq/service/inspect"
)

// readOffsets returns the offsets of the records in a range, and how the read ended.
func (f fixture) readOffsets(ctx context.Context, r inspect.Range, follow bool) (offsets []int64, err error) {
	err = f.Inspect.Records(ctx, f.Catalog.Cached("t"), r, follow, unlimited(), func(records []inspect.Record) error {
		for _, record := range records {
			offsets = append(offsets, record.Offset)
		}
		return nil
	})
	return offsets, err
}

func TestFollowingSeesEachRecordOnce(t *testing.T) {
	withCounter(t, func(t *testing.T, f fixture) {
		f.Write("t", addOne)
		time.AfterFunc(time.Second, func() { f.Write("t", addOne) })
		time.AfterFunc(2*time.Second, func() { f.Write("t", addOne) })
		ctx, cancel := context.WithTimeout(t.Context(), 2950*time.Millisecond)
		defer cancel()

		offsets, err := f.readOffsets(ctx, inspect.Range{From: checkpoint.Earliest, To: checkpoint.Latest}, true)
		assert.ErrorIs(t, err, context.DeadlineExceeded)
		assert.Equal(t, []int64{0, 1, 2}, offsets)
	})
}

func TestOnlyARangeThatEndsAtTheLatestIsFollowed(t *testing.T) {
	withCounter(t, func(t *testing.T, f fixture) {
		f.Write("t", addOne)
		f.Update("t")
		f.Write("t", addOne)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()

		offsets, err := f.readOffsets(ctx, inspect.Range{From: checkpoint.Earliest, To: checkpoint.Stored}, true)
		require.NoError(t, err)
		assert.Equal(t, []int64{0}, offsets)
	})
}

func TestFollowingEndsWhenTheTopicIsReplaced(t *testing.T) {
	withCounter(t, func(t *testing.T, f fixture) {
		time.AfterFunc(250*time.Millisecond, func() {
			assert.NoError(t, f.queue.Delete(t.Context(), "test.t"))
			assert.NoError(t, f.queue.Ensure(t.Context(), "test.t", 1))
		})
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()

		_, err := f.readOffsets(ctx, inspect.Range{From: checkpoint.Earliest, To: checkpoint.Latest}, true)
		assert.EqualError(t, err, "the topic was replaced")
	})
}
