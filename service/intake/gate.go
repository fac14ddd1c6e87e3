package intake

import (
	"context"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/singleflight"

	"mergeq/queue"
	"mergeq/service/catalog"
	"mergeq/service/checkpoint"
	"mergeq/service/fault"
)

// A gate enforces max_depth from the offsets that appends return, so an admitted write costs no round trip.
type gate struct {
	highs   []atomic.Int64
	refresh singleflight.Group
	// accepted counts the writes that this server has acknowledged.
	accepted atomic.Int64
}

type gates struct{ byName sync.Map }

func (gs *gates) of(t *catalog.Stream) *gate {
	if g, ok := gs.byName.Load(t.Name); ok && len(g.(*gate).highs) == t.Partitions {
		return g.(*gate)
	}
	g := &gate{highs: make([]atomic.Int64, t.Partitions)}
	gs.byName.Store(t.Name, g)
	return g
}

func (g *gate) saw(place Place) {
	if place.Offset >= 0 {
		g.highs[place.Partition].Store(place.Offset + 1)
	}
}

// depth returns the table's depth as this server last saw it, without I/O.
func (g *gate) depth(name string, publisher *checkpoint.Publisher) (depth int64, known bool) {
	for i := range g.highs {
		depth += g.highs[i].Load()
	}
	applied, known := publisher.Applied(name)
	return depth - applied, known
}

// admit lets a write in unless the depth is known to have reached the limit.
func (g *gate) admit(ctx context.Context, t *catalog.Stream, publisher *checkpoint.Publisher, q queue.Queue) error {
	if depth, _ := g.depth(t.Name, publisher); depth < t.MaxDepth {
		return nil
	}
	_, _, _ = g.refresh.Do("", func() (any, error) {
		g.measure(context.WithoutCancel(ctx), t, publisher, q)
		return nil, nil
	})
	if depth, known := g.depth(t.Name, publisher); known && depth >= t.MaxDepth {
		return fault.New(fault.TooDeep, "%d records are queued, and max_depth is %d: update the table, or raise that", depth, t.MaxDepth)
	}
	return nil
}

// measure reads both ends of the backlog again. Another server may have updated, and a topic
// that was replaced starts from 0. Where no one can say, the last offsets seen stand.
func (g *gate) measure(ctx context.Context, t *catalog.Stream, publisher *checkpoint.Publisher, q queue.Queue) {
	_, _ = publisher.Get(ctx, t.Name) // The publisher remembers what it reads.
	log := q.Describe(ctx, t.Topic)[0]
	if log.Err != nil {
		return
	}
	for p := range min(len(g.highs), len(log.Partitions)) {
		g.highs[p].Store(log.Partitions[p].High)
	}
}
