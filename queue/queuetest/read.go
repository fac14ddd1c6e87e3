package queuetest

import (
	"context"
	"errors"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"mergeq/queue"
)

func readSpans(t *testing.T, q queue.Queue) {
	tp, all := newTopic(t, q, 1), []string{"a", "b", "c", "d"}
	assert.Empty(t, tp.read(queue.Span{}))
	tp.fill(all...)

	for from := range int64(len(all) + 1) {
		for to := from; to <= int64(len(all)); to++ {
			assert.Equal(t, all[from:to], values(tp.read(queue.Span{From: from, To: to})))
		}
	}
}

func readHandsOver(t *testing.T, q queue.Queue) {
	tp, all := newTopic(t, q, 1), bulk()
	tp.fill(all...)
	span := queue.Span{To: int64(len(all))}

	kept := tp.read(span)
	for _, r := range tp.read(span) {
		clear(r.Value[:cap(r.Value)])
	}

	assert.True(t, slices.Equal(all, values(kept)), "the records' memory was reused")
	assert.True(t, slices.Equal(all, values(tp.read(span))), "the visitor changed the log")
}

func readVisitorError(t *testing.T, q queue.Queue) {
	tp, enough := newTopic(t, q, 1), errors.New("enough")
	tp.fill("a", "b", "c")

	visits := 0
	err := q.Read(t.Context(), tp.name, []queue.Span{{To: 3}}, func(queue.Record) error {
		visits++
		return enough
	})

	assert.Same(t, enough, err)
	assert.Equal(t, 1, visits)
	assert.Equal(t, []string{"c"}, values(tp.read(queue.Span{From: 2, To: 3})), "nothing is left over")
}

func readReentrant(t *testing.T, q queue.Queue) {
	tp := newTopic(t, q, 1)
	tp.fill("a", "b")

	require.NoError(t, q.Read(t.Context(), tp.name, []queue.Span{{To: 2}}, func(r queue.Record) error {
		tp.append(tp.read(queue.Span{From: r.Offset, To: r.Offset + 1})...)
		return nil
	}))

	assert.Equal(t, []string{"a", "b", "a", "b"}, values(tp.read(queue.Span{To: 4})))
}

func readCancelled(t *testing.T, q queue.Queue) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	readDisturbed(ctx, newTopic(t, q, 1), cancel, context.Canceled)
}

func readTrimmed(t *testing.T, q queue.Queue) {
	tp := newTopic(t, q, 1)
	readDisturbed(t.Context(), tp, func() { tp.trim(20) }, queue.ErrOutOfRange)
}

// readDisturbed calls disturb during a Read, which must then either finish or fail, but never skip.
func readDisturbed(ctx context.Context, tp topic, disturb func(), failure error) {
	all := bulk()
	tp.fill(all...)

	var next int64
	err := tp.q.Read(ctx, tp.name, []queue.Span{{To: int64(len(all))}}, func(r queue.Record) error {
		require.Equal(tp.t, next, r.Offset)
		if next++; next == 1 {
			disturb()
		}
		return nil
	})

	if err == nil {
		assert.Len(tp.t, all, int(next))
	} else {
		assert.ErrorIs(tp.t, err, failure)
	}
}

func readConcurrently(t *testing.T, q queue.Queue) {
	tp, all := newTopic(t, q, 1), []string{"a", "b", "c", "d", "e", "f", "g", "h"}
	tp.fill(all...)

	var readers errgroup.Group
	for from := range int64(len(all)) {
		readers.Go(func() error {
			records, err := tp.tryRead(queue.Span{From: from, To: int64(len(all))})
			assert.Equal(t, all[from:], values(records))
			return err
		})
	}
	require.NoError(t, readers.Wait())
}
