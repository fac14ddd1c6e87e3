package client

import (
	"context"
	"slices"
	"sync"
	"time"
)

// maxBatchWrites is the most bad writes that the server lists in one answer, so one refusal names all of a batch's.
const maxBatchWrites = 10_000

// A buffer holds a Writer's writes, in batches, from the call that makes them until their outcome is known.
// Any goroutine adds writes. One, the sender, takes each batch with next, and gives it back with finish.
type buffer struct {
	capacity int
	linger   time.Duration

	// wake tells the sender that a batch may be due.
	wake chan struct{}
	// turn is held by the first of the callers that wait for room, so that small writes cannot starve a large one.
	turn chan struct{}

	// mu guards the fields below, and the batches.
	mu sync.Mutex
	// queue has the batches that the sender has yet to take, oldest first. Writes join the last.
	queue []*batch
	// started and finished count batches, which finish in the order in which they were started.
	started, finished int64
	// batchBytes is the option, or less once a request has been too large. Only the sender changes it.
	batchBytes int
	// size is that of the batches that have not finished.
	size int
	// blocked counts the callers that wait for room.
	blocked int
	// spare is the memory of a batch that has finished, for the next one to use.
	spare  []byte
	closed bool
	// changed, if not nil, is closed at the next change that a caller of waitUntil may be waiting for.
	changed chan struct{}
}

// A batch is the writes of one request, unless the server refuses some or finds them too many.
type batch struct {
	// text has a line for each write. It no longer changes once the sender has taken the batch.
	text   []byte
	writes []batchedWrite
	// sendAt is the end of the linger. If urgent is set, a caller is waiting, and the batch is due before then.
	sendAt time.Time
	urgent bool

	// done is closed when the batch has finished.
	done chan struct{}
	// errs has the error of each awaited write that failed. It no longer changes once done is closed.
	errs map[int]error
	// waiters counts the callers of WriteAndWait that have yet to wake up.
	waiters sync.WaitGroup
}

type batchedWrite struct {
	// start and end are the place of the write's line in the batch's text.
	start, end int32
	// awaited is set while a caller of WriteAndWait is there to take the write's error.
	awaited bool
}

func (b *batch) line(index int) []byte { return b.text[b.writes[index].start:b.writes[index].end] }

func newBuffer(options WriterOptions) *buffer {
	return &buffer{
		capacity:   options.BufferBytes,
		linger:     options.Linger,
		batchBytes: options.BatchBytes,
		wake:       make(chan struct{}, 1),
		turn:       make(chan struct{}, 1),
	}
}

// add copies a write's line into a batch, once there is room. It returns the batch, and the write's index there.
// If the write is awaited, the caller must go on to await it.
func (buf *buffer) add(ctx context.Context, line []byte, awaited bool) (*batch, int, error) {
	buf.mu.Lock()
	defer buf.mu.Unlock()
	if err := buf.awaitRoom(ctx, len(line)); err != nil {
		return nil, 0, err
	}
	if buf.closed {
		return nil, 0, ErrClosed
	}
	b := buf.batchFor(len(line))
	start := len(b.text)
	b.text = append(b.text, line...)
	b.writes = append(b.writes, batchedWrite{start: int32(start), end: int32(len(b.text)), awaited: awaited})
	buf.size += len(line)
	if awaited {
		b.waiters.Add(1)
	}
	if awaited || len(b.text) >= buf.batchBytes || len(b.writes) == maxBatchWrites {
		buf.hurry()
	}
	return b, len(b.writes) - 1, nil
}

// batchFor returns the last batch if a write of some size fits there, or else starts one. The caller holds mu.
func (buf *buffer) batchFor(size int) *batch {
	if len(buf.queue) > 0 {
		last := buf.queue[len(buf.queue)-1]
		if len(last.text)+size <= buf.batchBytes && len(last.writes) < maxBatchWrites {
			return last
		}
		last.urgent = true
	}
	b := &batch{text: buf.spare, sendAt: time.Now().Add(buf.linger), done: make(chan struct{})}
	buf.spare = nil
	buf.queue = append(buf.queue, b)
	buf.started++
	buf.wakeSender()
	return b
}

// awaitRoom waits until a write of some size fits, or the buffer is closed. The caller holds mu.
func (buf *buffer) awaitRoom(ctx context.Context, size int) error {
	fits := func() bool { return buf.closed || buf.size == 0 || buf.size+size <= buf.capacity }
	if buf.blocked == 0 && fits() {
		return nil
	}
	buf.blocked++
	defer func() { buf.blocked-- }()
	if err := buf.takeTurn(ctx); err != nil {
		return err
	}
	defer func() { <-buf.turn }()
	return buf.waitUntil(ctx, fits)
}

