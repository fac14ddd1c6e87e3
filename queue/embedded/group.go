package embedded

import (
	"context"
	"sync"
	"time"

	"mergeq/queue"
	"mergeq/queue/internal/gather"
)

// A group is the appends that share one commit. It holds copies of
// their records, so that a caller who gives up can leave at once.
type group struct {
	gather.Group
	runs map[*partition]*run

	overdue *time.Timer // One timer serves all the appends.
	once    sync.Once
	done    chan struct{}
	err     error
}

// A run is a group's records for one partition.
type run struct {
	batches []batch
	count   int64
	// dropped is set if the topic was deleted before the commit.
	dropped bool
	// The commit sets these.
	first, time int64
}

// A place is where a record sits in a group.
type place struct {
	run   *run
	index int64
}

func (p place) offset() int64 { return p.run.first + p.index }

func newGroup(pace *gather.Pace, patience time.Duration) *group {
	g := &group{Group: pace.NewGroup(), runs: map[*partition]*run{}, done: make(chan struct{})}
	g.overdue = time.AfterFunc(patience, func() { g.finish(errStalled) })
	return g
}

func (g *group) add(p *partition, record *queue.Record) place {
	r := g.runs[p]
	if r == nil {
		r = &run{}
		g.runs[p] = r
	}
	if n := len(r.batches); n == 0 || len(r.batches[n-1].records)+encodedSize(record) > batchSize {
		r.batches = append(r.batches, batch{})
	}
	r.batches[len(r.batches)-1].add(record)
	r.count++
	return place{r, r.count - 1}
}

// drop leaves a partition's records out of the commit.
func (g *group) drop(p *partition) {
	if r := g.runs[p]; r != nil {
		r.dropped = true
		delete(g.runs, p)
	}
}

// seal puts each run at the end of its partition.
func (g *group) seal(now time.Time) {
	for p, r := range g.runs {
		r.first, r.time = p.high, max(p.time, now.UnixNano())
		offset := r.first
		for i := range r.batches {
			r.batches[i].seal(p.position(offset), r.time)
			offset += r.batches[i].count
		}
	}
}

// finish answers the appends. Only the first call counts.
func (g *group) finish(err error) {
	g.once.Do(func() {
		g.err = err
		close(g.done)
	})
}

func (g *group) finished() bool {
	select {
	case <-g.done:
		return true
	default:
		return false
	}
}

// wait returns nil once the group is durable.
func (g *group) wait(ctx context.Context) error {
	select {
	case <-g.done:
		return g.err
	case <-ctx.Done():
		return ctx.Err()
	}
}
