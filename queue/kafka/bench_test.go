package kafka

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mergeq/queue"
)

const write = `{"page":"/articles/2027/01/a-title","views":1,"bytes":5120,"last_seen":"2027-01-01T04:00:00Z"}` + "\n"

func BenchmarkAppend(b *testing.B) {
	c := shared(b)
	q := c.open(b)
	topic := c.ensure(b, q)
	for _, shape := range []struct{ writes, callers int }{{1, 1}, {1, 256}, {1000, 16}} {
		b.Run(fmt.Sprintf("writes=%d/callers=%d", shape.writes, shape.callers), func(b *testing.B) {
			load(b, q, topic, b.N, shape.writes, shape.callers)
		})
	}
}

func BenchmarkRead(b *testing.B) {
	c := shared(b)
	q := c.open(b)
	for writes, records := range map[int]int64{1: 500_000, 1000: 2000} {
		topic := c.ensure(b, q)
		load(b, q, topic, int(records), writes, 2000/min(writes, 100))
		b.Run(fmt.Sprintf("writes=%d/all", writes), func(b *testing.B) {
			for b.Loop() {
				require.NoError(b, q.Read(b.Context(), topic, []queue.Span{{To: records}}, func(queue.Record) error { return nil }))
			}
			b.ReportMetric(float64(b.N*writes)*float64(records)/b.Elapsed().Seconds(), "writes/s")
		})
		b.Run(fmt.Sprintf("writes=%d/one", writes), func(b *testing.B) {
			for b.Loop() {
				offset := rand.N(records)
				read(b, q, topic, offset, offset+1)
			}
		})
	}
}

// BenchmarkSmallUpdate times the queue's share of an update of 10 records.
func BenchmarkSmallUpdate(b *testing.B) {
	c := shared(b)
	q := c.open(b)
	topic := c.ensure(b, q)
	load(b, q, topic, 10, 1, 1)
	b.Run("describe", func(b *testing.B) {
		for b.Loop() {
			describe(b, q, topic)
		}
	})
	b.Run("read", func(b *testing.B) {
		for b.Loop() {
			read(b, q, topic, 0, 10)
		}
	})
}

func load(b *testing.B, q *Queue, topic string, records, writes, callers int) {
	value := []byte(strings.Repeat(write, writes))
	var taken atomic.Int64
	var group sync.WaitGroup
	for range callers {
		group.Go(func() {
			for taken.Add(1) <= int64(records) {
				if !assert.NoError(b, q.Append(b.Context(), topic, []queue.Record{{Value: value}})) {
					return
				}
			}
		})
	}
	group.Wait()
}
