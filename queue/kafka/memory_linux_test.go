package kafka

import (
	"fmt"
	"os"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	rdkafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"mergeq/queue"
)

func TestCompressibleBacklogIsReadInBoundedMemory(t *testing.T) {
	const records, size = 768, 512 << 10 // As zstd, all of them would fit in one fetch.
	c := shared(t)
	q, producer := c.open(t), c.foreign(t, rdkafka.ConfigMap{"compression.type": "zstd"})
	topic := c.ensure(t, q)
	for range records / 16 {
		produce(t, producer, topic, slices.Repeat([]string{strings.Repeat("a", size)}, 16)...)
	}

	before, peak, visited := resident(t), 0, 0
	require.NoError(t, q.Read(t.Context(), topic, []queue.Span{{To: records}}, func(queue.Record) error {
		if visited++; visited%32 == 1 {
			peak = max(peak, resident(t))
		}
		return nil
	}))
	assert.Equal(t, records, visited)
	assert.Less(t, peak-before, records*size/3)
}

func TestConcurrentReadsOfLargeRecordsShareOneBound(t *testing.T) {
	const records, readers = 3, 16 // Without a shared bound, each reader would hold two or three records.
	c := shared(t)
	q := c.open(t)
	topic := c.ensure(t, q)
	fill(t, q, topic, slices.Repeat([]string{strings.Repeat("a", queue.MaxValue)}, records)...)

	before := resident(t)
	peaks := make([]int, readers)
	var reads errgroup.Group
	for i := range readers {
		reads.Go(func() error {
			return q.Read(t.Context(), topic, []queue.Span{{To: records}}, func(r queue.Record) error {
				peaks[i] = max(peaks[i], resident(t))
				assert.Len(t, r.Value, queue.MaxValue)
				return nil
			})
		})
	}
	require.NoError(t, reads.Wait())
	assert.Less(t, slices.Max(peaks)-before, 256<<20)
}

func TestAFinishedReadKeepsNothingThatItFetchedAhead(t *testing.T) {
	const topics, size = 12, 16 << 20
	c := shared(t)
	q := c.open(t)
	var names []string
	for range topics {
		topic := c.ensure(t, q)
		fill(t, q, topic, slices.Repeat([]string{strings.Repeat("a", size)}, 2)...)
		names = append(names, topic)
	}

	// The race detector keeps memory of its own for the first large records.
	require.Len(t, read(t, q, names[0], 0, 2), 2)
	awaitIdle(t, q.consumers.large)

	before := resident(t)
	for _, topic := range names {
		require.Len(t, read(t, q, topic, 0, 1), 1) // The second record is on its way when this ends.
	}
	awaitIdle(t, q.consumers.large)
	assert.Less(t, resident(t)-before, topics*size/2)
}

// resident includes librdkafka's memory, which the runtime's statistics do not.
func resident(t *testing.T) int {
	debug.FreeOSMemory()
	text, err := os.ReadFile("/proc/self/statm")
	require.NoError(t, err)
	var total, pages int
	_, err = fmt.Sscan(string(text), &total, &pages)
	require.NoError(t, err)
	return pages * os.Getpagesize()
}

func TestAForeignZstdBacklogIsReadInBoundedMemory(t *testing.T) {
	// All the batches would fit in one ordinary fetch. The larger ones are more than an ordinary consumer decompresses.
	for name, size := range map[string]int{"small batches": 200 << 10, "large batches": 4 << 20} {
		t.Run(name, func(t *testing.T) {
			const total = 600 << 20
			c := shared(t)
			q, topic := c.open(t), c.name(t)
			c.create(t, topic, 1, nil)
			producer := c.foreign(t, rdkafka.ConfigMap{"compression.type": "zstd", "batch.num.messages": 1, "message.max.bytes": 2 * size})
			records := total / size
			for batch := range slices.Chunk(slices.Repeat([]string{strings.Repeat("a", size)}, records), 8<<20/size) {
				produce(t, producer, topic, batch...)
			}

			before, peak, visited := resident(t), 0, 0
			require.NoError(t, queue.Confine(q, "ours.").Read(t.Context(), topic, []queue.Span{{To: int64(records)}}, func(queue.Record) error {
				if visited%(records/20) == 0 {
					peak = max(peak, resident(t))
				}
				visited++
				return nil
			}))
			assert.Equal(t, records, visited)
			assert.Less(t, peak-before, total/3)
		})
	}
}
