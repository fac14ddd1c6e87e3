package apply

import (
	"context"
	"errors"
	"io"
	"iter"
	"runtime"
	"sync"

	"golang.org/x/sync/semaphore"

	"mergeq/queue"
	"mergeq/table"
)

const (
	// maxDecoders is enough to keep the fold busy, which runs on one core.
	maxDecoders = 5
	// readAheadBytes bounds the records that are being decoded. A larger one is decoded alone.
	readAheadBytes = 8 << 20
)

// A group is some consecutive records that one goroutine decodes.
type group struct {
	records []record
	bytes   int
	// out has no buffer, so a group that is waiting for its turn holds one chunk.
	out chan *chunk
}

func (g *group) weight() int64 { return int64(min(g.bytes, readAheadBytes)) }

// decode yields a job's writes in order, while other goroutines fetch and decode those ahead.
// A chunk is valid until the next is asked for. await receives each group, or nil after the
// last, and may give up with an error.
func decode(ctx context.Context, job *Job, await func(<-chan *group) (*group, error)) iter.Seq2[*chunk, error] {
	return func(yield func(*chunk, error) bool) {
		ctx, cancel := context.WithCancel(ctx)
		var workers sync.WaitGroup
		defer workers.Wait()
		defer cancel()

		ahead := make(chan *group, min(runtime.GOMAXPROCS(0)+1, maxDecoders-1))
		room := semaphore.NewWeighted(readAheadBytes)
		var readErr error
		workers.Go(func() {
			defer close(ahead)
			readErr = readGroups(ctx, job, func(g *group) error {
				if err := room.Acquire(ctx, g.weight()); err != nil {
					return err
				}
				if err := send(ctx, ahead, g); err != nil {
					return err
				}
				workers.Go(func() { decodeGroup(ctx, job, g) })
				return nil
			})
		})
		for {
			g, err := await(ahead)
			if err != nil {
				yield(nil, err)
				return
			}
			if g == nil {
				break
			}
			for c := range g.out {
				if !yield(c, nil) {
					return
				}
				c.release()
			}
			room.Release(g.weight())
			// A cancelled group stops short, so nothing after it may be applied.
			if ctx.Err() != nil {
				yield(nil, ctx.Err())
				return
			}
		}
		if readErr != nil {
			yield(nil, readErr)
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

// readGroups cuts a job's source into about a chunk's worth of records at a time. A job that
// is limited to a few writes gets small groups, so that it does not wait for records that it will not take.
func readGroups(ctx context.Context, job *Job, emit func(*group) error) error {
	const overhead = 64
	g := &group{out: make(chan *chunk)}
	err := job.Source(ctx, func(r queue.Record) error {
		g.records = append(g.records, record{Record: r, table: job.Table})
		if err := job.prepare(ctx, &g.records[len(g.records)-1]); err != nil {
			return err
		}
		g.bytes += len(r.Value) + len(r.Key) + overhead
		if g.bytes < job.Budget.chunkBytes() && len(g.records) != job.Budget.Writes {
			return nil
		}
		full := g
		g = &group{records: make([]record, 0, len(full.records)*9/8), out: make(chan *chunk)}
		return emit(full)
	})
	if err != nil || len(g.records) == 0 {
		return err
	}
	return emit(g)
}

// prepare sets the table that a record is read under, and where in it to start.
func (j *Job) prepare(ctx context.Context, r *record) (err error) {
	if j.From != nil && j.From[r.Partition].Offset == r.Offset {
		partial := j.From[r.Partition].Partial
		r.applied, r.verdict = partial.Writes, partial.Verdict
	}
	if j.TableFor != nil {
		r.table, err = j.TableFor(ctx, &r.Record)
	}
	return err
}

// A groupDecoder turns one group of records into chunks.
type groupDecoder struct {
	budget  Budget
	decoder *table.Decoder
	chunk   *chunk
	out     chan<- *chunk
}

func decodeGroup(ctx context.Context, job *Job, g *group) {
	defer close(g.out)
	first := g.records[0].table
	d := &groupDecoder{budget: job.Budget, decoder: first.NewDecoder(), chunk: chunks.Get().(*chunk), out: g.out}
	d.chunk.table = first
	defer func() { d.decoder.Release() }()
	for i := range g.records {
		if d.decodeRecord(ctx, &g.records[i]) != nil {
			return
		}
	}
	_ = send(ctx, g.out, d.chunk) // The reader sees the cancellation for itself.
}

// holds reports whether the chunk has grown to some multiple of its usual size.
func (d *groupDecoder) holds(times int) bool {
	return len(d.chunk.writes) >= times*d.budget.chunkWrites() || d.chunk.bytes >= times*d.budget.chunkBytes()
}

// emit passes the chunk on, and begins one for the next writes of a record.
func (d *groupDecoder) emit(ctx context.Context, next *record) error {
	full := d.chunk
	if next.table != full.table {
		d.decoder.Release()
		d.decoder = next.table.NewDecoder()
	}
	full.open = full.writes[len(full.writes)-1].record == next
	d.chunk = chunks.Get().(*chunk)
	d.chunk.table, d.chunk.recordBytes = next.table, len(next.Value)
	return send(ctx, d.out, full)
}

// decodeRecord adds at least one write. It rejects a record whole if it is not JSON, since
// its writes cannot be told apart.
func (d *groupDecoder) decodeRecord(ctx context.Context, r *record) error {
	if d.holds(1) || r.table != d.chunk.table {
		if err := d.emit(ctx, r); err != nil {
			return err
		}
	}
	r.identify()
	d.chunk.records = append(d.chunk.records, r)
	d.chunk.recordBytes = max(d.chunk.recordBytes, len(r.Value))
	first := len(d.chunk.writes)
	d.decoder.Start(r.Value, r.Time)
	if err := d.decoder.Skip(r.applied); err != nil {
		d.rejectWhole(r, first, err)
		return nil
	}
	// An earlier batch has checked the syntax of a record that it ended inside.
	checked := r.applied > 0
	for index := r.applied; ; index++ {
		if index > r.applied && d.holds(2) && d.decoder.More() {
			// What leaves in a chunk cannot be taken back, so the rest of the record is checked first.
			if !checked {
				if fault := r.table.CheckSyntax(r.Value); fault != nil {
					d.rejectWhole(r, first, fault)
					return nil
				}
			}
			checked = true
			if err := d.emit(ctx, r); err != nil {
				return err
			}
			first = 0
		}
		w := write{record: r, index: index}
		if err := d.decoder.Next(&w.Write, d.chunk.memory); err != nil {
			if errors.Is(err, io.EOF) && index > r.applied {
				return nil
			}
			w.fault, _ = errors.AsType[*table.WriteError](err)
			if w.fault == nil || w.fault.Malformed {
				d.rejectWhole(r, first, err)
				return nil
			}
		}
		d.chunk.writes = append(d.chunk.writes, w)
		d.chunk.bytes += d.decoder.Size() + 8*len(w.Cells)
	}
}

// rejectWhole replaces the writes from first on with one that stands for the whole record.
func (d *groupDecoder) rejectWhole(r *record, first int, err error) {
	fault, ok := errors.AsType[*table.WriteError](err)
	if !ok {
		fault = &table.WriteError{Reason: "the record holds no write"}
	}
	whole := write{Write: table.Write{Text: string(r.Value)}, record: r, index: r.applied, fault: fault}
	d.chunk.writes = append(d.chunk.writes[:first], whole)
}
