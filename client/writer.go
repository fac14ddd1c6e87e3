package client

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"
)

const (
	defaultBatchBytes  = 1 << 20
	defaultLinger      = 50 * time.Millisecond
	defaultBufferBytes = 32 << 20
	defaultRetryFor    = 12 * time.Hour

	// maxBatchWrites is as many bad writes as the server lists in one answer.
	maxBatchWrites = 10_000
)

// ErrClosed is the error of a write to a Writer whose Close has been called.
var ErrClosed = errors.New("the writer is closed")

// WriterOptions tune a Writer. A number that is zero or negative stands for its default.
type WriterOptions struct {
	// BatchBytes is the size at which a batch is full: 1 MiB by default, and at most MaxBody.
	// A batch is also full at 10,000 writes.
	BatchBytes int
	// Linger is how long a batch waits for more writes while no caller waits for it: 50 ms by default.
	// A longer time makes fewer requests, and leaves more to lose if the program crashes.
	Linger time.Duration
	// BufferBytes bounds the writes that are held, among them the batch in flight: 32 MiB by default.
	// A larger buffer rides out a longer outage before callers have to wait.
	BufferBytes int
	// RetryFor is how long a batch is retried before its writes fail: 12 hours by default.
	// It must be shorter than the table's dedup_window, past which a repeat could count twice.
	RetryFor time.Duration
	// OnError is told of the writes that fail while no caller of WriteAndWait is waiting for them.
	// It is called for one error at a time, in order, on a goroutine of the Writer's. It may call the
	// Writer's methods, but must not wait for another goroutine that does. A panic in it is logged.
	//
	// If it is nil, failures are logged with slog, and the next Flush or Close returns a *FlushError.
	OnError func(*WriteError)
}

func (o WriterOptions) withDefaults() WriterOptions {
	o.BatchBytes = min(positiveOr(o.BatchBytes, defaultBatchBytes), MaxBody)
	o.Linger = positiveOr(o.Linger, defaultLinger)
	o.BufferBytes = positiveOr(o.BufferBytes, defaultBufferBytes)
	o.RetryFor = positiveOr(o.RetryFor, defaultRetryFor)
	return o
}

func positiveOr[T int | time.Duration](value, otherwise T) T {
	if value > 0 {
		return value
	}
	return otherwise
}

// A Writer sends writes to one table or stream in batches. It is safe for concurrent use, and works best if a
// whole program shares it. It must be closed.
//
// One request is in flight at a time, so writes are queued in the order in which the Writer took them. A batch is
// retried under one idempotency key, so each write counts once. A write that the server refuses fails alone.
// No write is dropped silently: it is queued, or it is in an error that the program gets.
type Writer struct {
	client  *Client
	table   string
	options WriterOptions

	// wake tells the sender, which is the goroutine of run, that a batch may be due.
	wake chan struct{}
	// abort makes the sender give up on all that is left, and stopped is closed when it has ended.
	abort   context.CancelCauseFunc
	stopped chan struct{}
	// turn is held by the first of the callers that wait for room, so that small writes cannot starve a large one.
	turn chan struct{}

	// mu guards the fields below. It is never held while encoding, sending, logging or calling OnError.
	mu sync.Mutex
	// queue has the batches that the sender has yet to take, oldest first. Writes join the last.
	queue []*batch
	// started and finished count batches, which finish in the order in which they were started.
	started, finished int64
	// batchBytes is the option, or less once a request has been too large. Only the sender changes it.
	batchBytes int
	// buffered is the size of the batches that have not finished.
	buffered int
	// blocked counts the callers that wait for room.
	blocked int
	// spare is the memory of a batch that has finished, for the next one to use.
	spare  []byte
	closed bool
	// changed, if not nil, is closed at the next change that a caller of waitUntil may be waiting for.
	changed  chan struct{}
	failures failures
}

