// Package intake takes writes: it checks a request, turns it into queue records, and appends them.
//
// [Service.Write] has the steps in order. A request is checked whole before any of it is kept, so
// one bad write refuses them all, unless on_invalid leaves it for the update to reject. It then becomes
// one record of bare writes, without any envelope, for each partition that it writes to
// (records.go), and is appended unless the stream is at its max_depth (limit.go). That needs only
// the queue, so writes go on while the database is down. A request that waits, and one to a stream
// in direct mode, is also applied before it is answered (wait.go).
//
// Write runs for every request. In the usual case it takes no lock of its own, reuses its buffers,
// and makes no call to a back end but the append.
package intake

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"mergeq/client"
	"mergeq/database"
	"mergeq/internal/crashpoint"
	"mergeq/queue"
	"mergeq/service/catalog"
	"mergeq/service/checkpoint"
	"mergeq/service/fault"
	"mergeq/service/mempool"
	"mergeq/service/update"
	"mergeq/table"
)

const (
	// MaxBody is the size of the largest request, unpacked.
	MaxBody = client.MaxBody
	// maxIdempotencyKey is the length in bytes of the longest key.
	maxIdempotencyKey = 255
)

// A Request is some writes to one stream.
type Request struct {
	// Body is JSON objects, arrays of them, or any sequence of the two. Write does not keep it.
	Body           []byte
	IdempotencyKey string
	// Wait asks for the writes to be applied before the answer.
	Wait bool
	// Admit, unless it is nil, is told the number of writes once they have been checked. Its error refuses the request.
	Admit func(writes int) error
}

// A Receipt says that a request's writes are durable.
type Receipt struct {
	// Accepted counts the writes.
	Accepted int
	// Offsets is empty for a request that was applied without the queue.
	Offsets []client.Place
	// Applied is set if the writes are in the database, but for the Rejects.
	Applied bool
	// Rejected counts the request's rejects, of which Rejects lists the first.
	Rejected int64
	Rejects  []database.Reject
}

// Config is what a Service works with.
type Config struct {
	DB        *database.DB
	Queue     queue.Queue
	Catalog   *catalog.Catalog
	Publisher *checkpoint.Publisher
	Updater   *update.Updater
}

// A Service is safe for concurrent use.
type Service struct {
	db       *database.DB
	queue    queue.Queue
	catalog  *catalog.Catalog
	updater  *update.Updater
	limiter  depthLimiter
	accepted counters
	// checking is the memory of the requests that are being checked.
	checking *mempool.Pool
}

// New returns a Service.
func New(config Config) *Service {
	return &Service{
		db: config.DB, queue: config.Queue, catalog: config.Catalog, updater: config.Updater,
		limiter:  depthLimiter{queue: config.Queue, publisher: config.Publisher},
		checking: mempool.New(checkMemory),
	}
}

// CheckWritable returns an error for a stream that takes no writes. It lets a caller refuse before it reads a body.
func CheckWritable(stream *catalog.Stream) error {
	if stream.Foreign() {
		return fault.New(fault.ForeignTopic, "the stream %s only reads the topic %s: produce to that instead", stream.Name, stream.Topic)
	}
	return nil
}

