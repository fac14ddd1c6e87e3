package apply

// The decode stage turns records into chunks of writes. One goroutine reads the source and cuts it into groups of
// records, each group is decoded by a goroutine of its own, and the pass takes the chunks in the source's order.
//
// Memory: readAheadBytes of records, or one record if that is larger, and the group that is being filled. Each of up
// to maxDecoders groups holds one decoded chunk, of at most twice Budget.chunkBytes and one write more.
// chunk.workingBytes is what the pass reserves for that.

import (
	"context"
	"errors"
	"io"
	"runtime"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"mergeq/database"
	"mergeq/queue"
	"mergeq/service/dedup"
	"mergeq/table"
)

const (
	// maxDecoders is enough to keep the fold busy, which runs on one core.
	maxDecoders = 5
	// readAheadBytes bounds the records that are being decoded. A larger one is decoded alone.
	readAheadBytes = 8 << 20
	// recordOverhead is counted for each record in a group, so that a group of tiny ones has a bound too.
	recordOverhead = 64
)

// A record is a queue.Record on its way through a pass.
type record struct {
	queue.Record
	// router holds the definitions that the record is read under.
	router *table.Router
	// applied counts the writes that earlier batches took. If there are any, verdict is theirs.
	applied int
	// keyHash is set if the record has an idempotency key to claim.
	keyHash dedup.Hash
	verdict database.Verdict
}

// isUntimed reports whether the record's time is that of another team's producer, and so cannot be trusted.
func (r *record) isUntimed() bool { return r.ProducerTime && r.router.Topic != "" }

// A write is a table.RoutedWrite with its origin. It is valid for as long as its chunk.
type write struct {
	table.RoutedWrite
	record *record
	// index counts the writes before this one in the record.
	index int
	// invalid is why the write could not be decoded, or nil.
	invalid *table.WriteError
	// idHash is set if the write has an id.
	idHash dedup.Hash
	// verdict is on the write's own id. Its record has a verdict too.
	verdict database.Verdict
	// matched is set if any of the job's tables gets the write.
	matched bool
	// otherRow is set if Job.OnlyKey or a fill leaves the write out.
	otherRow bool
	// hadEffect is set once a table has folded the write and not ignored it. See turnTaker.storeStep.
	hadEffect bool
}

// isDuplicate reports whether the write, or its whole record, came before.
func (w *write) isDuplicate() bool {
	return w.verdict == database.Duplicate || w.record.verdict == database.Duplicate
}

// isFirstArrival reports whether neither the write's id nor its record's claims came before.
func (w *write) isFirstArrival() bool {
	return w.verdict == database.FirstArrival && w.record.verdict == database.FirstArrival
}

// isToFold reports whether the write is new and valid, and for one of the job's rows.
func (w *write) isToFold() bool {
	return w.matched && !w.otherRow && w.invalid == nil && w.isFirstArrival()
}

// A chunk is one or more consecutive writes, all read under one router.
type chunk struct {
	router *table.Router
	// records are those that start in this chunk.
	records []*record
	writes  []write
	// endsInsideRecord is set if the last record goes on in the next chunk.
	endsInsideRecord bool
	// bytes is the size of the writes' values, numbers among them.
	bytes int
	// recordBytes is the size of the largest record.
	recordBytes int
	// memory holds the writes' cells and keys.
	memory *table.Memory
}

var chunkPool = sync.Pool{New: func() any { return &chunk{memory: new(table.Memory)} }}

func newChunk(router *table.Router) *chunk {
	c := chunkPool.Get().(*chunk)
	c.router = router
	return c
}

func (c *chunk) release() {
	clear(c.records)
	clear(c.writes)
	c.memory.Reset()
	*c = chunk{records: c.records[:0], writes: c.writes[:0], memory: c.memory}
	chunkPool.Put(c)
}

// workingBytes estimates the memory that it takes to fetch, decode and merge chunks like this
// one. A record is held by the queue's client and by the job, and so is the one after it.
func (c *chunk) workingBytes() int {
	return 4*c.recordBytes + (maxDecoders+documentFactor)*c.bytes
}

// continues reports whether the record of the write at an index has more writes after it.
func (c *chunk) continues(i int) bool {
	if i+1 == len(c.writes) {
		return c.endsInsideRecord
	}
	return c.writes[i+1].record == c.writes[i].record
}

// recordsBefore returns the records that start before the write at an index.
func (c *chunk) recordsBefore(end int) []*record {
	later := 0
	for _, w := range c.writes[end:] {
		startsRecord := w.index == w.record.applied
		if startsRecord {
			later++
		}
	}
	return c.records[:len(c.records)-later]
}

// indexOf returns the index of one of the chunk's writes.
func (c *chunk) indexOf(w *write) int {
	i := 0
	for &c.writes[i] != w {
		i++
	}
	return i
}

// A group is some consecutive records that one goroutine decodes.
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

// A groupDecoder turns one group of records into chunks. It owns a chunk until it has sent it.
type groupDecoder struct {
	job     *Job
	decoder *table.RoutedDecoder
	chunk   *chunk
	out     chan<- *chunk
	// chunkWrites and chunkBytes are those of the job's Budget.
	chunkWrites, chunkBytes int
}