// A batch is the writes of one request, unless the server refuses some or finds them too many.
type batch struct {
	// text has a line for each write. It no longer changes once the sender has taken the batch.
	text   []byte
	writes []batchedWrite
	// sendAt is the end of the linger. If urgent is set, a caller is waiting, and the batch is due before then.
	sendAt time.Time
	urgent bool

	// done is closed when the batch has finished. From then on, errs has the error of each awaited write that failed.
	done chan struct{}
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

// NewWriter returns a Writer for a table or a stream. It makes no request until there is a write.
func (c *Client) NewWriter(table string, options WriterOptions) *Writer {
	options = options.withDefaults()
	ctx, abort := context.WithCancelCause(context.Background())
	w := &Writer{
		client:     c,
		table:      table,
		options:    options,
		batchBytes: options.BatchBytes,
		wake:       make(chan struct{}, 1),
		abort:      abort,
		stopped:    make(chan struct{}),
		turn:       make(chan struct{}, 1),
	}
	go w.run(ctx)
	return w
}

// Write buffers a write, to be sent with the next batch. If the buffer is full, it waits for room until ctx ends.
// That is the only use of ctx. After an error, the write is not buffered.
//
// A write is any value that encodes as one JSON object: a struct, a map, or JSON text as a json.RawMessage.
// It is encoded at once, by the rules of encoding/json. But what that package would silently change is an error:
// a string that is not UTF-8, or a struct that has only unexported fields.
func (w *Writer) Write(ctx context.Context, write any) error {
	_, _, err := w.add(ctx, write, false)
	return err
}

// WriteAndWait is like Write, but returns only when the write is durably queued, or has failed with a *WriteError.
// Its batch does not linger. Goroutines that call it at the same time share a request.
//
// If ctx ends after the write was buffered, the error is a *WriteError with Unknown set. The write is then
// still sent, as if by Write, so writing it again would count it twice.
func (w *Writer) WriteAndWait(ctx context.Context, write any) error {
	b, index, err := w.add(ctx, write, true)
	if err != nil {
		return err
	}
	defer b.waiters.Done()
	select {
	case <-b.done:
		return b.errs[index]
	case <-ctx.Done():
		return w.stopWaiting(b, index, ctx.Err())
	}
}

// stopWaiting leaves a write's outcome to OnError, unless it is known already.
func (w *Writer) stopWaiting(b *batch, index int, cause error) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if isClosed(b.done) {
		return b.errs[index]
	}
	b.writes[index].awaited = false
	return failure{indexes: []int{index}, cause: cause, unknown: true}.writeError(b)
}

// add encodes a write and puts it in the buffer. It returns the write's batch, and its index there.
func (w *Writer) add(ctx context.Context, write any, awaited bool) (*batch, int, error) {
	encoder := lineEncoders.Get().(*lineEncoder)
	defer encoder.release()
	line, err := encoder.encode(write)
	if err != nil {
		return nil, 0, err
	}

	w.mu.Lock()
	defer w.mu.Unlock()
	if err := w.awaitRoom(ctx, len(line)); err != nil {
		return nil, 0, err
	}
	if w.closed {
		return nil, 0, ErrClosed
	}
	b := w.batchFor(len(line))
	start := len(b.text)
	b.text = append(b.text, line...)
	b.writes = append(b.writes, batchedWrite{start: int32(start), end: int32(len(b.text)), awaited: awaited})
	w.buffered += len(line)
	if awaited {
		b.waiters.Add(1)
	}
	if awaited || len(b.text) >= w.batchBytes || len(b.writes) == maxBatchWrites {
		w.hurry()
	}
	return b, len(b.writes) - 1, nil
}

// batchFor returns the last batch if a write of some size fits there, or else starts one. The caller holds mu.
func (w *Writer) batchFor(size int) *batch {
	if len(w.queue) > 0 {
		last := w.queue[len(w.queue)-1]
		if len(last.text)+size <= w.batchBytes && len(last.writes) < maxBatchWrites {
			return last
		}
		last.urgent = true
	}
	b := &batch{text: w.spare, sendAt: time.Now().Add(w.options.Linger), done: make(chan struct{})}
	w.spare = nil
	w.queue = append(w.queue, b)
	w.started++
	w.wakeSender()
	return b
}

// awaitRoom waits until a write of some size fits in the buffer, or the Writer is closed. The caller holds mu.
func (w *Writer) awaitRoom(ctx context.Context, size int) error {
	fitsBeside := func(held int) bool { return w.closed || held == 0 || held+size <= w.options.BufferBytes }
	fits := func() bool { return fitsBeside(w.buffered + w.failures.bytes) }
	if w.blocked == 0 && fits() {
		return nil
	}
	if w.isReporting() && calledByOnError() {
		// The failed writes keep their room until OnError returns, so it can wait neither for them nor in line.
		return w.waitUntil(ctx, func() bool { return fitsBeside(w.buffered) })
	}

	w.blocked++
	defer func() { w.blocked-- }()
	if err := w.takeTurn(ctx); err != nil {
		return err
	}
	defer func() { <-w.turn }()
	return w.waitUntil(ctx, fits)
}

