package schedule

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"mergeq/client"
	"mergeq/database"
	"mergeq/service/catalog"
	"mergeq/service/checkpoint"
	"mergeq/service/inspect"
	"mergeq/service/update"
	"mergeq/table"
)

const (
	autoTick = 50 * time.Millisecond
	// depthInterval is how often a stream with at_depth is measured.
	depthInterval = 250 * time.Millisecond
	// helpWithin is how long after another server's claim this one may help with its update. It is longer than a batch,
	// which this server's own attempt at the claim may have had to wait for.
	helpWithin = 10 * time.Second
	// The pause after a failed update doubles from firstBackoff to maxBackoff.
	firstBackoff = time.Second
	maxBackoff   = 30 * time.Second
)

// An autoUpdater follows each stream's auto_update. When a stream's timer is due, it measures
// the depth. If that calls for an update, it claims the turn in the checkpoint, which keeps other
// servers from updating in the same interval, and then updates. A server that loses the turn
// helps with the groups of partitions that the winner has not locked.
type autoUpdater struct {
	catalog   *catalog.Catalog
	locker    *checkpoint.Locker
	publisher *checkpoint.Publisher
	updater   *update.Updater
	inspect   *inspect.Service

	// streams are those that update automatically, and changes is Catalog.Changes as of that list. Only tick uses them.
	streams []*catalog.Stream
	changes int64

	running sync.WaitGroup
	// mu guards timers, and the fields of each timer that is not running. A running timer belongs to its goroutine.
	mu     sync.Mutex
	timers map[string]*timer
}

func newAutoUpdater(config Config) *autoUpdater {
	return &autoUpdater{
		catalog: config.Catalog, locker: config.Locker, publisher: config.Publisher,
		updater: config.Updater, inspect: config.Inspect, timers: map[string]*timer{},
	}
}

// A timer is when this server next looks at one stream.
type timer struct {
	// generation is that of the declaration that the timer was made for. A new declaration gets a new timer.
	generation int64
	// running is always guarded by autoUpdater.mu.
	running bool
	next    time.Time
	// lastClaim is when some server last took the turn, as far as this one knows.
	lastClaim time.Time
	backoff   time.Duration
}

// policyOf returns how a stream updates automatically, or nil if it does not. A stream that is withdrawn or in direct
// mode is updated every second, to apply what other servers have queued for it.
func policyOf(stream *catalog.Stream) *table.AutoUpdate {
	if stream.Withdrawn && stream.Foreign() {
		return nil // No server queues there, and what the topic's own producers add is no longer wanted.
	}
	directWithoutPolicy := stream.Mode == table.Direct && stream.AutoUpdate == nil
	if stream.Withdrawn || directWithoutPolicy {
		return &table.AutoUpdate{Every: table.Duration(time.Second)}
	}
	return stream.AutoUpdate
}

// tick starts a goroutine for each stream that is due, so that a slow one holds up no other.
func (a *autoUpdater) tick(ctx context.Context) error {
	ctx = update.RespectWindows(ctx)
	streams, timers := a.takeDue()
	for i, depth := range a.inspect.Backlogs(ctx, streams) {
		stream, t := streams[i], timers[i]
		a.running.Go(func() {
			err := a.updateIfNeeded(ctx, stream, &depth, t)
			t.reset(policyOf(stream), err)
			a.mu.Lock()
			defer a.mu.Unlock()
			t.running = false
		})
	}
	return nil
}

// takeDue returns the streams to look at now, and their timers, which it marks as running.
func (a *autoUpdater) takeDue() (streams []*catalog.Stream, timers []*timer) {
	a.listStreams()
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, stream := range a.streams {
		t := a.timers[stream.Name]
		if t != nil && t.running {
			continue
		}
		if t == nil || t.generation != stream.Generation {
			t = &timer{generation: stream.Generation}
			a.timers[stream.Name] = t
		}
		if !time.Now().Before(t.next) {
			t.running = true
			streams = append(streams, stream)
			timers = append(timers, t)
		}
	}
	return streams, timers
}

// listStreams brings a.streams up to date. Most ticks find the catalog unchanged.
func (a *autoUpdater) listStreams() {
	changes := a.catalog.Changes()
	if changes == a.changes {
		return
	}
	a.changes = changes
	a.streams = nil
	for _, stream := range a.catalog.AllWithWithdrawn() {
		if policyOf(stream) != nil {
			a.streams = append(a.streams, stream)
		}
	}
}

