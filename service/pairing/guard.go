package pairing

import (
	"context"
	"errors"
	"fmt"
	"time"

	"mergeq/offsetstore"
	"mergeq/queue"
	"mergeq/service/catalog"
)

// confirmationLife is how long one look at both sides allows removing records.
const confirmationLife = noticePeriod

var errUnconfirmed = errors.New("no record is removed until the queue and the database are seen to be in sync")

// Guard returns why this server may not change the database, or nil. It does no I/O.
func (k *Keeper) Guard() error {
	v := k.verdict.Load()
	if v.mayApply {
		return nil
	}
	return v.err
}

// checkOwner returns why this server may not use the queue or write to the offset store, or nil.
func (k *Keeper) checkOwner() error { return k.verdict.Load().err }

// checkConfirmed is checkOwner for what cannot be undone, where an old verdict is not enough.
// It only reads, since its caller may hold the database's write lock.
func (k *Keeper) checkConfirmed(ctx context.Context) error {
	if err := k.checkOwner(); err != nil {
		return err
	}
	if at := k.confirmedAt.Load(); at != nil && time.Since(*at) < confirmationLife {
		return nil
	}
	v := k.lookAndConfirm(ctx)
	if !v.confirms(k.site) {
		return errors.Join(errUnconfirmed, v.err())
	}
	return nil
}

// Queue returns the queue as this server may use it.
func (k *Keeper) Queue() queue.Queue { return guardedQueue{k.topic.queue, k} }

// guardedQueue also withholds reads, since another's log would look like a gap in this one's.
type guardedQueue struct {
	inner  queue.Queue
	keeper *Keeper
}

func (q guardedQueue) Ensure(ctx context.Context, topic string, partitions int) error {
	if err := q.keeper.checkOwner(); err != nil {
		return err
	}
	return q.inner.Ensure(ctx, topic, partitions)
}

func (q guardedQueue) Append(ctx context.Context, topic string, records []queue.Record) error {
	if err := q.keeper.checkOwner(); err != nil {
		return fmt.Errorf("%w: %w", queue.ErrNotQueued, err)
	}
	return q.inner.Append(ctx, topic, records)
}

func (q guardedQueue) Describe(ctx context.Context, topics ...string) []queue.Log {
	err := q.keeper.checkOwner()
	if err == nil {
		return q.inner.Describe(ctx, topics...)
	}
	logs := make([]queue.Log, len(topics))
	for i := range logs {
		logs[i].Err = err
	}
	return logs
}

func (q guardedQueue) Read(ctx context.Context, topic string, spans []queue.Span, visit func(queue.Record) error) error {
	if err := q.keeper.checkOwner(); err != nil {
		return err
	}
	return q.inner.Read(ctx, topic, spans, visit)
}

func (q guardedQueue) OffsetAt(ctx context.Context, topic string, partition int, at time.Time) (int64, error) {
	if err := q.keeper.checkOwner(); err != nil {
		return 0, err
	}
	return q.inner.OffsetAt(ctx, topic, partition, at)
}

func (q guardedQueue) Trim(ctx context.Context, topic string, partition int, before int64) error {
	if err := q.keeper.checkConfirmed(ctx); err != nil {
		return err
	}
	return q.inner.Trim(ctx, topic, partition, before)
}

func (q guardedQueue) Delete(ctx context.Context, topic string) error {
	if err := q.keeper.checkConfirmed(ctx); err != nil {
		return err
	}
	return q.inner.Delete(ctx, topic)
}

func (q guardedQueue) Erase(ctx context.Context) error {
	if err := q.keeper.checkOwner(); err != nil {
		return err
	}
	return q.inner.Erase(ctx)
}

func (q guardedQueue) Mirror(topic string, offsets []int64) {
	if q.keeper.checkOwner() == nil {
		q.inner.Mirror(topic, offsets)
	}
}

func (q guardedQueue) Ping(ctx context.Context) error {
	if err := q.keeper.checkOwner(); err != nil {
		return err
	}
	return q.inner.Ping(ctx)
}

func (q guardedQueue) Close() error { return q.inner.Close() }

// Offsets returns a store that only an owner can write to.
func (k *Keeper) Offsets(store offsetstore.Store) offsetstore.Store { return guardedOffsets{store, k} }

// guardedOffsets does not embed the store, so that no method added later passes unguarded.
type guardedOffsets struct {
	inner  offsetstore.Store
	keeper *Keeper
}

func (s guardedOffsets) Get(ctx context.Context, tables ...string) ([]offsetstore.State, error) {
	return s.inner.Get(ctx, tables...)
}

func (s guardedOffsets) SetProgress(ctx context.Context, table string, progress offsetstore.Progress) error {
	if err := s.keeper.checkOwner(); err != nil {
		return err
	}
	return s.inner.SetProgress(ctx, table, progress)
}

func (s guardedOffsets) SetFailure(ctx context.Context, table string, failure offsetstore.Failure) error {
	if err := s.keeper.checkOwner(); err != nil {
		return err
	}
	return s.inner.SetFailure(ctx, table, failure)
}

func (s guardedOffsets) Ping(ctx context.Context) error { return s.inner.Ping(ctx) }
func (s guardedOffsets) Close() error                   { return s.inner.Close() }

// CatalogCopy returns a copy that only an owner can save to, or nil for nil.
func (k *Keeper) CatalogCopy(to catalog.Copy) catalog.Copy {
	if to == nil {
		return nil
	}
	return guardedCopy{to, k}
}

type guardedCopy struct {
	inner  catalog.Copy
	keeper *Keeper
}

func (c guardedCopy) LoadCatalog(ctx context.Context) ([]byte, error) {
	return c.inner.LoadCatalog(ctx)
}

func (c guardedCopy) SaveCatalog(ctx context.Context, data []byte) error {
	if err := c.keeper.checkOwner(); err != nil {
		return err
	}
	return c.inner.SaveCatalog(ctx, data)
}
