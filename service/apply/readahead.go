package apply

// Records are fetched and decoded ahead of the pass. One goroutine reads the source and cuts it into groups of
// records, each group is decoded by a goroutine of its own, and the pass takes the chunks in the source's order.
//
// Memory: readAheadBytes of records, or one record if that is larger, and the group that is being filled. Each of up
// to maxDecoders groups holds one decoded chunk, of at most twice Budget.chunkBytes and one write more.
// chunk.workingBytes is what the pass reserves for that.

import (
	"context"
	"errors"
	"runtime"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"mergeq/queue"
)

const (
	// maxDecoders is enough to keep the fold busy, which runs on one core.
	maxDecoders = 5
	// readAheadBytes bounds the records that are being decoded. A larger one is decoded alone.
	readAheadBytes = 8 << 20
	// recordOverhead is counted for each record in a group, so that a group of tiny ones has a bound too.
	recordOverhead = 64
)

// A group is some consecutive records that one goroutine decodes. It has nothing to do with the groups of partitions in
// package update.
type group struct {
	records []record
	bytes   int
	// chunks has no buffer, so a group that is waiting for its turn holds one chunk.
	chunks chan *chunk
}

func newGroup(capacity int) *group {
	return &group{records: make([]record, 0, capacity), chunks: make(chan *chunk)}
}

// readAheadShare is what the group takes of readAheadBytes.
func (g *group) readAheadShare() int64 { return int64(min(g.bytes, readAheadBytes)) }

// errSourceLate means that the source had nothing more to give by the time that a pass was due to end.
var errSourceLate = errors.New("the queue is slow")

// A chunkReader returns a job's writes in order, while other goroutines fetch and decode those ahead.
type chunkReader struct {
	job       *Job
	clock     *clock
	cancel    context.CancelFunc
	workers   sync.WaitGroup
	readAhead *semaphore.Weighted

	// groups is closed when the source has ended. sourceErr may be read after that.
	groups    chan *group
	sourceErr error

	// group and chunk are those that next took last, or nil.
	group *group
	chunk *chunk
}

// startDecoding starts to read a job's source. The caller must stop the reader.
func startDecoding(ctx context.Context, job *Job, clock *clock) *chunkReader {
	ctx, cancel := context.WithCancel(ctx)
	r := &chunkReader{
		job:       job,
		clock:     clock,
		cancel:    cancel,
		readAhead: semaphore.NewWeighted(readAheadBytes),
		groups:    make(chan *group, min(runtime.GOMAXPROCS(0)+1, maxDecoders-1)),
	}
	r.workers.Go(func() {
		defer close(r.groups)
		r.sourceErr = r.readSource(ctx)
	})
	return r
}

// stop ends the reader's goroutines, and waits for them.
func (r *chunkReader) stop() {
	r.cancel()
	r.workers.Wait()
}

// next returns the next chunk, or nil after the last. The chunk is valid until the next call.
// Unless due is zero, next waits for the source only until then, and returns errSourceLate.
func (r *chunkReader) next(ctx context.Context, due time.Time) (*chunk, error) {
	if r.chunk != nil {
		r.chunk.release()
		r.chunk = nil
	}
	for {
		if r.group == nil {
			g, err := r.awaitGroup(due)
			if err != nil {
				return nil, err
			}
			if g == nil {
				return nil, r.sourceErr
			}
			r.group = g
		}
		r.chunk = <-r.group.chunks
		if r.chunk != nil {
			return r.chunk, nil
		}
		r.readAhead.Release(r.group.readAheadShare())
		r.group = nil
		// A cancelled group stops short, so nothing after it may be applied.
		if err := ctx.Err(); err != nil {
			return nil, err
		}
	}
}

// awaitGroup returns the next group, or nil after the last. A group that is ready is returned even when it is late.
func (r *chunkReader) awaitGroup(due time.Time) (*group, error) {
	select {
	case g := <-r.groups:
		return g, nil
	default:
	}
	defer r.clock.noteIdle(time.Now())
	var late <-chan time.Time
	if !due.IsZero() {
		late = time.After(time.Until(due))
	}
	select {
	case g := <-r.groups:
		return g, nil
	case <-late:
		return nil, errSourceLate
	}
}

// readSource cuts the source into groups of about a chunk's worth of records. A job that is
// limited to a few writes gets small groups, so that it does not wait for records that it will not take.
func (r *chunkReader) readSource(ctx context.Context) error {
	budget := r.job.Budget
	g := newGroup(0)
	err := r.job.Source(ctx, func(queued queue.Record) error {
		g.records = append(g.records, record{Record: queued, router: r.job.Router})
		if err := r.prepare(ctx, &g.records[len(g.records)-1]); err != nil {
			return err
		}
		g.bytes += len(queued.Value) + len(queued.Key) + recordOverhead
		if g.bytes < budget.chunkBytes() && len(g.records) != budget.Writes {
			return nil
		}
		full := g
		g = newGroup(len(full.records) * 9 / 8) // The next group is likely to have about as many.
		return r.startGroup(ctx, full)
	})
	if err != nil || len(g.records) == 0 {
		return err
	}
	return r.startGroup(ctx, g)
}

// prepare sets where in a record to start, and the router that it is read under.
func (r *chunkReader) prepare(ctx context.Context, rec *record) error {
	if from := r.job.From; from != nil && from[rec.Partition].Offset == rec.Offset {
		rec.applied = from[rec.Partition].Partial.Writes
		rec.verdict = from[rec.Partition].Partial.Verdict
	}
	if r.job.RouterFor == nil {
		return nil
	}
	var err error
	rec.router, err = r.job.RouterFor(ctx, &rec.Record)
	return err
}

// startGroup waits until there is room for a group, puts it in line, and starts to decode it.
func (r *chunkReader) startGroup(ctx context.Context, g *group) error {
	if err := r.readAhead.Acquire(ctx, g.readAheadShare()); err != nil {
		return err
	}
	if err := send(ctx, r.groups, g); err != nil {
		return err
	}
	r.workers.Go(func() { decodeGroup(ctx, r.job, g) })
	return nil
}

func send[T any](ctx context.Context, to chan<- T, value T) error {
	select {
	case to <- value:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