// decodeGroup stops short only if ctx ends, which the reader sees for itself.
func decodeGroup(ctx context.Context, job *Job, g *group) {
	defer close(g.chunks)
	first := g.records[0].router
	d := &groupDecoder{
		job: job, decoder: first.NewDecoder(), chunk: newChunk(first), out: g.chunks,
		chunkWrites: job.Budget.chunkWrites(), chunkBytes: job.Budget.chunkBytes(),
	}
	defer func() { d.decoder.Release() }() // sendChunk may have replaced the decoder.
	for i := range g.records {
		if err := d.decodeRecord(ctx, &g.records[i]); err != nil {
			return
		}
	}
	_ = send(ctx, g.chunks, d.chunk)
}

// A chunk ends between two records once it has its usual size, and inside a record only at twice that.
const (
	fullBetweenRecords = 1
	fullInsideRecord   = 2
)

// chunkFull reports whether the chunk has grown to some multiple of its usual size.
// A write takes memory for each table of its stream, so it counts once for each.
func (d *groupDecoder) chunkFull(multiple int) bool {
	tableWrites := len(d.chunk.writes) * max(len(d.chunk.router.Tables), 1)
	return tableWrites >= multiple*d.chunkWrites || d.chunk.bytes >= multiple*d.chunkBytes
}

// sendChunk passes the chunk on, and begins one for the next writes of a record.
func (d *groupDecoder) sendChunk(ctx context.Context, next *record) error {
	full := d.chunk
	full.endsInsideRecord = full.writes[len(full.writes)-1].record == next
	if next.router != full.router {
		d.decoder.Release()
		d.decoder = next.router.NewDecoder()
	}
	d.chunk = newChunk(next.router)
	d.chunk.recordBytes = len(next.Value)
	return send(ctx, d.out, full)
}

// decodeRecord adds a record, and at least one write for it.
func (d *groupDecoder) decodeRecord(ctx context.Context, r *record) error {
	if d.chunkFull(fullBetweenRecords) || r.router != d.chunk.router {
		if err := d.sendChunk(ctx, r); err != nil {
			return err
		}
	}
	r.hashIdempotencyKey()
	d.chunk.records = append(d.chunk.records, r)
	d.chunk.recordBytes = max(d.chunk.recordBytes, len(r.Value))

	d.decoder.Untimed = r.isUntimed()
	d.decoder.Validated = r.Revision != 0
	d.decoder.Start(r.Value, r.Time)
	if err := d.decoder.Skip(r.applied); err != nil {
		d.rejectWhole(r, err)
		return nil
	}
	return d.decodeWrites(ctx, r)
}

// decodeWrites adds the rest of a record's writes, in as many chunks as they need.
func (d *groupDecoder) decodeWrites(ctx context.Context, r *record) error {
	// An earlier batch has checked the syntax of a record that it ended inside.
	syntaxChecked := r.applied > 0
	for index := r.applied; ; index++ {
		hasWrites := index > r.applied
		if hasWrites && d.chunkFull(fullInsideRecord) && d.decoder.More() {
			// What leaves in a chunk cannot be taken back, so the rest of the record is checked first.
			if !syntaxChecked {
				if malformed := r.router.CheckSyntax(r.Value); malformed != nil {
					d.rejectWhole(r, malformed)
					return nil
				}
				syntaxChecked = true
			}
			if err := d.sendChunk(ctx, r); err != nil {
				return err
			}
		}

		err := d.decodeWrite(r, index)
		if err == nil {
			continue
		}
		if !hasWrites || !errors.Is(err, io.EOF) {
			d.rejectWhole(r, err)
		}
		return nil
	}
}

// decodeWrite adds a record's next write, valid or not. It fails at the record's end, and where that is malformed.
func (d *groupDecoder) decodeWrite(r *record, index int) error {
	c := d.chunk
	// A write is large, so it is decoded where it lies. What follows a chunk's writes is always zero.
	c.writes = slices.Grow(c.writes, 1)
	w := &c.writes[:len(c.writes)+1][len(c.writes)]
	if err := d.decoder.Next(&w.RoutedWrite, c.memory); err != nil {
		invalid, ok := errors.AsType[*table.WriteError](err)
		if !ok || invalid.Malformed {
			return err
		}
		w.invalid = invalid
	}
	w.record = r
	w.index = index
	c.writes = c.writes[:len(c.writes)+1]
	c.bytes += d.decoder.Size()
	for i := range w.Writes {
		c.bytes += 8 * len(w.Writes[i].Cells)
	}

	if d.job.fill != nil {
		d.routeFilled(w)
	} else {
		d.job.route(w)
	}
	if w.ID != "" {
		w.idHash = dedup.HashID(w.ID)
	}
	return nil
}

// asWriteError returns why a decoder gave no write.
func asWriteError(err error) *table.WriteError {
	if invalid, ok := errors.AsType[*table.WriteError](err); ok {
		return invalid
	}
	return &table.WriteError{Reason: "the record holds no write"}
}

// rejectWhole replaces the chunk's writes from a record with one invalid write that stands for all of it.
// That is for a record that is empty, or is not JSON, so that its writes cannot be told apart.
func (d *groupDecoder) rejectWhole(r *record, err error) {
	kept := len(d.chunk.writes)
	for kept > 0 && d.chunk.writes[kept-1].record == r {
		kept--
	}
	whole := write{RoutedWrite: table.RoutedWrite{Text: string(r.Value)}, record: r, index: r.applied, invalid: asWriteError(err)}
	whole.otherRow = d.job.OnlyKey != ""
	if d.job.fill != nil {
		d.routeFilled(&whole)
	}
	d.chunk.writes = append(slices.Delete(d.chunk.writes, kept, len(d.chunk.writes)), whole)
}
