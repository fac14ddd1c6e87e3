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

// confirmationLife is how long one read of both sides allows removing records.
const confirmationLife = noticePeriod

var errUnconfirmed = errors.New("no record is removed until the queue and the database are seen to be in sync")

// Guard returns why this server may not change the database, or nil. It does no I/O.
func (m *Monitor) Guard() error {
	p := m.permission.Load()
	if p.mayTransact {
		return nil
	}
	return p.err
}

// checkOwner returns why this server may not use the queue or write to the offset store, or nil.
func (m *Monitor) checkOwner() error { return m.permission.Load().err }

// checkConfirmed is checkOwner for what cannot be undone, where a permission that has merely outlasted
// an outage is not enough. It only reads, since its caller may hold the database's write lock.
func (m *Monitor) checkConfirmed(ctx context.Context) error {
	if err := m.checkOwner(); err != nil {
		return err
	}
	confirmedAt := m.confirmedAt.Load()
	if confirmedAt != nil && time.Since(*confirmedAt) < confirmationLife {
		return nil
	}
	seen := m.readAndConfirm(ctx)
	if !seen.confirms(m.store.site) {
		return errors.Join(errUnconfirmed, seen.err())
	}
	return nil
}

// Queue returns the queue as this server may use it.
func (m *Monitor) Queue() queue.Queue { return guardedQueue{m.store.topic.queue, m} }

// A guardedQueue serves only an owner. It also withholds reads, since
// another deployment's log would look like a gap in this one's.
type guardedQueue struct {
	inner   queue.Queue
	monitor *Monitor
}

func (q guardedQueue) Ensure(ctx context.Context, topic string, partitions int) error {
	if err := q.monitor.checkOwner(); err != nil {
		return err
	}
	return q.inner.Ensure(ctx, topic, partitions)
}

func (q guardedQueue) Append(ctx context.Context, topic string, records []queue.Record) error {
	if err := q.monitor.checkOwner(); err != nil {
		return fmt.Errorf("%w: %w", queue.ErrNotQueued, err)
	}
	return q.inner.Append(ctx, topic, records)
}

func (q guardedQueue) Describe(ctx context.Context, topics ...string) []queue.Log {
	err := q.monitor.checkOwner()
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
	if err := q.monitor.checkOwner(); err != nil {
		return err
	}
	return q.inner.Read(ctx, topic, spans, visit)
}

func (q guardedQueue) OffsetAt(ctx context.Context, topic string, partition int, at time.Time) (int64, error) {
	if err := q.monitor.checkOwner(); err != nil {
		return 0, err
	}
	return q.inner.OffsetAt(ctx, topic, partition, at)
}

func (q guardedQueue) KeepsProducerTimes(ctx context.Context, topic string) (bool, error) {
	if err := q.monitor.checkOwner(); err != nil {
		return false, err
	}
	return q.inner.KeepsProducerTimes(ctx, topic)
}

func (q guardedQueue) Compacts(ctx context.Context, topic string) (bool, error) {
	if err := q.monitor.checkOwner(); err != nil {
		return false, err
	}
	return q.inner.Compacts(ctx, topic)
}

func (q guardedQueue) Trim(ctx context.Context, topic string, partition int, before int64) error {
	if err := q.monitor.checkConfirmed(ctx); err != nil {
		return err
	}
	return q.inner.Trim(ctx, topic, partition, before)
}

func (q guardedQueue) Delete(ctx context.Context, topic string) error {
	if err := q.monitor.checkConfirmed(ctx); err != nil {
		return err
	}
	return q.inner.Delete(ctx, topic)
}

func (q guardedQueue) Erase(ctx context.Context) error {
	if err := q.monitor.checkOwner(); err != nil {
		return err
	}
	return q.inner.Erase(ctx)
}

func (q guardedQueue) Mirror(topic string, offsets []int64) {
	if q.monitor.checkOwner() == nil {
		q.inner.Mirror(topic, offsets)
	}
}

func (q guardedQueue) Ping(ctx context.Context) error {
	if err := q.monitor.checkOwner(); err != nil {
		return err
	}
	return q.inner.Ping(ctx)
}

func (q guardedQueue) Close() error { return q.inner.Close() }

// Offsets returns a store that only an owner can write to.
func (m *Monitor) Offsets(store offsetstore.Store) offsetstore.Store { return guardedOffsets{store, m} }

// guardedOffsets lets any server read. Like the other wrappers it does not
// embed what it wraps, so that no method added later passes unguarded.
type guardedOffsets struct {
	inner   offsetstore.Store
	monitor *Monitor
}

func (s guardedOffsets) Get(ctx context.Context, tables ...string) ([]offsetstore.State, error) {
	return s.inner.Get(ctx, tables...)
}

func (s guardedOffsets) SetProgress(ctx context.Context, table string, progress offsetstore.Progress) error {
	if err := s.monitor.checkOwner(); err != nil {
		return err
	}
	return s.inner.SetProgress(ctx, table, progress)
}

func (s guardedOffsets) SetFailure(ctx context.Context, table string, failure offsetstore.Failure) error {
	if err := s.monitor.checkOwner(); err != nil {
		return err
	}
	return s.inner.SetFailure(ctx, table, failure)
}

func (s guardedOffsets) Ping(ctx context.Context) error { return s.inner.Ping(ctx) }
func (s guardedOffsets) Close() error                   { return s.inner.Close() }

// CatalogCopy returns a copy that only an owner can save to, or nil for nil.
func (m *Monitor) CatalogCopy(to catalog.Copy) catalog.Copy {
	if to == nil {
		return nil
	}
	return guardedCopy{to, m}
}

// A guardedCopy lets any server load, which it must do before it can tell whether it is an owner.
type guardedCopy struct {
	inner   catalog.Copy
	monitor *Monitor
}

func (c guardedCopy) LoadCatalog(ctx context.Context) ([]byte, error) {
	return c.inner.LoadCatalog(ctx)
}

func (c guardedCopy) SaveCatalog(ctx context.Context, data []byte) error {
	if err := c.monitor.checkOwner(); err != nil {
		return err
	}
	return c.inner.SaveCatalog(ctx, data)
}
