// Package embedded is a queue in a local SQLite file, for one process.
//
// Appends gather in a group while the previous group is being synced. One goroutine
// commits each group in one transaction, with a partition's records packed into
// batches, one to a row. Watermarks are kept in memory, and move only after a commit.
package embedded

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/gofrs/flock"
	"golang.org/x/sync/semaphore"

	"mergeq/queue"
	"mergeq/queue/internal/gather"
	"mergeq/queue/internal/memory"
)

// Queue implements [queue.Queue].
type Queue struct {
	folder   *flock.Flock
	store    *store
	disk     *disk
	now      func() time.Time
	patience time.Duration
	// slots bounds the Reads that hold a large record.
	slots memory.Slots
	// erasing lets one Erase run at a time. It is taken before the store's gates.
	erasing *semaphore.Weighted

	mu      sync.Mutex
	topics  map[string]*topic
	next    *group // What appends are joining, or nil.
	waiting int    // Bytes in next and in the group being committed.
	faulty  bool   // The last commit failed.

	wake    chan *group // Signals that next is set.
	pace    gather.Pace
	stop    context.CancelFunc
	workers sync.WaitGroup
}

var _ queue.Queue = (*Queue)(nil)

// A host is what the queue needs of the machine. Tests replace it.
type host struct {
	now   func() time.Time
	space func(dir string) (free, total int64, err error)
	// patience is how long a call waits for one step of work on the disk.
	patience time.Duration
}

func realHost() host { return host{now: time.Now, space: diskSpace, patience: 10 * time.Second} }

// Open opens the queue in dir, creating both if need be, and locks dir until Close.
func Open(dir string) (*Queue, error) {
	q, err := open(dir, realHost())
	if err != nil {
		return nil, fmt.Errorf("open the queue in %s: %w", dir, err)
	}
	return q, nil
}

func open(dir string, h host) (*Queue, error) {
	memory.LimitMalloc()
	folder, err := lockFolder(dir)
	if err != nil {
		return nil, err
	}
	ctx := context.Background()
	s, err := openStore(ctx, dir, h.patience)
	if err != nil {
		return nil, errors.Join(err, folder.Close())
	}
	topics, err := s.loadTopics(ctx)
	if err != nil {
		return nil, errors.Join(err, s.close(), folder.Close())
	}
	q := &Queue{
		folder: folder, store: s, disk: newDisk(dir, h.space), now: h.now, patience: h.patience,
		topics: topics, wake: make(chan *group, 1), slots: memory.NewSlots(), erasing: semaphore.NewWeighted(1),
	}
	ctx, q.stop = context.WithCancel(ctx)
	q.workers.Go(func() { q.commitGroups(ctx) })
	q.workers.Go(func() { q.watchDisk(ctx) })
	return q, nil
}

// Ping implements [queue.Queue].
func (q *Queue) Ping(ctx context.Context) error {
	return q.store.writing.do(ctx, func(ctx context.Context) error {
		if q.disk.measure(); !q.disk.fits(0) {
			return queue.ErrFull
		}
		q.mu.Lock()
		faulty := q.faulty
		q.mu.Unlock()
		if !faulty {
			return nil
		}
		// A server that is not ready gets no appends, so none would show that the fault is over.
		return q.store.stampVersion(ctx)
	})
}

// Mirror does nothing: there are no lag tools to show the offsets to.
func (*Queue) Mirror(string, []int64) {}

// Close implements [queue.Queue]. If the disk hangs, the folder stays locked until it answers.
func (q *Queue) Close() error {
	q.stop()
	closed := make(chan error, 1)
	go func() {
		q.workers.Wait()
		closed <- errors.Join(q.store.close(), q.folder.Close())
	}()
	select {
	case err := <-closed:
		return err
	case <-time.After(q.patience):
		return errStalled
	}
}