// takeTurn waits behind the callers that were blocked earlier. The caller holds mu, which is released meanwhile.
func (w *Writer) takeTurn(ctx context.Context) error {
	w.mu.Unlock()
	defer w.mu.Lock()
	select {
	case w.turn <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Flush sends the writes that were made before it, and waits until each is durably queued or has been reported
// to OnError. Without OnError, it returns a *FlushError if writes have failed since the last Flush.
// If ctx ends first, the writes stay in the buffer and are still sent.
func (w *Writer) Flush(ctx context.Context) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	last := w.started
	if err := w.waitUntil(ctx, func() bool { return w.finished >= last }); err != nil {
		return err
	}
	if w.failures.abandoned != nil {
		return fmt.Errorf("%w, and not every write was sent", ErrClosed)
	}
	return w.awaitReports(ctx)
}

// Close refuses further writes, flushes, and ends the Writer's goroutines. If ctx ends first, Close stops sending
// and returns a *CloseError that holds the writes which are left. So give it a deadline, and not a context that
// the shutdown has already cancelled. It is harmless to call Close again.
func (w *Writer) Close(ctx context.Context) error {
	closedBefore := isClosed(w.stopped)
	w.mu.Lock()
	w.closed = true
	w.hurry()
	w.wakeSender()
	w.broadcast()
	w.mu.Unlock()

	select {
	case <-w.stopped:
	case <-ctx.Done():
		w.abort(ctx.Err())
		<-w.stopped
	}

	w.mu.Lock()
	defer w.mu.Unlock()
	err := w.awaitReports(ctx)
	if w.failures.abandoned != nil && !closedBefore {
		return errors.Join(w.failures.abandoned, err)
	}
	return err
}

// run is the sender. It sends one batch after another, until the Writer is closed and has none left.
func (w *Writer) run(ctx context.Context) {
	defer close(w.stopped)
	defer w.abort(nil)
	for b := w.nextBatch(); b != nil; b = w.nextBatch() {
		s := sending{writer: w, batch: b}
		s.sendAll(ctx)
		w.finish(&s)
		// This is a group commit. The callers that were just woken often write again at once. If the next batch
		// left before they had run, it would take only the first few, and the rest would wait for two requests.
		b.waiters.Wait()
	}
}

// nextBatch waits until the oldest batch is due, and takes it. It returns nil if there will be no other.
func (w *Writer) nextBatch() *batch {
	w.mu.Lock()
	defer w.mu.Unlock()
	for len(w.queue) > 0 || !w.closed {
		var lingered <-chan time.Time
		if len(w.queue) > 0 {
			b := w.queue[0]
			if b.urgent || !time.Now().Before(b.sendAt) {
				w.queue = slices.Delete(w.queue, 0, 1)
				return b
			}
			lingered = time.After(time.Until(b.sendAt))
		}
		w.mu.Unlock()
		select {
		case <-w.wake:
		case <-lingered:
		}
		w.mu.Lock()
	}
	return nil
}

// finish frees a batch's room, passes its failures on, and wakes the callers that wait for it.
func (w *Writer) finish(s *sending) {
	b := s.batch
	if w.options.OnError == nil {
		w.logFailures(s.failed)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, f := range s.failed {
		w.report(b, f)
	}
	w.buffered -= len(b.text)
	w.finished++
	// After a request that failed, net/http may still be reading the text.
	if !s.retried && len(s.failed) == 0 && cap(b.text) <= 2*w.batchBytes {
		w.spare = b.text[:0]
	}
	close(b.done)
	w.broadcast()
}

// hurry ends the linger of the last batch, which is the only one that can have any. The caller holds mu.
func (w *Writer) hurry() {
	if len(w.queue) == 0 {
		return
	}
	if last := w.queue[len(w.queue)-1]; !last.urgent {
		last.urgent = true
		w.wakeSender()
	}
}

func (w *Writer) wakeSender() {
	select {
	case w.wake <- struct{}{}:
	default:
	}
}

// waitUntil waits for a condition on the fields that mu guards, and lets no batch linger while it does.
// The caller holds mu, which is released meanwhile.
func (w *Writer) waitUntil(ctx context.Context, holds func() bool) error {
	for !holds() {
		if err := ctx.Err(); err != nil {
			return err
		}
		w.hurry()
		if w.changed == nil {
			w.changed = make(chan struct{})
		}
		changed := w.changed
		w.mu.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
		}
		w.mu.Lock()
	}
	return nil
}

// broadcast makes the callers of waitUntil check their conditions. The caller holds mu.
func (w *Writer) broadcast() {
	if w.changed != nil {
		close(w.changed)
		w.changed = nil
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
