package update

// A large backlog on several partitions is first drained by groups of partitions, side by side. That is only a head
// start. The run then goes on as any other does, under the whole stream's lock, and applies whatever is left. So a group
// need not cope with anything unusual: it stops the head start, and the serial batches deal with the cause or report it.
//
// Workers take the groups in turn, a batch at a time. A group that another server holds is passed over and tried
// again later, which is all that it takes for servers to share the work. groupbatch.go has the batch itself.

import (
	"cmp"
	"context"
	"errors"
	"runtime"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"mergeq/database"
	"mergeq/internal/ctxtime"
	"mergeq/queue"
	"mergeq/service/apply"
	"mergeq/service/catalog"
	"mergeq/service/checkpoint"
)

const (
	// defaultGroupWrites is about where a transaction's fixed cost stops mattering.
	defaultGroupWrites = 10_000
	// maxGroups is more than one server has workers, so that a second server finds some groups free.
	maxGroups = 16
	// guessedRecordWrites stands in for the size of a stream's records, until an update has seen some.
	guessedRecordWrites = 250
	// sharedBudgets is how many batches' memory the groups of one stream divide among them.
	sharedBudgets = 3
	// busyPause is the wait before a worker goes on from a group that another server holds.
	busyPause = 20 * time.Millisecond
	// stalledAfter is how long such a group may make no progress before the head start ends. Its holder may be frozen,
	// and only a serial batch can end a frozen server's transaction.
	stalledAfter = 10 * time.Second
)

// Parallelism says when partitions update side by side. The zero Parallelism has the defaults.
type Parallelism struct {
	// Groups is how many groups of one stream a server updates at once. The default is GOMAXPROCS.
	Groups int
	// GroupWrites is the least backlog, in writes, that is worth a group. The default is defaultGroupWrites.
	GroupWrites int
}

// withDefaults fills in the defaults, and keeps Groups to what a server has connections for.
func (p Parallelism) withDefaults() Parallelism {
	return Parallelism{
		Groups:      min(max(cmp.Or(p.Groups, runtime.GOMAXPROCS(0)), 1), checkpoint.MaxGroupTransactions),
		GroupWrites: max(cmp.Or(p.GroupWrites, defaultGroupWrites), 1),
	}
}

// errSerial ends a head start for a reason that is no failure.
var errSerial = errors.New("the rest must be applied in order")

// Help takes the groups of a stream that other servers' updates have not locked, if its backlog is large enough
// to have groups. It promises nothing: what is left, and any failure, are for the server that has the update.
func (u *Updater) Help(ctx context.Context, name string, options Options) {
	r := u.newRun(name, options)
	if !r.mayHaveGroups() {
		return
	}
	r.prefetched = prefetchLog(ctx, u.queue, u.catalog.Topic(name), options.described)
	defer r.prefetched.wait()
	_ = r.drainGroups(ctx) // The other server starts from the checkpoint, whatever became of a commit here.
	if report, _ := r.finish(nil); report.Writes > 0 {
		u.observe(report, nil)
	}
}

// mayHaveGroups rules out most runs, without I/O.
func (r *run) mayHaveGroups() bool {
	stream := r.u.catalog.Cached(r.name)
	hasObstacle := r.sizer.afterLock > 0
	return stream != nil && partitionsAreDisjoint(stream) && r.u.db.HasGroups() && !r.options.bounded() && !hasObstacle
}

// partitionsAreDisjoint reports whether a stream has several partitions, whose writes share no row and no id.
func partitionsAreDisjoint(stream *catalog.Stream) bool {
	if stream.Partitions < 2 || stream.Foreign() || len(stream.Tables) == 0 {
		return false
	}
	if stream.Shared == nil && stream.Router.HasIDs() {
		return false // A table's own ids do not include its key, so two copies can be in two partitions.
	}
	targets := targetsOf(stream)
	slices.Sort(targets)
	return len(slices.Compact(targets)) == len(stream.Tables)
}

// drainGroups is the head start. If it begins, it fixes the run's plan. It returns an error only
// if a commit's outcome is unknown, since the run's report could then be wrong.
func (r *run) drainGroups(ctx context.Context) error {
	groups := r.planGroups(ctx)
	if len(groups) == 0 {
		return nil
	}
	h := &headStart{run: r, waiting: groups}
	workers := min(r.u.parallelism.Groups, len(groups))
	h.budget = r.u.budget
	h.budget.Bytes = min(h.budget.Bytes, h.budget.Bytes*sharedBudgets/workers)

	var running errgroup.Group
	for range workers {
		running.Go(func() error { return h.work(ctx) })
	}
	return running.Wait()
}

// planGroups makes the run's plan and returns its groups, or does neither if there would be fewer than two.
// It takes no lock, which would hold up the groups of other servers. A plan needs none: it is
// made of one moment's checkpoint, and every batch checks it against the checkpoint that it has locked.
func (r *run) planGroups(ctx context.Context) []*group {
	r.prefetched.wait()
	log := &r.prefetched.log
	var records int64
	for _, end := range log.Ends() {
		records += end
	}
	applied, _ := r.u.publisher.Applied(r.name)
	for _, offset := range applied {
		records -= offset
	}
	if log.Err != nil || r.groupsWorth(records) < 2 {
		return nil // This estimate spares a small update the round trip for the checkpoint.
	}

	entry, err := r.u.db.Entry(ctx, r.name)
	if err != nil {
		return nil
	}
	cp := &entry.Checkpoint
	if len(cp.Partitions) != len(log.Partitions) || log.Check(cp) != nil || cp.Filling() {
		return nil
	}
	p := &plan{log: *log, ends: log.Ends(), seeks: cp.Seeks}
	for i, at := range cp.Partitions {
		if at.Paused {
			p.ends[i] = at.Offset
		}
	}
	spans := p.remaining(cp, nil)
	groups := r.divide(spans)
	if len(groups) < 2 {
		return nil
	}
	r.plan = p
	r.partitions = len(spans)
	r.prefetched = nil
	r.report.Partitions = standingSpans(cp)
	return groups
}

