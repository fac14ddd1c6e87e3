// Package intake turns a request into checked writes, and those into queue records.
package intake

import (
	"context"
	"errors"

	"mergeq/database"
	"mergeq/internal/crashpoint"
	"mergeq/queue"
	"mergeq/service/catalog"
	"mergeq/service/checkpoint"
	"mergeq/service/fault"
	"mergeq/service/update"
	"mergeq/table"
)

const (
	// MaxBody is the size of the largest request, unpacked.
	MaxBody = 16 << 20
	// MaxIdempotencyKey is the length of the longest key.
	MaxIdempotencyKey = 255
)

// A Request is some writes to one table.
type Request struct {
	// Body is JSON objects, arrays of them, or any sequence of the two. Write does not keep it.
	Body           []byte
	IdempotencyKey string
	// Wait asks for the writes to be applied before the answer.
	Wait bool
}

// A Place is where a record was queued.
type Place struct {
	Partition int   `json:"partition"`
	Offset    int64 `json:"offset"`
}

// A Receipt says that a request's writes are durable.
type Receipt struct {
	Accepted int
	Offsets  []Place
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
	db        *database.DB
	queue     queue.Queue
	catalog   *catalog.Catalog
	publisher *checkpoint.Publisher
	updater   *update.Updater
	gates     gates
}

// New returns a Service.
func New(config Config) *Service {
	return &Service{db: config.DB, queue: config.Queue, catalog: config.Catalog, publisher: config.Publisher, updater: config.Updater}
}

// Write checks a whole request and queues it. An error with the code Unavailable says in
// its fact "queued" whether the request may have been kept. After any other it was not.
func (s *Service) Write(ctx context.Context, t *catalog.Stream, request Request) (Receipt, error) {
	if len(request.IdempotencyKey) > MaxIdempotencyKey {
		return Receipt{}, fault.New(fault.InvalidParameter, "the Idempotency-Key is longer than %d bytes", MaxIdempotencyKey)
	}
	p := newPacker()
	defer p.release()
	err := p.pack(t.Table, request)
	if fault.Is(err, fault.InvalidWrite) {
		if later := s.catalog.Recheck(ctx, t); later != nil {
			t, err = later, p.pack(later.Table, request)
		}
	}
	if err != nil || p.writes == 0 {
		return Receipt{Applied: request.Wait || t.Mode == table.Direct}, err
	}
	if t.Mode == table.Direct {
		if receipt, err := s.applyDirect(ctx, t, p); !errors.Is(err, update.ErrMustQueue) {
			return receipt, err
		}
	}
	receipt, err := s.enqueue(ctx, t, p)
	if err != nil {
		return receipt, err
	}
	if t.Mode == table.Direct {
		// If the database has just failed, later writes must rely on the queue to tell them of these.
		_ = s.updater.NoteQueued(context.WithoutCancel(ctx), t.Name, p.records)
	}
	if request.Wait {
		s.await(ctx, t, p.records, &receipt)
	}
	return receipt, nil
}

// Accepted returns how many writes to a table this server has acknowledged since it started.
func (s *Service) Accepted(name string) int64 {
	if g, ok := s.gates.byName.Load(name); ok {
		return g.(*gate).accepted.Load()
	}
	return 0
}

func (s *Service) enqueue(ctx context.Context, t *catalog.Stream, p *packer) (Receipt, error) {
	g := s.gates.of(t)
	if err := g.admit(ctx, t, s.publisher, s.queue); err != nil {
		return Receipt{}, err
	}
	for i := range p.records {
		p.records[i].Revision = t.Revision
	}
	if err := s.queue.Append(ctx, t.Topic, p.records); err != nil {
		return Receipt{}, outcome(err, !errors.Is(err, queue.ErrNotQueued))
	}
	crashpoint.Reach(crashpoint.AfterAppend)
	g.accepted.Add(int64(p.writes))
	receipt := Receipt{Accepted: p.writes, Offsets: make([]Place, len(p.records))}
	for i := range p.records {
		receipt.Offsets[i] = Place{p.records[i].Partition, p.records[i].Offset}
		g.saw(receipt.Offsets[i])
	}
	return receipt, nil
}

func outcome(err error, mayBeKept bool) error {
	switch {
	case err == nil:
		return nil
	case mayBeKept:
		return fault.New(fault.Unavailable, "%w: send it again with the same Idempotency-Key", err).With("queued", "unknown")
	default:
		return fault.Of(err).With("queued", "no")
	}
}
