package client

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"runtime"
	"runtime/debug"
	"sync"
)

// A WriteError is the failure of some of a Writer's writes, for one cause.
type WriteError struct {
	// Writes are the writes as they were encoded. A Writer takes them as they are.
	Writes []json.RawMessage
	// Err is the cause. For a bad write, it is a *Problem with that write's own Column and Reason.
	Err error
	// Unknown is set if the writes may be queued all the same, so that writing them again could count them twice.
	Unknown bool
}

func (e *WriteError) Unwrap() error { return e.Err }

func (e *WriteError) Error() string {
	if e.Unknown {
		return fmt.Sprintf("%s with an unknown outcome: %v", countWrites(len(e.Writes)), e.Err)
	}
	return fmt.Sprintf("%s not queued: %v", countWrites(len(e.Writes)), e.Err)
}

func (e *WriteError) size() (size int) {
	for _, write := range e.Writes {
		size += len(write)
	}
	return size
}

// A FlushError tells of the writes that have failed since the last Flush of a Writer without OnError.
type FlushError struct {
	// Failed counts the writes, and First is the earliest failure among them.
	Failed int
	First  *WriteError
}

func (e *FlushError) Unwrap() error { return e.First }

func (e *FlushError) Error() string {
	return fmt.Sprintf("%s failed; the first failure: %v", countWrites(e.Failed), e.First)
}

// A CloseError holds the writes that were left when Close ran out of time. They do not go to OnError.
// Among them are those that callers of WriteAndWait were waiting for, who get an error too.
type CloseError struct {
	// Unsent are the writes that are not queued, in order. They are safe to write again.
	Unsent []json.RawMessage
	// Unknown are the writes that may be queued, so that writing them again could count them twice.
	Unknown []json.RawMessage
	// Err wraps the error of the context.
	Err error
}

func (e *CloseError) Unwrap() error { return e.Err }

func (e *CloseError) Error() string {
	return fmt.Sprintf("the writer closed with %s not sent, and %s with an unknown outcome: %v",
		countWrites(len(e.Unsent)), countWrites(len(e.Unknown)), e.Err)
}

func countWrites(n int) string {
	if n == 1 {
		return "1 write"
	}
	return fmt.Sprintf("%d writes", n)
}

// failures are those of a Writer that the program has yet to learn of. The Writer's mu guards them.
type failures struct {
	// queue has the errors for OnError. The first stays there while OnError has it.
	queue []*WriteError
	// bytes is the size of the writes in queue. It counts against the buffer, so a slow OnError slows the callers down.
	bytes int
	// reported counts the errors that have left queue.
	reported int
	// unflushed stands in for queue if there is no OnError.
	unflushed *FlushError
	abandoned *CloseError
}

// writeError returns a failure with copies of its writes, since the batch's memory is used again.
func (f failure) writeError(b *batch) *WriteError {
	writes := make([]json.RawMessage, len(f.indexes))
	for i, index := range f.indexes {
		writes[i] = bytes.Clone(bytes.TrimSuffix(b.line(index), []byte("\n")))
	}
	return &WriteError{Writes: writes, Err: f.cause, Unknown: f.unknown}
}

// report passes each write of a failure to the caller that waits for it, or else to the program. The caller holds mu.
func (w *Writer) report(b *batch, f failure) {
	if b.errs == nil {
		b.errs = make(map[int]error)
	}
	unawaited := failure{cause: f.cause, unknown: f.unknown}
	for _, index := range f.indexes {
		if b.writes[index].awaited {
			b.errs[index] = failure{indexes: []int{index}, cause: f.cause, unknown: f.unknown}.writeError(b)
		} else {
			unawaited.indexes = append(unawaited.indexes, index)
		}
	}
	switch {
	case f.abandoned:
		w.failures.keepForClose(f.writeError(b))
	case len(unawaited.indexes) == 0:
	case w.options.OnError == nil:
		w.failures.keepForFlush(unawaited.writeError(b))
	default:
		w.keepForOnError(unawaited.writeError(b))
	}
}

