// Package update drains a stream's queue into the database.
//
// An update fixes where it ends in each partition, and gets there in batches. Each batch is one
// transaction, which stores the merged rows and moves the checkpoint past them, so a crash loses
// and repeats nothing. To follow one, read Updater.Update, Updater.execute and then run.applyBatch,
// which has the steps of a batch in order. When one fails, run.recover decides whether to try another.
//
// An update belongs to the Updater and not to its caller: it goes on if the caller hangs up, and
// callers who ask at the same time share one (share.go). A write that breaks a foreign key may be
// waiting for another table's writes, so an update can involve related tables (related.go).
// A large backlog on several partitions gets a head start, in transactions side by side (parallel.go).
// A table that has joined a shared stream is first filled from the log (fill.go).
// Writes that are not in the queue are applied here too (unqueued.go, direct.go).
//
// Package checkpoint has the order of locks. Updater.mu is held only for moments, never across I/O.
package update

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"mergeq/database"
	"mergeq/queue"
	"mergeq/service/apply"
	"mergeq/service/catalog"
	"mergeq/service/checkpoint"
	"mergeq/service/dedup"
	"mergeq/service/fault"
	"mergeq/service/mempool"
)

// DefaultBudget is the size of a batch.
var DefaultBudget = apply.Budget{Bytes: 48 << 20, Time: 5 * time.Second}

// memoryBytes is the updates' share of the server's memory.
const memoryBytes = 320 << 20

// Config is what an Updater works with.
type Config struct {
	DB          *database.DB
	Queue       queue.Queue
	Catalog     *catalog.Catalog
	Locker      *checkpoint.Locker
	Publisher   *checkpoint.Publisher
	Log         *slog.Logger
	Budget      apply.Budget
	Parallelism Parallelism
	// Observe, if set, hears of everything applied or failed, other than dry runs.
	Observe func(Report, error)
}

// An Updater is safe for concurrent use, also with those of other servers.
type Updater struct {
	db          *database.DB
	queue       queue.Queue
	catalog     *catalog.Catalog
	locker      *checkpoint.Locker
	publisher   *checkpoint.Publisher
	log         *slog.Logger
	budget      apply.Budget
	parallelism Parallelism
	observer    func(Report, error)
	memory      *mempool.Pool
	// dedupCache borrows from memory.
	dedupCache *dedup.Cache

	// lifetime is the context of all updates but dry runs. Close ends it, and waits for running.
	lifetime context.Context
	cancel   context.CancelFunc
	running  sync.WaitGroup

	// mu guards streams, and keeps goroutines from starting once Close has begun.
	mu      sync.Mutex
	streams map[string]*streamState
}

// A streamState is what this server remembers of one stream between updates.
type streamState struct {
	// batchLimits are those that the last update arrived at, or nil.
	batchLimits atomic.Pointer[batchLimits]
	// recordWrites is the mean number of writes in the records of the last update that had any, or 0.
	recordWrites atomic.Int64
	// queueDown spares direct writes the wait for a queue that has failed.
	queueDown atomic.Bool
	// inWindows is shared by the callers who must keep to related tables' windows, and anyTime by the others.
	anyTime, inWindows sharedUpdates
}

// New returns an Updater.
func New(config Config) *Updater {
	u := &Updater{
		db: config.DB, queue: config.Queue, catalog: config.Catalog, locker: config.Locker, publisher: config.Publisher,
		log: config.Log, budget: config.Budget, parallelism: config.Parallelism.withDefaults(), observer: config.Observe,
		memory: mempool.New(memoryBytes), streams: map[string]*streamState{},
	}
	u.dedupCache = dedup.NewCache(u.memory, dedup.CacheBytes)
	u.lifetime, u.cancel = context.WithCancel(context.Background())
	return u
}

// DedupCache returns the server's cache for looking up ids and idempotency keys.
func (u *Updater) DedupCache() *dedup.Cache { return u.dedupCache }

// Close rolls back the batches that are still running, and waits for that.
func (u *Updater) Close() {
	u.mu.Lock()
	u.cancel()
	u.mu.Unlock()
	u.running.Wait()
}

// Options bound an update. With none, it applies all that was acknowledged before the call.
type Options struct {
	// To is exclusive.
	To *checkpoint.Position
	// Partitions is empty for all.
	Partitions []int
	// MaxRecords is shared among the partitions.
	MaxRecords int64
	// DryRun does the work of the update, for at most one batch's time, and rolls it back.
	DryRun bool

	// keepOwnWindows leaves out the stream's partitions whose windows are closed.
	keepOwnWindows bool
	// keepRelatedWindows does that for the related tables that the update involves. See RespectWindows.
	keepRelatedWindows bool
	// described, if set, is the log as UpdateAll found it. It holds every write that was acknowledged
	// before that call, but may lack later ones, so no other caller may share the update.
	described *checkpoint.Log
}

// bounded reports whether the update may stop short of the high watermark by its caller's choice.
func (o *Options) bounded() bool {
	return o.To != nil || o.MaxRecords > 0 || len(o.Partitions) > 0 || o.keepOwnWindows
}

