package updater

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"

	"mergeq/queue"
	"mergeq/service/apply"
	"mergeq/service/catalog"
	"mergeq/service/fault"
	"mergeq/service/position"
	"mergeq/target"
)

// Options bound an update. With none, it applies all that was acknowledged before the call.
type Options struct {
	// To is exclusive.
	To *position.Position
	// Partitions is empty for all.
	Partitions []int
	// MaxRecords is shared among the partitions.
	MaxRecords int64
	// DryRun does the work of the update, for at most one batch's time, and rolls it back.
	DryRun bool

	// inWindowsOnly leaves out the partitions whose windows are closed.
	inWindowsOnly bool
	// respectWindows is inWindowsOnly for the related tables that the update involves. See RespectWindows.
	respectWindows bool
}

// A Report is what an update did.
type Report struct {
	Table string `json:"table"`
	apply.Counts
	// Complete is false if a pause, a bound, a seek or another producer's open transaction stopped the update short.
	Complete   bool         `json:"complete"`
	Partitions []queue.Span `json:"partitions"`
	DurationMS float64      `json:"duration_ms"`
	DryRun     bool         `json:"dry_run,omitzero"`
	// Gaps lists those that the table's on_gap skipped.
	Gaps []Skip `json:"gaps,omitempty"`
	// Checkpoint is as the last batch left it.
	Checkpoint *target.Checkpoint `json:"-"`

	// deferred is set if records were left for a window to open.
	deferred bool
}

func milliseconds(since time.Time) float64 { return float64(time.Since(since).Microseconds()) / 1000 }

// A call is an update and those who wait for it.
type call struct {
	done   chan struct{}
	report Report
	err    error
}

// A callQueue lets callers share updates. It belongs to Updater.mu.
type callQueue struct {
	busy bool
	// next is the update that callers can still join.
	next *call
}

// takeNext returns the call to serve after the one that has ended, or nil.
func (q *callQueue) takeNext() *call {
	c := q.next
	q.next, q.busy = nil, c != nil
	return c
}

// Update drains, merges, applies and advances. It goes on if ctx ends. After an error,
// the report counts the batches that were committed.
func (u *Updater) Update(ctx context.Context, name string, options Options) (Report, error) {
	if _, err := u.Catalog.GetQueue(ctx, name); err != nil {
		return Report{Table: name}, err
	}
	options.respectWindows = respectsWindows(ctx)
	if options.DryRun {
		r := u.newRun(name, options)
		return r.finish(r.drain(ctx))
	}
	c, calls := &call{done: make(chan struct{})}, &u.lane(name).anyTime
	if options.respectWindows {
		calls = &u.lane(name).inWindows
	}
	u.mu.Lock()
	switch {
	case u.life.Err() != nil:
		c.err = fault.New(fault.Unavailable, "the server is shutting down")
		close(c.done)
	case options.To != nil || options.MaxRecords > 0 || len(options.Partitions) > 0 || options.inWindowsOnly:
		u.running.Go(func() { u.answer(c, name, options) })
	case calls.next != nil:
		c = calls.next
	case calls.busy:
		calls.next = c
	default:
		calls.busy = true
		u.running.Go(func() { u.serve(calls, c, name, options) })
	}
	u.mu.Unlock()
	select {
	case <-c.done:
		return c.report, c.err
	case <-ctx.Done():
		return Report{Table: name}, ctx.Err()
	}
}

// serve runs one update for all who called during the one before. Its watermarks are fixed after their calls.
func (u *Updater) serve(calls *callQueue, c *call, name string, options Options) {
	for c != nil {
		u.answer(c, name, options)
		u.mu.Lock()
		c = calls.takeNext()
		u.mu.Unlock()
	}
}

func (u *Updater) answer(c *call, name string, options Options) {
	defer close(c.done)
	r := u.newRun(name, options)
	r.describeAhead(u.life)
	err := r.advance(u.life)
	if r.ahead != nil {
		<-r.ahead.done // The queue must not be closed under it.
	}
	if err == nil && r.blocked != nil {
		err = u.settle(u.life, r)
	}
	c.report, c.err = u.conclude(r, err)
}

func (u *Updater) conclude(r *run, err error) (Report, error) {
	report, err := r.finish(err)
	if fault.Is(err, fault.InvalidParameter) || fault.Is(err, fault.NotFound) || u.life.Err() != nil {
		return report, err
	}
	u.Conclude(u.life, r.name, err)
	u.observe(report, err)
	return report, err
}

func (u *Updater) observe(report Report, err error) {
	if u.Observe != nil {
		u.Observe(report, err)
	}
	switch {
	case err != nil:
		u.Log.Warn("update failed", "table", report.Table, "error", err)
	case report.Rejected > 0:
		u.Log.Warn("writes rejected", "table", report.Table, "rejected", report.Rejected)
	default:
		u.Log.Debug("updated", "table", report.Table, "writes", report.Writes, "ms", report.DurationMS)
	}
}

// An Outcome is how one table's update ended.
type Outcome struct {
	Report Report
	Err    error
}

// UpdateAll updates each table. One table's failure does not stop the others.
func (u *Updater) UpdateAll(ctx context.Context, tables []*catalog.Table, options Options) []Outcome {
	if !options.DryRun {
		ctx = context.WithoutCancel(ctx)
	}
	outcomes := make([]Outcome, len(tables))
	var group errgroup.Group
	// The slots bound the work. This is high so that tables that wait for locks hold up no others.
	group.SetLimit(16 * maxTransactions)
	for i, t := range tables {
		group.Go(func() error {
			outcomes[i].Report, outcomes[i].Err = u.Update(ctx, t.Name, options)
			return nil
		})
	}
	_ = group.Wait() // The errors are in the outcomes.
	return outcomes
}