// Write checks a whole request and queues it. An error with the code Unavailable says in
// its fact "queued" whether the request may have been kept. After any other it was not.
func (s *Service) Write(ctx context.Context, stream *catalog.Stream, request Request) (Receipt, error) {
	if len(request.IdempotencyKey) > maxIdempotencyKey {
		return Receipt{}, fault.New(fault.InvalidParameter, "the Idempotency-Key is longer than %d bytes", maxIdempotencyKey)
	}

	builder := newRecordBuilder()
	defer builder.release()
	stream, err := s.buildRecords(ctx, stream, request, builder)
	if err != nil {
		return Receipt{}, err
	}
	if request.Admit != nil {
		if err := request.Admit(builder.writes); err != nil {
			return Receipt{}, err
		}
	}
	direct := stream.Mode == table.Direct
	if builder.writes == 0 {
		return Receipt{Applied: request.Wait || direct}, nil
	}

	if direct && len(stream.Tables) > 0 { // A stream with no table keeps its writes in the queue.
		receipt, err := s.applyDirect(ctx, stream, builder.records, builder.writes)
		if !errors.Is(err, update.ErrMustQueue) {
			return receipt, err
		}
	}

	receipt, err := s.enqueue(ctx, stream, builder.records, builder.writes)
	if err != nil {
		return Receipt{}, err
	}
	if direct {
		// The request is safe in the queue even if this fails. Later direct
		// writes then learn of it only by asking the queue, as they usually do.
		_ = s.updater.NoteQueued(context.WithoutCancel(ctx), stream.Name, builder.records)
	}

	if request.Wait {
		s.awaitApplied(ctx, stream, builder.records, &receipt)
	}
	return receipt, nil
}

// buildRecords checks a request into the builder, and returns the stream whose definition accepted it.
// A write that the cached definition refuses may fit a change made through another server, so it gets a second try.
func (s *Service) buildRecords(
	ctx context.Context, stream *catalog.Stream, request Request, builder *recordBuilder,
) (*catalog.Stream, error) {
	err := builder.build(stream, request, s.checking)
	if !fault.Is(err, fault.InvalidWrite) && !errors.Is(err, errNoTable) {
		return stream, err
	}
	later := s.catalog.Recheck(ctx, stream)
	if later == nil {
		return nil, err
	}
	return later, builder.build(later, request, s.checking)
}

// enqueue appends a request's records, which hold so many writes, and sets their offsets.
func (s *Service) enqueue(ctx context.Context, stream *catalog.Stream, records []queue.Record, writes int) (Receipt, error) {
	ends := s.limiter.endsOf(stream)
	if err := s.limiter.admit(ctx, stream, ends); err != nil {
		return Receipt{}, err
	}

	for i := range records {
		records[i].Revision = stream.Revision
	}
	err := s.queue.Append(ctx, stream.Topic, records)
	if errors.Is(err, queue.ErrNotQueued) {
		return Receipt{}, notKept(err)
	}
	if err != nil {
		return Receipt{}, maybeKept(err)
	}
	crashpoint.Reach(crashpoint.AfterAppend)
	ends.noteAppended(records)
	s.accepted.add(stream.Name, int64(writes))

	receipt := Receipt{Accepted: writes, Offsets: make([]client.Place, len(records))}
	for i := range records {
		receipt.Offsets[i] = client.Place{Partition: records[i].Partition, Offset: records[i].Offset}
	}
	return receipt, nil
}

// notKept tells the caller that a request which failed with err has left nothing behind.
func notKept(err error) error {
	f := fault.Of(err)
	f.Facts.Queued = client.ProblemQueuedNo
	return f
}

// maybeKept tells the caller that a request which failed with err may have been kept all the same.
func maybeKept(err error) error {
	f := fault.New(fault.Unavailable, "%w: send it again with the same Idempotency-Key", err)
	f.Facts.Queued = client.ProblemQueuedUnknown
	return f
}

// Accepted returns how many writes to a stream this server has acknowledged since it started.
func (s *Service) Accepted(name string) int64 { return s.accepted.get(name) }

// counters holds a count for each stream. It is safe for concurrent use, and only a stream's first add takes a lock.
type counters struct {
	byName sync.Map // string to *atomic.Int64
}

func (c *counters) add(name string, delta int64) {
	counter, found := c.byName.Load(name)
	if !found {
		counter, _ = c.byName.LoadOrStore(name, new(atomic.Int64))
	}
	counter.(*atomic.Int64).Add(delta)
}

func (c *counters) get(name string) int64 {
	counter, found := c.byName.Load(name)
	if !found {
		return 0
	}
	return counter.(*atomic.Int64).Load()
}
