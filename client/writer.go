package client

import (
	"context"
	"errors"
	"fmt"
	"time"
)

const (
	defaultBatchBytes  = 1 << 20
	defaultLinger      = 50 * time.Millisecond
	defaultBufferBytes = 32 << 20
	defaultRetryFor    = 12 * time.Hour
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
	// It runs on the goroutine that sends, one call at a time, and sending waits for it. So it should return soon,
	// and must not call the Writer's methods, which wait for sending in turn: to write again, start a goroutine.
	// A panic in it is logged.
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

	buffer   *buffer
	failures keptFailures

	// abort makes the sender, which is the goroutine of run, give up on all that is left.
	abort context.CancelCauseFunc
	// stopped is closed when the sender has ended.
	stopped chan struct{}
}

// NewWriter returns a Writer for a table or a stream. It makes no request until there is a write.
func (c *Client) NewWriter(table string, options WriterOptions) *Writer {
	options = options.withDefaults()
	ctx, abort := context.WithCancelCause(context.Background())
	w := &Writer{
		client:  c,
		table:   table,
		options: options,
		buffer:  newBuffer(options),
		abort:   abort,
		stopped: make(chan struct{}),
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
	return w.buffer.await(ctx, b, index)
}

// add encodes a write and puts it in the buffer. It returns the write's batch, and its index there.
func (w *Writer) add(ctx context.Context, write any, awaited bool) (*batch, int, error) {
	encoder := lineEncoders.Get().(*lineEncoder)
	defer encoder.release()
	line, err := encoder.encode(write)
	if err != nil {
		return nil, 0, err
	}
	return w.buffer.add(ctx, line, awaited)
}

// Flush sends the writes that were made before it, and waits until each is durably queued or has been reported
// to OnError. Without OnError, it returns a *FlushError if writes have failed since the last Flush.
// If ctx ends first, the writes stay in the buffer and are still sent.
func (w *Writer) Flush(ctx context.Context) error {
	if err := w.buffer.flush(ctx); err != nil {
		return err
	}
	if w.failures.closeError() != nil {
		return fmt.Errorf("%w, and not every write was sent", ErrClosed)
	}
	return w.failures.takeFlushError()
}

// Close refuses further writes, flushes, and ends the Writer's goroutine. It is harmless to call Close again.
//
// If ctx ends first, Close stops sending and returns a *CloseError that holds the writes which are left. So give
// it a deadline, and not a context that the shutdown has already cancelled. Even then, it waits for OnError to
// have had the writes that failed before.
func (w *Writer) Close(ctx context.Context) error {
	if isClosed(w.stopped) {
		return nil
	}
	w.buffer.close()
	select {
	case <-w.stopped:
	case <-ctx.Done():
		w.abort(ctx.Err())
		<-w.stopped
	}
	return errors.Join(w.failures.closeError(), w.failures.takeFlushError())
}

// run is the sender. It sends one batch after another, until the Writer is closed and has none left.
func (w *Writer) run(ctx context.Context) {
	defer close(w.stopped)
	defer w.abort(nil)
	for b := w.buffer.next(); b != nil; b = w.buffer.next() {
		s := sending{writer: w, batch: b}
		s.sendAll(ctx)
		w.report(b, s.failed)
		// After a request that failed, net/http may still be reading the batch's memory.
		w.buffer.finish(b, !s.requestFailed)
		// This is a group commit. The callers that were just woken often write again at once. If the next batch
		// left before they had run, it would take only the first few, and the rest would wait for two requests.
		b.waiters.Wait()
	}
}
