package inspect

import (
	"context"
	"slices"

	"mergeq/database"
	"mergeq/queue"
	"mergeq/service/apply"
	"mergeq/service/catalog"
	"mergeq/service/checkpoint"
	"mergeq/service/fault"
	"mergeq/service/mempool"
	"mergeq/table"
)

// mergedBytes is the memory for the rows of one range.
const mergedBytes = 128 << 20

var errTooManyRows = fault.New(fault.TooLarge,
	"the range merges into more than %d MiB of rows: choose a shorter one, or one partition", mergedBytes>>20)

// Merged returns what a range alone merges into, as if the table were empty and had no defaults.
// It refuses a range whose start has been trimmed, since the rows would not show that records are missing.
func (s *Service) Merged(ctx context.Context, t *catalog.Table, r Range, reservation *mempool.Reservation) (Page, error) {
	stream := t.Stream
	log, spans, err := s.resolve(ctx, stream, r)
	if err != nil {
		return Page{}, err
	}
	if err := s.checkUntrimmed(ctx, stream, &log, r.From, spans); err != nil {
		return Page{}, err
	}
	bare, err := t.Bare()
	if err != nil {
		return Page{}, err
	}
	router, err := routerWith(stream, bare)
	if err != nil {
		return Page{}, err
	}
	receives, err := s.receiversBeside(ctx, t)
	if err != nil {
		return Page{}, err
	}

	// With StoreWhenFull the job never ends early. If the rows outgrow the budget it stores twice, which the store refuses.
	job := apply.Job{
		Router: router, Receives: receives, OnlyTable: t.Name, Source: spanSource(&log, spans),
		Budget: apply.Budget{Bytes: mergedBytes, StoreWhenFull: true}, Memory: reservation,
	}
	var store *mergedStore
	err = apply.RetryWithMemory(ctx, reservation, func() error {
		store = new(mergedStore)
		_, err := apply.Run(ctx, apply.Database{Rows: store, Ledger: store, Collator: s.db}, job)
		return err
	})
	if err != nil {
		return Page{}, err
	}
	return Page{Table: bare, Rows: store.rows}, nil
}

// routerWith returns a stream's router with one table replaced. The others stay, since what they find invalid reaches none.
func routerWith(stream *catalog.Stream, t *table.Table) (*table.Router, error) {
	if stream.Shared == nil {
		return t.Router(), nil
	}
	tables := slices.Clone(stream.Router.Tables)
	tables[stream.Router.TableIndex(t.Name)] = t
	return table.NewRouter(*stream.Shared, tables)
}

// receiversBeside returns the Job.Receives that gives one table every write. Each other table
// gets only those since its start, so that it finds no fault in writes from before its time.
func (s *Service) receiversBeside(ctx context.Context, shown *catalog.Table) (func(*table.Table, apply.Position) bool, error) {
	if len(shown.Stream.Tables) == 1 {
		return nil, nil
	}
	entry, err := s.db.Entry(ctx, shown.Stream.Name)
	if err != nil {
		return nil, err
	}
	partitions := entry.Checkpoint.Partitions
	return func(t *table.Table, at apply.Position) bool {
		if t.Name == shown.Name || at.Partition >= len(partitions) {
			return true
		}
		return partitions[at.Partition].Tables[t.Name].Takes(at.Place())
	}, nil
}

// spanSource reads what a log holds of some spans, one partition after another.
func spanSource(log *checkpoint.Log, spans []queue.Span) apply.Source {
	return func(ctx context.Context, visit func(queue.Record) error) error {
		for _, span := range spans {
			available := log.Clamp(span)
			if available.From == available.To {
				continue
			}
			if err := log.Queue.Read(ctx, log.Topic, []queue.Span{available}, visit); err != nil {
				return err
			}
		}
		return nil
	}
}

// A mergedStore is the apply.Rows and apply.Ledger of an empty table, and keeps the rows that are stored in it.
// It cannot give back what it was given, so it fails a job that would go on after storing.
type mergedStore struct {
	rows []table.Row
	// hasRows and hasDedupEntries are set once those have been stored.
	hasRows, hasDedupEntries bool
}

func (*mergedStore) Load(context.Context, *table.Table, []int, []table.Row, func(int)) error {
	return nil
}

func (s *mergedStore) Store(_ context.Context, _ *table.Table, changes table.Changes) (table.RowCounts, error) {
	if s.hasRows {
		return table.RowCounts{}, errTooManyRows
	}
	s.rows = changes.Inserted
	s.hasRows = true
	return changes.Counts(), nil
}

func (s *mergedStore) LoadDedupEntries(_ context.Context, entries []*database.DedupEntry) error {
	if s.hasDedupEntries && len(entries) > 0 {
		return errTooManyRows
	}
	return nil
}

func (s *mergedStore) StoreDedupEntries(_ context.Context, entries []*database.DedupEntry) error {
	if len(entries) > 0 {
		s.hasDedupEntries = true
	}
	return nil
}

// AddRejects does nothing, since a read sets no write aside.
func (*mergedStore) AddRejects(context.Context, []database.Reject) error { return nil }
