package traffic

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"time"

	"mergeq/client"
	"mergeq/internal/ctxtime"
	"mergeq/test/chaos/audit"
	"mergeq/test/chaos/stack"
)

const (
	// largeRequest makes enough new rows for an update to use COPY.
	largeRequest = 3000
	retryPause   = 100 * time.Millisecond
)

// A writer sends one request at a time: to its home server first, then to each in turn.
type writer struct {
	*Traffic
	home   int
	random *rand.Rand
}

// A request is what a writer sends to a table, and its entry in that table's history.
type request struct {
	*audit.Request
	table *table
	// key is the idempotency key, or empty.
	key  string
	body []byte
}

func (w *writer) run(ctx context.Context) {
	for ctx.Err() == nil {
		count := w.requestSize()
		if w.limiter.WaitN(ctx, count) != nil {
			return
		}
		r := w.tables[w.random.IntN(len(w.tables))].newRequest(int64(count))
		switch {
		case w.oneIn(50):
			w.sendInvalid(ctx, r)
		case w.oneIn(4):
			// Without a key, nothing hides a record that is applied twice. Nor can it be retried.
			w.attempt(ctx, w.home, r)
		default:
			w.sendUntilAcknowledged(ctx, r)
		}
	}
}

func (w *writer) oneIn(n int) bool { return w.random.IntN(n) == 0 }

func (w *writer) requestSize() int {
	switch {
	case w.oneIn(100):
		return largeRequest
	case w.oneIn(4):
		return 1
	default:
		// Sizes follow the rate, so that a busy machine, where each request is slow, can still reach it.
		return 1 + w.random.IntN(1+min(int(w.limiter.Limit())/10, largeRequest-1))
	}
}

func (w *writer) sendUntilAcknowledged(ctx context.Context, r request) {
	if !r.table.ofEvents { // Events have their ids instead.
		r.key = fmt.Sprint("request-", r.First)
	}
	for server := w.home; ctx.Err() == nil; server++ {
		if w.attempt(ctx, server, r) {
			return
		}
	}
}

// sendInvalid adds an invalid write at the end, which must keep all the others out.
func (w *writer) sendInvalid(ctx context.Context, r request) {
	r.body = append(r.body, `{"key":1,"sum":"many"}`...)
	if w.attempt(ctx, w.home, r) {
		w.fail(fmt.Errorf("%s took the invalid request that starts with write %d", r.table.name, r.First))
	}
}

// attempt sends a request once, and notes the outcome in the history. After a failure it pauses.
func (w *writer) attempt(ctx context.Context, server int, r request) (acknowledged bool) {
	s := w.servers[server%len(w.servers)]
	started := time.Now()
	// Some writers give up while the server is still trying, and some wait for its answer.
	limited, cancel := context.WithTimeout(ctx, time.Duration(2+w.random.IntN(14))*time.Second)
	defer cancel()
	receipt, err := s.Write(limited, r.table.name, r.body, client.WriteOptions{IdempotencyKey: r.key})
	r.Outcome = max(r.Outcome, w.outcomeOf(err))
	r.Answered = time.Now()
	if err != nil {
		_ = ctxtime.Sleep(ctx, retryPause) // The callers notice the end of ctx.
		return false
	}
	r.table.acknowledge(receipt.Value)
	w.Acknowledged.Add(r.Count)
	s.lastWrite.Store(&started)
	return true
}

// outcomeOf returns what an attempt's error promises. It fails the run on an answer that should say and does not.
func (w *writer) outcomeOf(err error) audit.Outcome {
	if err == nil {
		return audit.Acknowledged
	}
	problem, answered := stack.AsProblem(err)
	if !answered {
		return audit.Unknown
	}
	if stack.QueuedNothing(problem) {
		if problem.Code == "disk_full" {
			w.DiskFull.Add(1)
		}
		return audit.Refused
	}
	if problem.Status != http.StatusServiceUnavailable || problem.Queued != "unknown" {
		w.fail(fmt.Errorf("an answer does not say whether the write was queued: %d %s: %w", problem.Status, problem.Code, problem))
	}
	return audit.Unknown
}

// intrusionSize is how many writes a second deployment is sent at once.
const intrusionSize = 50

// Intrude has a server of a second deployment write to every table, update it and trim it.
// Whatever it answers, the history has the writes as refused, so the audit fails if one lands.
// A trim that got through would show as a gap or as lost writes. Intrude returns the last write's error.
func (t *Traffic) Intrude(ctx context.Context, second *client.Client) error {
	var writeErr error
	for _, table := range t.tables {
		r := table.newRequest(intrusionSize)
		_, writeErr = second.Write(ctx, table.name, r.body, client.WriteOptions{})
		r.Answered = time.Now()
		_, updateErr := second.Update(ctx, table.name, client.UpdateOptions{})
		_, trimErr := second.Trim(ctx, table.name)
		if writeErr == nil || updateErr == nil || trimErr == nil {
			answers := fmt.Sprintf("write: %v; update: %v; trim: %v", writeErr, updateErr, trimErr)
			t.fail(fmt.Errorf("a second deployment worked on %s (%s)", table.name, answers))
		}
	}
	return writeErr
}
