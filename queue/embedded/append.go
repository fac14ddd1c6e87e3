package embedded

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"mergeq/queue"
	"mergeq/queue/internal/groupcommit"
)

// maxWaitingBytes bounds the bytes that wait for the disk. It holds two of the largest requests.
const maxWaitingBytes = 64 << 20

// Append implements [queue.Queue]. It stores either all of the records or none.
func (q *Queue) Append(ctx context.Context, topic string, records []queue.Record) error {
	if err := ctx.Err(); err != nil {
		return queue.NotQueued(err)
	}
	var onStack [8]recordRef // This spares most calls an allocation.
	group, refs, err := q.joinGroup(topic, records, onStack[:0])
	if err != nil {
		return queue.NotQueued(err)
	}
	if err := group.awaitCommit(ctx); err != nil {
		return err
	}
	for i, ref := range refs {
		if ref.write.dropped {
			return queue.NotQueued(errDeleted)
		}
		records[i].Offset = ref.offset()
	}
	return nil
}

// joinGroup copies records into the open group, which it starts if there is none. It appends a reference to each to refs.
func (q *Queue) joinGroup(topic string, records []queue.Record, refs []recordRef) (*commitGroup, []recordRef, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	size, err := q.admit(topic, records)
	if err != nil {
		return nil, nil, err
	}
	if q.openGroup == nil {
		q.openGroup = newCommitGroup(&q.concurrency, q.stallTimeout)
		// This cannot block: the previous group stopped being open only after it was received.
		q.newGroups <- q.openGroup
	}
	group := q.openGroup
	q.waitingBytes += size
	group.Add(size)
	partitions := q.topics[topic].partitions
	for i := range records {
		ref := group.addRecord(partitions[records[i].Partition], &records[i])
		refs = append(refs, ref)
	}
	return group, refs, nil
}

// admit returns the size of the records, or why they cannot be taken. The caller holds mu.
func (q *Queue) admit(topic string, records []queue.Record) (int, error) {
	if _, err := q.topic(topic); err != nil {
		return 0, err
	}
	size := 0
	for i := range records {
		if _, err := q.partition(topic, records[i].Partition); err != nil {
			return 0, err
		}
		if err := records[i].CheckSize(); err != nil {
			return 0, err
		}
		size += encodedSize(&records[i])
	}

	if q.openGroup != nil && q.openGroup.finished() {
		return 0, errStalled // The group timed out before its commit could even start.
	}
	if len(records) == 1 && records[0].UseReserve {
		return size, nil
	}
	if !q.disk.fits(size) {
		return 0, queue.ErrFull
	}
	total := q.waitingBytes + size
	if q.waitingBytes > 0 && (total > maxWaitingBytes || !q.disk.fits(total)) {
		return 0, queue.ErrBusy
	}
	return size, nil
}

// commitGroups commits one group after another until ctx ends. It is the queue's one committing goroutine.
func (q *Queue) commitGroups(ctx context.Context) {
	uncancelled := context.WithoutCancel(ctx)
	for {
		select {
		case group := <-q.newGroups:
			group.Wait()
			q.commitOpenGroup(uncancelled)
		case <-ctx.Done():
			return
		}
	}
}

// commitOpenGroup stores the open group in one transaction. Appends may join that until the write lock is held.
func (q *Queue) commitOpenGroup(ctx context.Context) {
	q.store.writeLock.lock()
	defer q.store.writeLock.unlock()

	group := q.takeOpenGroup()
	group.seal(q.now())
	err := q.store.insertGroup(ctx, group)
	q.finishGroup(group, err)

	// The appends have their answer, and do not wait for this.
	if q.store.walUsed >= walSize || err != nil {
		if err := q.store.checkpointWAL(ctx, "PASSIVE"); err != nil {
			slog.WarnContext(ctx, "cannot checkpoint the queue", "error", err)
		}
		q.disk.measure()
	}
}

func (q *Queue) takeOpenGroup() *commitGroup {
	q.mu.Lock()
	defer q.mu.Unlock()
	group := q.openGroup
	q.openGroup = nil
	return group
}

func (s *store) insertGroup(ctx context.Context, group *commitGroup) error {
	const insert = `INSERT INTO batches VALUES (?, ?, ?, ?, ?)`
	s.walUsed += group.Bytes + len(group.writes)*pageSize
	return s.transact(ctx, func() error {
		for _, write := range group.writes {
			for _, b := range write.batches {
				if err := s.exec(ctx, insert, b.position, b.count, b.time, b.checksum, b.records); err != nil {
					return fmt.Errorf("store offset %d: %w", b.first(), err)
				}
			}
		}
		return nil
	})
}

