package queuetest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"mergeq/queue"
)

func readSpans(t *testing.T, q queue.Queue) {
	tp := newTopic(t, q, 1)
	all := []string{"a", "b", "c", "d"}
	assert.Empty(t, tp.read(queue.Span{}))
	tp.fill(all...)

	for from := range int64(len(all) + 1) {
		for to := from; to <= int64(len(all)); to++ {
			assert.Equal(t, all[from:to], values(tp.read(queue.Span{From: from, To: to})))
		}
	}
}

// fillAll appends so many records to each partition, and returns their values by partition.
func (tp topic) fillAll(partitions, count int) map[int][]string {
	all := map[int][]string{}
	for offset := range count {
		var records []queue.Record
		for partition := range partitions {
			value := fmt.Sprintf("%d@%d", partition, offset)
			all[partition] = append(all[partition], value)
			records = append(records, record(partition, value))
		}
		tp.append(records...)
	}
	return all
}

// readAll returns the values of some spans by partition, in the order of their visits.
func (tp topic) readAll(spans ...queue.Span) (map[int][]string, error) {
	got := map[int][]string{}
	err := tp.q.Read(tp.t.Context(), tp.name, spans, func(r queue.Record) error {
		got[r.Partition] = append(got[r.Partition], string(r.Value))
		return nil
	})
	return got, err
}

func readSeveralSpans(t *testing.T, q queue.Queue) {
	tp := newTopic(t, q, 5)
	all := tp.fillAll(5, 40)

	for _, end := range []int64{4, 40} { // A back end may treat short and long spans differently.
		spans := []queue.Span{
			{Partition: 3, From: 1, To: end},
			{Partition: 0, From: 39, To: 40},
			{Partition: 1, From: 2, To: 2},
			{Partition: 4, To: 3},
		}
		before := slices.Clone(spans)
		got, err := tp.readAll(spans...)
		require.NoError(t, err)
		assert.Equal(t, map[int][]string{0: all[0][39:], 3: all[3][1:end], 4: all[4][:3]}, got)
		assert.Equal(t, before, spans, "the spans are the caller's")
	}
	got, err := tp.readAll()
	require.NoError(t, err)
	assert.Empty(t, got)
}

func readOneSpanTrimmed(t *testing.T, q queue.Queue) {
	tp := newTopic(t, q, 3)
	tp.fillAll(3, 2)
	tp.trim(1)

	got, err := tp.readAll(queue.Span{Partition: 1, To: 2}, queue.Span{Partition: 0, To: 2}, queue.Span{Partition: 2, To: 2})
	require.ErrorIs(t, err, queue.ErrOutOfRange)
	assert.Empty(t, got[0])
}

func readRestarted(t *testing.T, q queue.Queue) {
	tp := newTopic(t, q, 3)
	enough := errors.New("enough")
	all := tp.fillAll(3, 40)
	spans := []queue.Span{{Partition: 0, To: 40}, {Partition: 1, To: 40}, {Partition: 2, To: 40}}

	got := map[int][]string{}
	for {
		visits := 0
		err := q.Read(t.Context(), tp.name, slices.Clone(spans), func(r queue.Record) error {
			if visits == 7 {
				return enough
			}
			visits++
			got[r.Partition] = append(got[r.Partition], string(r.Value))
			spans[r.Partition].From = r.Offset + 1
			return nil
		})
		if err == nil {
			break
		}
		require.Same(t, enough, err)
	}
	assert.Equal(t, all, got)
}

func readLargeAmongSmall(t *testing.T, q queue.Queue) {
	tp := newTopic(t, q, 4)
	all := map[int][]string{}
	for _, sizes := range [][]int{{9, 9, 9, 9}, {100 << 10, 9, 100 << 10, 9}, {9, 9 << 20, 2 << 20, 9}, {9, 9, 9, 9}} {
		for partition, size := range sizes {
			value := string(noise(size))
			all[partition] = append(all[partition], value)
			tp.append(record(partition, value))
		}
	}

	// The first read ends just before the large records, which a back end may fetch all the same.
	for _, end := range []int64{2, 4, 1} {
		var spans []queue.Span
		for partition := range all {
			spans = append(spans, queue.Span{Partition: partition, To: end})
		}
		got, err := tp.readAll(spans...)
		require.NoError(t, err)
		for partition := range all {
			assert.True(t, slices.Equal(all[partition][:end], got[partition]), "partition %d up to %d", partition, end)
		}
	}
}

func readHandsOver(t *testing.T, q queue.Queue) {
	tp := newTopic(t, q, 1)
	all := bulk()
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
	tp := newTopic(t, q, 1)
	enough := errors.New("enough")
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
		next++
		if next == 1 {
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
	tp := newTopic(t, q, 1)
	all := []string{"a", "b", "c", "d", "e", "f", "g", "h"}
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