func (f *failures) keepForClose(err *WriteError) {
	if f.abandoned == nil {
		f.abandoned = &CloseError{Err: err.Err}
	}
	if err.Unknown {
		f.abandoned.Unknown = append(f.abandoned.Unknown, err.Writes...)
	} else {
		f.abandoned.Unsent = append(f.abandoned.Unsent, err.Writes...)
	}
}

func (f *failures) keepForFlush(err *WriteError) {
	if f.unflushed == nil {
		f.unflushed = &FlushError{First: err}
	}
	f.unflushed.Failed += len(err.Writes)
}

func (w *Writer) keepForOnError(err *WriteError) {
	if !w.isReporting() {
		go w.reportAll()
	}
	w.failures.queue = append(w.failures.queue, err)
	w.failures.bytes += err.size()
}

// isReporting reports whether reportAll is running. The caller holds mu.
func (w *Writer) isReporting() bool { return len(w.failures.queue) > 0 }

// reportAll calls OnError until no error is left for it. The sender never waits for this, so OnError may wait for the sender.
func (w *Writer) reportAll() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for w.isReporting() {
		err := w.failures.queue[0]
		size := err.size()
		w.mu.Unlock()
		// A goroutine of its own lets OnError end in runtime.Goexit, as it does by t.Fatal.
		var call sync.WaitGroup
		call.Go(func() { callOnError(w, err) })
		call.Wait()
		w.mu.Lock()
		w.failures.queue[0] = nil
		w.failures.queue = w.failures.queue[1:]
		w.failures.bytes -= size
		w.failures.reported++
		w.broadcast()
	}
}

func callOnError(w *Writer, err *WriteError) {
	defer func() {
		if cause := recover(); cause != nil {
			slog.Error("mergeq: OnError panicked", "table", w.table, "panic", cause, "stack", string(debug.Stack()))
		}
	}()
	w.options.OnError(err)
}

// calledByOnError reports whether this goroutine is inside an OnError, and so must not wait for one to return.
// Goroutines have no identity, so it looks for callOnError on the stack. It is only asked while writes are failing.
func calledByOnError() bool {
	stack := make([]uintptr, 64)
	depth := runtime.Callers(0, stack)
	for depth == len(stack) {
		stack = make([]uintptr, 2*depth)
		depth = runtime.Callers(0, stack)
	}
	name := runtime.FuncForPC(reflect.ValueOf(callOnError).Pointer()).Name()
	frames := runtime.CallersFrames(stack[:depth])
	for {
		frame, more := frames.Next()
		if frame.Function == name {
			return true
		}
		if !more {
			return false
		}
	}
}

// awaitReports makes the failures so far known: it waits for OnError to have had them, or returns them.
// The caller holds mu.
func (w *Writer) awaitReports(ctx context.Context) error {
	if err := w.failures.unflushed; err != nil {
		w.failures.unflushed = nil
		return err
	}
	if !w.isReporting() || calledByOnError() {
		return nil
	}
	all := w.failures.reported + len(w.failures.queue)
	if err := w.waitUntil(ctx, func() bool { return w.failures.reported >= all }); err != nil {
		return fmt.Errorf("OnError has yet to return for some failed writes: %w", err)
	}
	return nil
}

// logFailures logs one line for a batch's failures. It leaves out the words of a refusal, which may quote a write.
func (w *Writer) logFailures(failed []failure) {
	if len(failed) == 0 {
		return
	}
	writes := 0
	for _, f := range failed {
		writes += len(f.indexes)
	}
	first := failed[0]
	log := slog.With("table", w.table, "writes", writes, "outcome_unknown", first.unknown)
	if problem, ok := errors.AsType[*Problem](first.cause); ok {
		log = log.With("status", problem.Status, "code", problem.Code)
	} else {
		log = log.With("error", first.cause)
	}
	log.Error("mergeq: writes failed")
}
