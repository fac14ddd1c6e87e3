package queuetest

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mergeq/queue"
)

// tick is the coarsest precision that a log's clock may have.
const tick = time.Millisecond

func offsetAtFinds(t *testing.T, q queue.Queue) {
	tp := newTopic(t, q, 1)
	records := fillFor(tp, 4*tick)

	for _, r := range records {
		for _, at := range []time.Time{r.Time.Add(-tick), r.Time, r.Time.Add(tick)} {
			want := slices.IndexFunc(records, func(r queue.Record) bool { return !r.Time.Before(at) })
			if want < 0 {
				want = len(records)
			}
			assert.Equal(t, int64(want), tp.offsetAt(at), "at %v", at)
		}
	}
}

func offsetAtBounds(t *testing.T, q queue.Queue) {
	tp := newTopic(t, q, 1)
	past, future := time.Now().AddDate(-1, 0, 0), time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)
	assert.Zero(t, tp.offsetAt(past))

	tp.fill("a", "b", "c")
	for low := range int64(4) {
		tp.trim(low)
		assert.Equal(t, low, tp.offsetAt(past))
		assert.Equal(t, low, tp.offsetAt(time.Time{}))
		assert.Equal(t, int64(3), tp.offsetAt(future))
	}
}

// fillFor appends until the log's own clock has moved on by a period.
func fillFor(tp topic, period time.Duration) []queue.Record {
	var records []queue.Record
	for n := int64(0); n < 4 || records[n-1].Time.Sub(records[0].Time) < period; n++ {
		tp.fill("a")
		records = append(records, tp.read(queue.Span{From: n, To: n + 1})...)
	}
	return records
}

func (tp topic) offsetAt(at time.Time) int64 {
	tp.t.Helper()
	offset, err := tp.q.OffsetAt(tp.t.Context(), tp.name, 0, at)
	require.NoError(tp.t, err)
	return offset
}