// takeTurn waits behind the callers that were blocked earlier. The caller holds mu, which is released meanwhile.
func (buf *buffer) takeTurn(ctx context.Context) error {
	buf.mu.Unlock()
	defer buf.mu.Lock()
	select {
	case buf.turn <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// await returns the outcome of an awaited write. If ctx ends before that is known, the write is awaited no longer.
func (buf *buffer) await(ctx context.Context, b *batch, index int) error {
	defer b.waiters.Done()
	select {
	case <-b.done:
		return b.errs[index]
	case <-ctx.Done():
	}

	buf.mu.Lock()
	defer buf.mu.Unlock()
	if isClosed(b.done) || b.errs[index] != nil {
		return b.errs[index]
	}
	b.writes[index].awaited = false
	return failure{cause: ctx.Err(), unknown: true}.writeError(b, index)
}

// flush waits until the batches that hold writes now have finished.
func (buf *buffer) flush(ctx context.Context) error {
	buf.mu.Lock()
	defer buf.mu.Unlock()
	last := buf.started
	return buf.waitUntil(ctx, func() bool { return buf.finished >= last })
}

// close refuses further writes, among them those that wait for room, and makes every batch due.
func (buf *buffer) close() {
	buf.mu.Lock()
	defer buf.mu.Unlock()
	buf.closed = true
	buf.hurry()
	buf.wakeSender()
	buf.broadcast()
}

// next waits until the oldest batch is due, and takes it. It returns nil if there will be no other.
func (buf *buffer) next() *batch {
	buf.mu.Lock()
	defer buf.mu.Unlock()
	for len(buf.queue) > 0 || !buf.closed {
		var lingered <-chan time.Time
		if len(buf.queue) > 0 {
			b := buf.queue[0]
			if b.urgent || !time.Now().Before(b.sendAt) {
				buf.queue = slices.Delete(buf.queue, 0, 1)
				return b
			}
			lingered = time.After(time.Until(b.sendAt))
		}
		buf.mu.Unlock()
		select {
		case <-buf.wake:
		case <-lingered:
		}
		buf.mu.Lock()
	}
	return nil
}

// limitBatches makes later batches no larger than a size.
func (buf *buffer) limitBatches(size int) {
	buf.mu.Lock()
	defer buf.mu.Unlock()
	buf.batchBytes = min(buf.batchBytes, size)
}

// failAwaited gives a failure to the callers that await its writes, and returns the indexes of its other writes.
func (buf *buffer) failAwaited(b *batch, f failure) (others []int) {
	buf.mu.Lock()
	defer buf.mu.Unlock()
	if b.errs == nil {
		b.errs = make(map[int]error)
	}
	for _, index := range f.indexes {
		if b.writes[index].awaited {
			b.errs[index] = f.writeError(b, index)
		} else {
			others = append(others, index)
		}
	}
	return others
}

// finish frees a batch's room, and wakes the callers that wait for it. If reuse is set, a later batch may get its memory.
func (buf *buffer) finish(b *batch, reuse bool) {
	buf.mu.Lock()
	defer buf.mu.Unlock()
	buf.size -= len(b.text)
	buf.finished++
	if reuse && cap(b.text) <= 2*buf.batchBytes {
		buf.spare = b.text[:0]
	}
	close(b.done)
	buf.broadcast()
}

// hurry ends the linger of the last batch, which is the only one that can have any. The caller holds mu.
func (buf *buffer) hurry() {
	if len(buf.queue) == 0 {
		return
	}
	if last := buf.queue[len(buf.queue)-1]; !last.urgent {
		last.urgent = true
		buf.wakeSender()
	}
}

func (buf *buffer) wakeSender() {
	select {
	case buf.wake <- struct{}{}:
	default:
	}
}

// waitUntil waits for a condition on the fields that mu guards, and lets no batch linger while it does.
// The caller holds mu, which is released meanwhile.
func (buf *buffer) waitUntil(ctx context.Context, holds func() bool) error {
	for !holds() {
		if err := ctx.Err(); err != nil {
			return err
		}
		buf.hurry()
		if buf.changed == nil {
			buf.changed = make(chan struct{})
		}
		changed := buf.changed
		buf.mu.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
		}
		buf.mu.Lock()
	}
	return nil
}

// broadcast makes the callers of waitUntil check their conditions. The caller holds mu.
func (buf *buffer) broadcast() {
	if buf.changed != nil {
		close(buf.changed)
		buf.changed = nil
	}
}

func isClosed(signal <-chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}
