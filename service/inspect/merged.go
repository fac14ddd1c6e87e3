package inspect

import (
	"context"

	"mergeq/database"
	"mergeq/queue"
	"mergeq/service/apply"
	"mergeq/service/catalog"
	"mergeq/service/fault"
	"mergeq/service/mempool"
	"mergeq/table"
)

// mergedBytes is the memory for the rows of one range.
const mergedBytes = 128 << 20

var errTooManyRows = fault.New(fault.TooLarge, "the range merges into more than %d MiB of rows and idempotency keys: choose a shorter one, or one partition", mergedBytes>>20)

// Merged returns what a range alone merges into, as if the table were empty and had no defaults.
func (s *Service) Merged(ctx context.Context, t *catalog.Stream, r Range, memory *mempool.Reservation) (Page, error) {
	log, spans, err := s.resolveWhole(ctx, t, r)
	if err != nil {
		return Page{}, err
	}
	bare, err := t.Table.Bare()
	if err != nil {
		return Page{}, err
	}
	source := func(ctx context.Context, visit func(queue.Record) error) error {
		for _, span := range spans {
			if span = held(&log, span); span.From < span.To {
				if err := log.Queue.Read(ctx, log.Topic, []queue.Span{span}, visit); err != nil {
					return err
				}
			}
		}
		return nil
	}
	// With StoreWhenFull the job never ends early. If the rows outgrow the budget it stores twice, which the store refuses.
	job := apply.Job{Table: bare, Source: source, Budget: apply.Budget{Bytes: mergedBytes, StoreWhenFull: true}, Memory: memory}
	var store *emptyStore
	err = apply.RetryWithMemory(ctx, memory, func() error {
		store = new(emptyStore)
		_, err := apply.Run(ctx, apply.Database{Rows: store, Ledger: store}, job)
		return err
	})
	return Page{Table: bare, Rows: store.rows}, err
}

// An emptyStore holds nothing, and keeps the rows of the one batch that may be stored in it.
type emptyStore struct {
	discardRejects
	rows   []table.Row
	stored bool
	// forgot is set once it has been given memos, which it does not keep.
	forgot bool
}

func (e *emptyStore) Store(_ context.Context, _ *table.Table, changes table.Changes) (table.RowCounts, error) {
	if e.stored {
		return table.RowCounts{}, errTooManyRows
	}
	e.rows, e.stored = changes.Inserted, true
	return changes.Counts(), nil
}

func (e *emptyStore) StoreDedupEntries(_ context.Context, memos []*database.DedupEntry) error {
	e.forgot = e.forgot || len(memos) > 0
	return nil
}

func (e *emptyStore) LoadDedupEntries(_ context.Context, memos []*database.DedupEntry) error {
	if e.forgot && len(memos) > 0 {
		return errTooManyRows
	}
	return nil
}

func (*emptyStore) Load(context.Context, *table.Table, []int, []table.Row, func(int)) error {
	return nil
}