// updateIfNeeded updates a stream if its policy calls for that, and no other server has had the turn.
func (a *autoUpdater) updateIfNeeded(ctx context.Context, stream *catalog.Stream, depth *client.Depth, t *timer) error {
	if stream.Withdrawn && !inspect.HasRecords(depth) {
		return nil
	}
	policy := policyOf(stream)
	open, backlog := openPartitions(stream, depth)
	sinceClaim := time.Since(t.lastClaim).Abs()

	deep := policy.AtDepth > 0 && backlog >= policy.AtDepth
	late := policy.Every > 0 && backlog > 0 && sinceClaim >= time.Duration(policy.Every)
	// Only an update can skip a gap, or clear a failure.
	stuck := len(open) > 0 && (depth.State == client.StateFailing || depth.State == client.StateGap)
	// A fill may be smaller than at_depth, and no later write need come to make up the difference.
	filling := slices.ContainsFunc(open, func(p int) bool { return depth.Partitions[p].Fill > 0 })
	if !deep && !late && !stuck && !filling {
		return nil
	}
	interval := minInterval(policy, deep)
	if sinceClaim < interval {
		return nil
	}

	claimed, lastClaim, err := a.claimTurn(ctx, stream.Name, interval)
	if err != nil {
		if ctx.Err() == nil {
			a.publisher.PublishFailure(ctx, stream.Name, err)
		}
		return err
	}
	lostTurn := !claimed && t.isRivalClaim(lastClaim)
	t.lastClaim = lastClaim

	options := update.Options{MaxRecords: policy.MaxRecords}
	if len(open) < len(depth.Partitions) {
		options.Partitions = open
	}
	switch {
	case claimed:
		_, err = a.updater.Update(ctx, stream.Name, options)
	case lostTurn:
		a.updater.Help(ctx, stream.Name, options)
	}
	return err
}

// isRivalClaim reports whether a claim is a recent one that this server has not seen before, so that
// another server's update is probably running. The first claim that a timer sees only starts its interval.
func (t *timer) isRivalClaim(claim time.Time) bool {
	return !t.lastClaim.IsZero() && !claim.Equal(t.lastClaim) && time.Since(claim).Abs() < helpWithin
}

// openPartitions returns the partitions that are neither paused nor outside their windows, and their depth.
func openPartitions(stream *catalog.Stream, depth *client.Depth) (open []int, backlog int64) {
	now := time.Now()
	for _, p := range depth.Partitions {
		if p.Paused || !stream.InWindow(p.Partition, now) {
			continue
		}
		open = append(open, p.Partition)
		if p.Depth != nil {
			backlog += *p.Depth
		}
	}
	return open, backlog
}

// minInterval returns the least time between two turns at a stream, on all servers together.
func minInterval(policy *table.AutoUpdate, deep bool) time.Duration {
	every := time.Duration(policy.Every)
	switch {
	case policy.MaxRecords > 0:
		return cmp.Or(every, time.Second) // The cap is a rate, which no depth may raise.
	case deep || every == 0:
		return depthInterval / 2
	default:
		return every
	}
}

// claimTurn takes the turn to update a stream, unless some server has had it within the interval.
// It returns when the turn was last taken. A wrong clock can only cost an extra update.
func (a *autoUpdater) claimTurn(ctx context.Context, name string, interval time.Duration) (claimed bool, last time.Time, err error) {
	err = a.locker.TransactWith(ctx, name, a.publisher.NewRetry(name), func(_ context.Context, tx *database.Tx) error {
		claimed = false
		last = tx.Checkpoint.LastClaim
		if time.Since(last).Abs() < interval {
			return checkpoint.ErrRollBack
		}
		claimed = !last.IsZero() // The first call only starts the first interval.
		last = time.Now().UTC()
		tx.Checkpoint.LastClaim = last
		return nil
	})
	return claimed, last, err
}

// reset sets when to look again, after a look that ended with err.
func (t *timer) reset(policy *table.AutoUpdate, err error) {
	// An update that gives up on a lock has done its own waiting, and should go on as soon as that is free.
	if err != nil && !errors.Is(err, database.ErrLocked) {
		t.backoff = min(max(2*t.backoff, firstBackoff), maxBackoff)
		t.next = time.Now().Add(t.backoff)
		return
	}
	t.backoff = 0

	const longest = time.Minute // Windows open by the minute.
	every := time.Duration(policy.Every)
	wait := time.Until(t.lastClaim.Add(every))
	if wait <= 0 {
		wait = cmp.Or(every, longest)
	}
	if policy.AtDepth > 0 {
		wait = min(wait, depthInterval)
	}
	t.next = time.Now().Add(min(wait, longest))
}
