package apply

import (
	"context"
	"errors"
	"io"
	"iter"
	"runtime"
	"sync"

	"mergeq/queue"
	"mergeq/table"
)

// chunkBytes is large enough to spread the cost of a load, and small enough that a few
// chunks can wait in memory, and that the last one overruns the budget by little.
func (b Budget) chunkBytes() int { return min(b.Bytes/32+1, 1<<20) }

// chunkWrites bounds a chunk of very short writes.
func (b Budget) chunkWrites() int { return max(b.chunkBytes()/64, 1) }

// A record is a queue.Record on its way through a pass.
type record struct {
	queue.Record
	// memoID is set if the record has an idempotency key, and verdict once that is looked up.
	memoID  string
	verdict verdict
}

// A write is a table.Write with its origin.
type write struct {
	table.Write
	record *record
	index  int
	// fault is why the write could not be decoded.
	fault *table.WriteError
}

// A chunk is some consecutive writes.
type chunk struct {
	// records are those that start in this chunk.
	records []*record
	writes  []write
	// open is set if the last record goes on in the next chunk.
	open   bool
	memory *table.Memory
}

var chunks = sync.Pool{New: func() any { return &chunk{memory: new(table.Memory)} }}

func (c *chunk) release() {
	clear(c.records)
	clear(c.writes)
	c.memory.Reset()
	c.records, c.writes, c.open = c.records[:0], c.writes[:0], false
	chunks.Put(c)
}

// decode yields a job's writes in order, while other goroutines fetch and decode those ahead.
// A chunk is valid until the next is asked for.
func decode(ctx context.Context, job *Job) iter.Seq2[*chunk, error] {
	return func(yield func(*chunk, error) bool) {
		ctx, cancel := context.WithCancel(ctx)
		var workers sync.WaitGroup
		defer workers.Wait()
		defer cancel()

		ahead := make(chan chan *chunk, min(runtime.GOMAXPROCS(0), 8)+1)
		var err error
		workers.Go(func() {
			defer close(ahead)
			err = group(ctx, job, func(records []record) error {
				out := make(chan *chunk, 1)
				workers.Go(func() { decodeGroup(ctx, job, records, out) })
				return send(ctx, ahead, out)
			})
		})
		for out := range ahead {
			for c := range out {
				if !yield(c, nil) {
					return
				}
				c.release()
			}
			// A cancelled group stops short, so nothing after it may be applied.
			if ctx.Err() != nil {
				yield(nil, ctx.Err())
				return
			}
		}
		if err != nil {
			yield(nil, err)
		}
	}
}

func send[T any](ctx context.Context, to chan<- T, value T) error {
	select {
	case to <- value:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// group cuts a job's source into about a chunk's worth of records at a time.
func group(ctx context.Context, job *Job, emit func([]record) error) error {
	const overhead = 64
	var records []record
	size, limit := 0, job.Budget.chunkBytes()
	err := job.Source(ctx, func(r queue.Record) error {
		records = append(records, record{Record: r})
		if size += len(r.Value) + len(r.Key) + overhead; size < limit {
			return nil
		}
		full := records
		records, size = make([]record, 0, len(full)+len(full)/8), 0
		return emit(full)
	})
	if err != nil || len(records) == 0 {
		return err
	}
	return emit(records)
}

// A groupDecoder turns one group of records into chunks.
type groupDecoder struct {
	job     *Job
	decoder *table.Decoder
	chunk   *chunk
	out     chan<- *chunk
}

func decodeGroup(ctx context.Context, job *Job, records []record, out chan<- *chunk) {
	defer close(out)
	g := &groupDecoder{job: job, decoder: job.Table.NewDecoder(), chunk: chunks.Get().(*chunk), out: out}
	defer g.decoder.Release()
	for i := range records {
		if g.decodeRecord(ctx, &records[i]) != nil {
			return
		}
	}
	_ = send(ctx, out, g.chunk) // The reader sees the cancellation for itself.
}

func (g *groupDecoder) emit(ctx context.Context, open bool) error {
	full := g.chunk
	full.open, g.chunk = open, chunks.Get().(*chunk)
	return send(ctx, g.out, full)
}

// decodeRecord rejects a record whole if it is not JSON, since its writes cannot be told apart.
func (g *groupDecoder) decodeRecord(ctx context.Context, r *record) error {
	limit := g.job.Budget.chunkWrites()
	if len(g.chunk.writes) >= limit {
		if err := g.emit(ctx, false); err != nil {
			return err
		}
	}
	r.identify(g.job.Table.Name)
	g.chunk.records = append(g.chunk.records, r)
	first, checked := len(g.chunk.writes), false
	g.decoder.Start(r.Value, r.Time)
	for index := 0; ; index++ {
		if len(g.chunk.writes) >= 2*limit {
			// What leaves in a chunk cannot be taken back, so the rest of the record is checked first.
			if !checked {
				if fault := g.job.Table.CheckSyntax(r.Value); fault != nil {
					g.rejectWhole(r, first, fault)
					return nil
				}
			}
			checked = true
			if err := g.emit(ctx, true); err != nil {
				return err
			}
		}
		w := write{record: r, index: index}
		if err := g.decoder.Next(&w.Write, g.chunk.memory); err != nil {
			if errors.Is(err, io.EOF) && index > 0 {
				return nil
			}
			if w.fault, _ = errors.AsType[*table.WriteError](err); w.fault == nil || w.fault.Malformed {
				g.rejectWhole(r, first, w.fault)
				return nil
			}
		}
		g.chunk.writes = append(g.chunk.writes, w)
	}
}

func (g *groupDecoder) rejectWhole(r *record, first int, fault *table.WriteError) {
	if fault == nil {
		fault = &table.WriteError{Reason: "the record holds no write"}
	}
	g.chunk.writes = append(g.chunk.writes[:first], write{Write: table.Write{Text: string(r.Value)}, record: r, fault: fault})
}
