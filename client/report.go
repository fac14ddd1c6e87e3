package client

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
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

// writeError returns the error for some of a failure's writes. It has copies of them, since a batch's memory is used again.
func (f failure) writeError(b *batch, indexes ...int) *WriteError {
	writes := make([]json.RawMessage, len(indexes))
	for i, index := range indexes {
		writes[i] = bytes.Clone(bytes.TrimSuffix(b.line(index), []byte("\n")))
	}
	return &WriteError{Writes: writes, Err: f.cause, Unknown: f.unknown}
}

// report passes each failed write of a batch to the caller that waits for it, or else to OnError, Flush or Close.
func (w *Writer) report(b *batch, failed []failure) {
	if w.options.OnError == nil {
		w.logFailures(failed)
	}
	for _, f := range failed {
		unawaited := w.buffer.failAwaited(b, f)
		switch {
		case f.abandoned:
			w.failures.keepForClose(f.writeError(b, f.indexes...))
		case len(unawaited) == 0:
			// The callers have them all.
		case w.options.OnError == nil:
			w.failures.keepForFlush(f.writeError(b, unawaited...))
		default:
			w.callOnError(f.writeError(b, unawaited...))
		}
	}
}

func (w *Writer) callOnError(err *WriteError) {
	defer func() {
		if cause := recover(); cause != nil {
			slog.Error("mergeq: OnError panicked", "table", w.table, "panic", cause, "stack", string(debug.Stack()))
		}
	}()
	w.options.OnError(err)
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

// keptFailures are those that wait for a call of Flush or Close to return them.
type keptFailures struct {
	mu        sync.Mutex
	unflushed *FlushError
	abandoned *CloseError
}

func (k *keptFailures) keepForClose(err *WriteError) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.abandoned == nil {
		k.abandoned = &CloseError{Err: err.Err}
	}
	if err.Unknown {
		k.abandoned.Unknown = append(k.abandoned.Unknown, err.Writes...)
	} else {
		k.abandoned.Unsent = append(k.abandoned.Unsent, err.Writes...)
	}
}

func (k *keptFailures) keepForFlush(err *WriteError) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.unflushed == nil {
		k.unflushed = &FlushError{First: err}
	}
	k.unflushed.Failed += len(err.Writes)
}

// closeError returns the *CloseError, if Close has given up on any write.
func (k *keptFailures) closeError() error {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.abandoned == nil {
		return nil
	}
	return k.abandoned
}

// takeFlushError returns the *FlushError, if there is one, and forgets it.
func (k *keptFailures) takeFlushError() error {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.unflushed == nil {
		return nil
	}
	err := k.unflushed
	k.unflushed = nil
	return err
}
