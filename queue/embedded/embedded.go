// Package embedded is a queue in a local SQLite file, for one process.
//
// # The life of an Append
//
// Append (append.go) copies its records into the open commit group, and waits. Appends gather there while the
// previous group is being synced. One goroutine commits each group in one transaction, with a partition's records
// packed into record batches, one to a row (batch.go, schema.sql). It then moves the watermarks, which are kept in
// memory, and only then answers the appends. So a Read never asks for a record that is not yet durable.
//
// # The life of a Read
//
// Read (read.go) checks a span against a snapshot of its partition. It loads about a megabyte of batches in one
// short query, verifies their checksums, and visits their records before it loads more. The values are slices of
// the loaded batch, which is never reused, so they belong to visit. A larger batch is loaded only with a memory.Slot.
//
// # Locks, in the order that they are taken
//
//  1. Queue.eraseLock lets one Erase run at a time.
//  2. store.writeLock guards the writing connection. It has one slot.
//  3. store.readLock has a slot for each reading connection. Checkpointing the WAL, and replacing or closing the
//     file, take all its slots. A Read takes any memory.Slot before it.
//  4. Queue.mu guards the open group, the topics and their watermarks, and is never held during I/O.
//     disk.mu orders the measurements of free space. No other lock is taken while one of these two is held.
//
// Topics and watermarks change only under both the write lock and Queue.mu, so either is enough to read them.
//
// # The other files
//
// topics.go creates, loads and describes topics. trim.go removes old records, delete.go renames a topic away, and
// erase.go removes its bytes from the disk. store.go opens the file and runs transactions, and iolock.go lets calls
// give up on a disk that hangs. disk.go watches the free space, and folder.go keeps other processes out.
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
	"mergeq/queue/internal/groupcommit"
	"mergeq/queue/internal/memory"
)

// Queue implements [queue.Queue].
type Queue struct {
	folderLock   *flock.Flock
	store        *store
	disk         *disk
	now          func() time.Time
	stallTimeout time.Duration
	// slots bounds the Reads that hold a large record.
	slots memory.Slots
	// eraseLock lets one Erase run at a time.
	eraseLock *semaphore.Weighted

	// mu guards the fields of this block.
	mu     sync.Mutex
	topics map[string]*topic
	// openGroup is the group that appends are joining, or nil.
	openGroup *commitGroup
	// waitingBytes is the size of openGroup and of the group that is being committed.
	waitingBytes     int
	lastCommitFailed bool

	// newGroups passes each group to commitGroups as soon as it is opened.
	newGroups   chan *commitGroup
	concurrency groupcommit.Concurrency
	// stop ends commitGroups and watchDisk, which workers waits for.
	stop    context.CancelFunc
	workers sync.WaitGroup
}

var _ queue.Queue = (*Queue)(nil)

// A host is what the queue needs of the machine. Tests replace it.
type host struct {
	now   func() time.Time
	space func(dir string) (free, total int64, err error)
	// stallTimeout is how long a call waits for one step of work on the disk.
	stallTimeout time.Duration
}

func realHost() host { return host{now: time.Now, space: diskSpace, stallTimeout: 10 * time.Second} }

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
	folderLock, err := lockFolder(dir)
	if err != nil {
		return nil, err
	}
	ctx := context.Background()
	s, err := openStore(ctx, dir, h.stallTimeout)
	if err != nil {
		return nil, errors.Join(err, folderLock.Close())
	}
	topics, err := s.loadTopics(ctx)
	if err != nil {
		return nil, errors.Join(err, s.close(), folderLock.Close())
	}
	q := &Queue{
		folderLock:   folderLock,
		store:        s,
		disk:         newDisk(dir, h.space),
		now:          h.now,
		stallTimeout: h.stallTimeout,
		slots:        memory.NewSlots(),
		eraseLock:    semaphore.NewWeighted(1),
		topics:       topics,
		newGroups:    make(chan *commitGroup, 1),
	}
	ctx, q.stop = context.WithCancel(ctx)
	q.workers.Go(func() { q.commitGroups(ctx) })
	q.workers.Go(func() { q.watchDisk(ctx) })
	return q, nil
}

// Ping implements [queue.Queue].
func (q *Queue) Ping(ctx context.Context) error {
	return q.store.writeLock.run(ctx, func(ctx context.Context) error {
		q.disk.measure()
		if !q.disk.fits(0) {
			return queue.ErrFull
		}
		q.mu.Lock()
		failed := q.lastCommitFailed
		q.mu.Unlock()
		if !failed {
			return nil
		}
		// The last commit failed. A server that is not ready gets no appends, so no later commit
		// would show that the disk works again. This write changes nothing, and tests the disk instead.
		return q.store.writeFormatVersion(ctx)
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
		closed <- errors.Join(q.store.close(), q.folderLock.Close())
	}()
	select {
	case err := <-closed:
		return err
	case <-time.After(q.stallTimeout):
		return errStalled
	}
}
