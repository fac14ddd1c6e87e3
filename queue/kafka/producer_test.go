package kafka

import (
	"testing"

	"mergeq/queue"

	"github.com/stretchr/testify/assert"
)

func TestTheProducerSuitsTheLimitAndTheLoad(t *testing.T) {
	set := &producerSet{immediate: new(producerSource), lingering: new(producerSource), spread: new(producerSource), batchSize: 1_000_000}
	for i := range set.smallBatch {
		set.smallBatch[i] = new(producerSource)
	}
	for name, c := range map[string]struct {
		limit, callers, size int
		// moreRecords counts the request's records after the first.
		moreRecords int
		want        *producerSource
	}{
		"a lone large request":         {limit: maxRecord, callers: 1, size: 1 << 20, want: set.immediate},
		"some small requests":          {limit: maxRecord, callers: 31, size: 100, want: set.immediate},
		"many small requests":          {limit: maxRecord, callers: 32, size: 100, want: set.lingering},
		"some large requests":          {limit: maxRecord, callers: maxInFlight + 1, size: 32 << 10, want: set.lingering},
		"several partitions":           {limit: maxRecord, callers: 1, moreRecords: 1, want: set.spread},
		"those under a low limit":      {limit: 999_999, callers: 1, moreRecords: 1, want: set.smallBatch[0]},
		"an unknown limit":             {limit: unknownLimit, callers: 1, size: 100, want: set.immediate},
		"a low limit, under any load":  {limit: 999_999, callers: 256, size: 100, want: set.smallBatch[0]},
		"a limit of one small batch":   {limit: 32 << 10, callers: 1, size: 100, want: set.smallBatch[1]},
		"a limit below any such batch": {limit: 2000, callers: 1, size: 100, want: set.smallBatch[2]},
	} {
		records := make([]queue.Record, 1+c.moreRecords)
		records[0].Value = make([]byte, c.size)
		assert.Same(t, c.want, set.choose(c.limit, c.callers, &appendRequest{records: records}), name)
	}
}

func TestALeaderCountsOnlyIfEveryClientKnowsOfIt(t *testing.T) {
	views := [][]bool{{true, true, false, true}, {true, false, true, true}, {true, true, true}}
	assert.Equal(t, []bool{true, false, false}, commonLeaders(views))
}