// groupsWorth returns how many groups a backlog of so many records could keep busy.
func (r *run) groupsWorth(records int64) int64 {
	recordWrites := cmp.Or(r.u.state(r.name).recordWrites.Load(), guessedRecordWrites)
	return records * recordWrites / int64(r.u.parallelism.GroupWrites)
}

// divide deals out the partitions that have records. Servers with much the same backlog arrive at the same groups.
func (r *run) divide(spans []queue.Span) []*group {
	var records int64
	for _, span := range spans {
		records += span.To - span.From
	}
	groups := make([]*group, max(min(r.groupsWorth(records), maxGroups), 1))
	for i := range groups {
		groups[i] = &group{sizer: r.sizer}
	}
	for _, span := range spans {
		if span.From < span.To {
			g := groups[span.Partition%len(groups)]
			g.partitions = append(g.partitions, span.Partition)
		}
	}
	return slices.DeleteFunc(groups, func(g *group) bool { return len(g.partitions) == 0 })
}

// A group is some partitions that are applied in the same transactions. It belongs to the worker that has taken it.
type group struct {
	partitions []int
	sizer      batchSizer
	// left is how many records it had when it was last found busy, and movedAt is when that number last changed.
	left    int64
	movedAt time.Time
}

// A headStart is the state that the workers share. Of the run, they change only the report.
type headStart struct {
	run    *run
	budget apply.Budget

	// mu guards the fields below, and the run's report.
	mu sync.Mutex
	// waiting holds the groups that have records left and no worker.
	waiting []*group
	stopped bool
	// committedAt is when a worker last committed a batch.
	committedAt time.Time
}

// work applies batches until no group is waiting, or some worker has stopped the head start.
func (h *headStart) work(ctx context.Context) error {
	for g := h.takeNext(nil); g != nil; {
		done, err := h.advanceGroup(ctx, g)
		if err != nil {
			return h.stop(err)
		}
		if done {
			g = nil
		}
		g = h.takeNext(g)
	}
	return nil
}

// takeNext puts an unfinished group, if any, at the end of the line. It returns the first in line, or nil.
func (h *headStart) takeNext(unfinished *group) *group {
	h.mu.Lock()
	defer h.mu.Unlock()
	if unfinished != nil {
		h.waiting = append(h.waiting, unfinished)
	}
	if h.stopped || len(h.waiting) == 0 {
		return nil
	}
	first := h.waiting[0]
	h.waiting = h.waiting[1:]
	return first
}

// stop lets the other workers finish their batches, and start no more. It returns the cause if the run must fail with it.
func (h *headStart) stop(cause error) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.stopped = true
	if errors.Is(cause, database.ErrCommitUnknown) {
		return cause
	}
	h.run.u.log.Debug("partitions go on in one transaction", "table", h.run.name, "reason", cause)
	return nil
}

// advanceGroup tries one batch of a group, and reports whether the group has reached its ends.
func (h *headStart) advanceGroup(ctx context.Context, g *group) (done bool, err error) {
	memory := h.run.u.memory.Reserve()
	defer memory.Release()
	var b batch
	err = apply.RetryWithMemory(ctx, &memory, func() (err error) {
		defer memory.Release()
		b, err = h.applyBatch(ctx, g, &memory)
		return err
	})
	switch {
	case errors.Is(err, database.ErrGroupBusy):
		return h.watchBusy(ctx, g)
	case errors.Is(err, apply.ErrTooLong):
		return false, nil // The group's next batch is smaller.
	case err != nil:
		return false, err
	}
	g.sizer.committed(int(b.counts.Writes), h.run.wasQuick(b))

	h.mu.Lock()
	defer h.mu.Unlock()
	h.committedAt = time.Now()
	h.run.report.Add(b.counts)
	for _, span := range b.spans {
		h.run.report.Partitions[span.Partition].To = span.To
	}
	return b.last, nil
}

// watchBusy pauses, and reports whether the server that holds a group has taken it to this run's ends.
func (h *headStart) watchBusy(ctx context.Context, g *group) (done bool, err error) {
	if err := ctxtime.Sleep(ctx, busyPause); err != nil {
		return false, err
	}
	entry, err := h.run.u.db.Entry(ctx, h.run.name)
	if err != nil {
		return false, err
	}
	if !h.run.plan.suitsGroups(&entry.Checkpoint) {
		return false, errSerial
	}
	var left int64
	for _, span := range g.only(h.run.plan.remaining(&entry.Checkpoint, nil)) {
		left += span.To - span.From
	}
	if left != g.left {
		g.left = left
		g.movedAt = time.Now()
	}
	if left > 0 && h.isStalled(g) {
		return false, errSerial
	}
	return left == 0, nil
}

// isStalled reports whether neither a busy group nor any worker has made progress for stalledAfter. That the group has
// not moved proves nothing by itself. It may have been waiting for a worker all that time, and be busy now only because
// the whole stream is locked for a moment.
func (h *headStart) isStalled(g *group) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return min(time.Since(g.movedAt), time.Since(h.committedAt)) > stalledAfter
}
