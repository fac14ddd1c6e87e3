package intake

import (
	"context"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/singleflight"

	"mergeq/service/catalog"
	"mergeq/service/fault"
	"mergeq/service/progress"
)

// A gate enforces max_depth from the offsets that appends return, so an admitted write costs no round trip.
type gate struct {
	highs   []atomic.Int64
	refresh singleflight.Group
	// accepted counts the writes that this server has acknowledged.
	accepted atomic.Int64
}

type gates struct{ byName sync.Map }

func (gs *gates) of(t *catalog.Table) *gate {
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

// admit lets a write in unless the depth is known to have reached the limit.
func (g *gate) admit(ctx context.Context, t *catalog.Table, board *progress.Board) error {
	var high int64
	for i := range g.highs {
		high += g.highs[i].Load()
	}
	if applied, _ := board.Applied(t.Name); high-applied < t.MaxDepth {
		return nil
	}
	// Another server may have updated. If no one can say, the last offsets seen stand.
	_, _, _ = g.refresh.Do("", func() (any, error) { return board.Get(context.WithoutCancel(ctx), t.Name) })
	if applied, known := board.Applied(t.Name); known && high-applied >= t.MaxDepth {
		return fault.New(fault.TooDeep, "%d records are queued, and max_depth is %d: update the table, or raise that", high-applied, t.MaxDepth)
	}
	return nil
}