// finishGroup takes the result of a commit. It moves the watermarks before it answers the
// appends, so that a caller who then calls Describe finds its records below High.
func (q *Queue) finishGroup(group *commitGroup, err error) {
	q.mu.Lock()
	q.waitingBytes -= group.Bytes
	callers := group.Appends
	if q.openGroup != nil {
		callers += q.openGroup.Appends
	}
	q.concurrency.Observe(callers)
	q.lastCommitFailed = err != nil
	if err == nil {
		for p, write := range group.writes {
			p.high = write.firstOffset + write.count
			p.time = write.time
		}
	}
	q.mu.Unlock()

	if err != nil && !errors.Is(err, errUncertain) {
		err = queue.NotQueued(err)
	}
	group.stallTimer.Stop()
	group.finish(err)
}

// A commitGroup is the appends that share one commit. It holds copies of their records, so that a caller who gives
// up can leave at once. Queue.mu guards its contents while it is open. After that, only commitGroups changes them.
type commitGroup struct {
	groupcommit.Group
	writes map[*partition]*partitionWrite

	// stallTimer fails the appends if the commit takes too long. One timer serves them all.
	stallTimer *time.Timer
	finishOnce sync.Once
	// done is closed once err is set.
	done chan struct{}
	err  error
}

// A partitionWrite is a group's records for one partition.
type partitionWrite struct {
	batches []recordBatch
	count   int64
	// dropped is set if the topic was deleted before the commit.
	dropped bool
	// firstOffset and time are set when the group is sealed.
	firstOffset, time int64
}

// A recordRef is where a record sits in a group, and gives its offset after the commit.
type recordRef struct {
	write *partitionWrite
	index int64
}

func (r recordRef) offset() int64 { return r.write.firstOffset + r.index }

func newCommitGroup(concurrency *groupcommit.Concurrency, stallTimeout time.Duration) *commitGroup {
	g := &commitGroup{Group: concurrency.NewGroup(), writes: map[*partition]*partitionWrite{}, done: make(chan struct{})}
	g.stallTimer = time.AfterFunc(stallTimeout, func() { g.finish(errStalled) })
	return g
}

// addRecord copies a record to the end of its partition's write.
func (g *commitGroup) addRecord(p *partition, record *queue.Record) recordRef {
	write := g.writes[p]
	if write == nil {
		write = &partitionWrite{}
		g.writes[p] = write
	}
	write.batchFor(record).add(record)
	ref := recordRef{write: write, index: write.count}
	write.count++
	return ref
}

// batchFor returns the last batch if a record fits in it, and otherwise starts another.
func (w *partitionWrite) batchFor(record *queue.Record) *recordBatch {
	if len(w.batches) > 0 {
		last := &w.batches[len(w.batches)-1]
		if len(last.records)+encodedSize(record) <= batchSize {
			return last
		}
	}
	w.batches = append(w.batches, recordBatch{})
	return &w.batches[len(w.batches)-1]
}

// drop leaves a partition's records out of the commit.
func (g *commitGroup) drop(p *partition) {
	if write := g.writes[p]; write != nil {
		write.dropped = true
		delete(g.writes, p)
	}
}

// seal gives the records the offsets at the ends of their partitions, and their time. The caller holds the write lock.
func (g *commitGroup) seal(now time.Time) {
	for p, write := range g.writes {
		write.firstOffset = p.high
		write.time = max(p.time, now.UnixNano()) // OffsetAt needs times that never fall, even if the clock does.
		offset := write.firstOffset
		for i := range write.batches {
			write.batches[i].seal(p.position(offset), write.time)
			offset += write.batches[i].count
		}
	}
}

// finish answers the appends. Only the first call counts.
func (g *commitGroup) finish(err error) {
	g.finishOnce.Do(func() {
		g.err = err
		close(g.done)
	})
}

func (g *commitGroup) finished() bool {
	select {
	case <-g.done:
		return true
	default:
		return false
	}
}

// awaitCommit returns nil once the group is durable.
func (g *commitGroup) awaitCommit(ctx context.Context) error {
	select {
	case <-g.done:
		return g.err
	case <-ctx.Done():
		return ctx.Err()
	}
}