// A Report is what an update did.
type Report struct {
	Table string
	apply.Counts
	// Complete is false if a pause, a bound, a seek or another producer's open transaction stopped the update short.
	Complete   bool
	Partitions []queue.Span
	DurationMS float64
	DryRun     bool
	// Gaps lists those that the stream's on_gap skipped.
	Gaps []SkippedGap
	// Checkpoint is as the last batch left it.
	Checkpoint *database.Checkpoint

	// waitsForWindow is set if records were left for a window to open.
	waitsForWindow bool
	// filled is the part of Counts that fills did.
	filled apply.Counts
}

// WithoutRereads returns the counts less the records and writes that fills read again, which earlier updates have counted.
// A fill's rows and rejects are new, so they stay. So do the writes behind those rejects, since Writes includes Rejected.
func (r *Report) WithoutRereads() apply.Counts {
	counts := r.Counts
	counts.Records -= r.filled.Records
	counts.Writes -= r.filled.Writes - r.filled.Rejected
	counts.Duplicates -= r.filled.Duplicates
	counts.Ignored -= r.filled.Ignored
	return counts
}

// Update drains, merges, applies and advances. It goes on if ctx ends. After an error,
// the report counts the batches that were committed.
func (u *Updater) Update(ctx context.Context, name string, options Options) (Report, error) {
	if _, err := u.catalog.GetOrWithdrawn(ctx, name); err != nil {
		return Report{Table: name}, err
	}
	options.keepRelatedWindows = respectsWindows(ctx)
	if options.DryRun {
		r := u.newRun(name, options)
		return r.finish(r.drain(ctx))
	}

	// A caller who joined an update now would keep Close waiting, only to be cancelled.
	if u.lifetime.Err() != nil {
		return refuseAfterClose()
	}
	pending := u.startOrJoin(name, options)
	select {
	case <-pending.done:
		return pending.report, pending.err
	case <-ctx.Done():
		return Report{Table: name}, ctx.Err()
	}
}

func refuseAfterClose() (Report, error) {
	return Report{}, fault.New(fault.Unavailable, "the server is shutting down")
}

// execute is one update from start to end.
func (u *Updater) execute(ctx context.Context, name string, options Options) (Report, error) {
	r := u.newRun(name, options)
	r.prefetched = prefetchLog(ctx, u.queue, u.catalog.Topic(name), options.described)
	defer r.prefetched.wait() // The queue must not be closed under it.

	if r.mayHaveGroups() {
		if err := r.drainGroups(ctx); err != nil {
			return u.conclude(ctx, r, err)
		}
	}
	err := r.drainUnblocked(ctx)
	if err == nil && r.blocked != nil {
		err = u.drainWithRelated(ctx, r)
	}
	return u.conclude(ctx, r, err)
}

// conclude ends a run, and tells the offset store, the metrics and the log how it went.
func (u *Updater) conclude(ctx context.Context, r *run, err error) (Report, error) {
	report, err := r.finish(err)
	callersFault := fault.Is(err, fault.InvalidParameter) || fault.Is(err, fault.NotFound)
	if callersFault || ctx.Err() != nil {
		return report, err // Neither says anything of the stream's health.
	}
	if err == nil {
		u.publisher.ClearFailure(ctx, r.name)
	} else {
		u.locker.RecordFailure(ctx, r.name, err)
	}
	u.observe(report, err)
	return report, err
}

func (u *Updater) observe(report Report, err error) {
	if u.observer != nil {
		u.observer(report, err)
	}
	switch {
	case err != nil:
		u.log.Warn("update failed", "table", report.Table, "error", err)
	case report.Rejected > 0:
		u.log.Warn("writes rejected", "table", report.Table, "rejected", report.Rejected, "merged", report.Merged())
	default:
		u.log.Debug("updated", "table", report.Table, "writes", report.Writes, "ms", report.DurationMS)
	}
}

// An Outcome is how one stream's update ended.
type Outcome struct {
	Report Report
	Err    error
}

// UpdateAll updates each stream. One stream's failure does not stop the others.
func (u *Updater) UpdateAll(ctx context.Context, streams []*catalog.Stream, options Options) []Outcome {
	if !options.DryRun {
		ctx = context.WithoutCancel(ctx)
	}
	outcomes := make([]Outcome, len(streams))
	logs := u.describeAll(ctx, streams)
	var group errgroup.Group
	// The Locker bounds the work. This is high so that streams that wait for locks hold up no others.
	group.SetLimit(16 * checkpoint.MaxTransactions)
	for i, stream := range streams {
		group.Go(func() error {
			options := options
			options.described = logs[i]
			outcomes[i].Report, outcomes[i].Err = u.Update(ctx, stream.Name, options)
			return nil
		})
	}
	_ = group.Wait() // The errors are in the outcomes.
	return outcomes
}

// background runs fn in a goroutine that Close waits for. It reports false if the Updater is closed.
func (u *Updater) background(fn func(context.Context)) bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.lifetime.Err() != nil {
		return false
	}
	u.running.Go(func() { fn(u.lifetime) })
	return true
}

func (u *Updater) state(name string) *streamState {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.streams[name] == nil {
		u.streams[name] = new(streamState)
	}
	return u.streams[name]
}

func millisecondsSince(start time.Time) float64 {
	return float64(time.Since(start).Microseconds()) / 1000
}
