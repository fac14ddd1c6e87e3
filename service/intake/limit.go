package intake

import (
	"context"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/singleflight"

	"mergeq/internal/plural"
	"mergeq/queue"
	"mergeq/service/catalog"
	"mergeq/service/checkpoint"
	"mergeq/service/fault"
)

// A depthLimiter enforces each stream's max_depth. It is safe for concurrent use.
//
// It estimates the depth from what this server knows already: the offsets that its appends
// returned, and the applied offsets that the publisher last saw. So a write that is admitted costs
// no round trip. The estimate misses other servers' updates, so it is refreshed before any refusal.
type depthLimiter struct {
	queue     queue.Queue
	publisher *checkpoint.Publisher
	ends      sync.Map // stream name to *logEnds
}

// logEnds is where one stream's log ends, as this server last saw it.
type logEnds struct {
	// highs holds each partition's high watermark.
	highs []atomic.Int64
	// refreshes lets the requests that meet the limit at the same time share one refresh.
	refreshes singleflight.Group
}

// endsOf returns a stream's ends. They start again from 0 if it has been declared anew with other partitions.
func (l *depthLimiter) endsOf(stream *catalog.Stream) *logEnds {
	if cached, found := l.ends.Load(stream.Name); found {
		ends := cached.(*logEnds)
		if len(ends.highs) == stream.Partitions {
			return ends
		}
	}
	ends := &logEnds{highs: make([]atomic.Int64, stream.Partitions)}
	l.ends.Store(stream.Name, ends)
	return ends
}

// noteAppended moves the ends past records that were just appended, where the queue could tell their offsets.
func (e *logEnds) noteAppended(records []queue.Record) {
	for i := range records {
		record := &records[i]
		if record.Offset >= 0 {
			e.highs[record.Partition].Store(record.Offset + 1)
		}
	}
}

// admit returns an error if the stream's depth is known to have reached its limit.
func (l *depthLimiter) admit(ctx context.Context, stream *catalog.Stream, ends *logEnds) error {
	depth, _ := l.estimate(stream, ends)
	if depth < stream.MaxDepth {
		return nil
	}

	// Other requests may be waiting for this refresh, so it does not end with this one.
	_, _, _ = ends.refreshes.Do("", func() (any, error) {
		l.refresh(context.WithoutCancel(ctx), stream, ends)
		return nil, nil
	})
	depth, known := l.estimate(stream, ends)
	if !known || depth < stream.MaxDepth {
		return nil
	}
	return fault.New(fault.TooDeep,
		"%s queued, and max_depth is %d: update the table, or raise that", plural.Are(depth, "record"), stream.MaxDepth)
}

// estimate returns a stream's depth without I/O. If the applied offsets are not known, it counts them as 0.
func (l *depthLimiter) estimate(stream *catalog.Stream, ends *logEnds) (depth int64, known bool) {
	applied, known := l.publisher.Applied(stream.Name)
	for p := range ends.highs {
		records := ends.highs[p].Load()
		if p < len(applied) {
			records -= applied[p]
		}
		// The end of a partition that only other servers append to is out of date, and may be below its
		// applied offset. That must not cancel out the backlog of another partition.
		depth += max(records, 0)
	}
	return depth, known
}

// refresh reads both ends of the backlog again. Another server may have updated, and a topic
// that was replaced starts from 0. If a back end cannot answer, its last offsets stand.
func (l *depthLimiter) refresh(ctx context.Context, stream *catalog.Stream, ends *logEnds) {
	_, _ = l.publisher.Get(ctx, stream.Name) // The publisher remembers what it reads.
	log := l.queue.Describe(ctx, stream.Topic)[0]
	if log.Err != nil {
		return
	}
	for p := range min(len(ends.highs), len(log.Partitions)) {
		ends.highs[p].Store(log.Partitions[p].High)
	}
}
