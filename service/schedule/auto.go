package schedule

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"mergeq/database"
	"mergeq/service/catalog"
	"mergeq/service/checkpoint"
	"mergeq/service/inspect"
	"mergeq/service/update"
	"mergeq/table"
)

const (
	autoTick = 50 * time.Millisecond
	// depthInterval is how often a table with at_depth is measured.
	depthInterval = 250 * time.Millisecond
	maxBackoff    = 30 * time.Second
)

type autoUpdates struct {
	*Scheduler
	running sync.WaitGroup

	// tables are those that update automatically, as of so many changes to the catalog.
	tables  []*catalog.Stream
	changes int64

	mu    sync.Mutex
	turns map[string]*turn
}

// A turn is when a table is next looked at.
type turn struct {
	generation int64
	next       time.Time
	// claimed is when a server last took the turn, as far as this one knows.
	claimed time.Time
	running bool
	backoff time.Duration
}

// policy returns how a table updates automatically, or nil. One that is in direct mode or
// withdrawn picks up what other servers queued.
func policy(t *catalog.Stream) *table.AutoUpdate {
	if t.Withdrawn || t.AutoUpdate == nil && t.Mode == table.Direct {
		return &table.AutoUpdate{Every: table.Duration(time.Second)}
	}
	return t.AutoUpdate
}

func (a *autoUpdates) tick(ctx context.Context) error {
	ctx = update.RespectWindows(ctx)
	due := a.takeDue()
	for i, depth := range a.inspect.Backlogs(ctx, due) {
		a.running.Go(func() {
			state := a.turn(due[i].Name)
			err := a.update(ctx, due[i], &depth, &state)
			a.finish(due[i].Name, state, err)
		})
	}
	return nil
}

func (a *autoUpdates) takeDue() (due []*catalog.Stream) {
	if changes := a.catalog.Changes(); changes != a.changes {
		a.tables, a.changes = nil, changes
		for _, t := range a.catalog.AllWithWithdrawn() {
			if policy(t) != nil {
				a.tables = append(a.tables, t)
			}
		}
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, t := range a.tables {
		state := a.turns[t.Name]
		if state == nil || state.generation != t.Generation && !state.running {
			state = &turn{generation: t.Generation}
			a.turns[t.Name] = state
		}
		if !state.running && !time.Now().Before(state.next) {
			state.running, due = true, append(due, t)
		}
	}
	return due
}

func (a *autoUpdates) turn(name string) turn {
	a.mu.Lock()
	defer a.mu.Unlock()
	return *a.turns[name]
}

func (a *autoUpdates) finish(name string, state turn, err error) {
	// An update that gives up on a lock has done its own waiting, and should go on as soon as that is free.
	if err == nil || errors.Is(err, database.ErrLocked) {
		state.backoff = 0
	} else {
		state.backoff = min(max(2*state.backoff, time.Second), maxBackoff)
		state.next = time.Now().Add(state.backoff)
	}
	state.running = false
	a.mu.Lock()
	defer a.mu.Unlock()
	*a.turns[name] = state
}

// update runs a table's update if it is due and no other server has, and sets when to look again.
func (a *autoUpdates) update(ctx context.Context, t *catalog.Stream, depth *inspect.Depth, state *turn) (err error) {
	auto := policy(t)
	every := time.Duration(auto.Every)
	defer func() { state.next = nextLook(auto, state.claimed) }()

	if t.Withdrawn && !depth.HasRecords() {
		return nil
	}
	open, backlog := openBacklog(t, depth)
	deep := auto.AtDepth > 0 && backlog >= auto.AtDepth
	late := every > 0 && backlog > 0 && time.Since(state.claimed).Abs() >= every
	// Only an update can skip a gap, or clear a failure.
	stuck := len(open) > 0 && (depth.State == inspect.Failing || depth.State == inspect.Gap)
	if !deep && !late && !stuck {
		return nil
	}
	interval := every
	if auto.MaxRecords > 0 {
		interval = cmp.Or(every, time.Second)
	} else if deep || every == 0 {
		interval = depthInterval / 2
	}
	if time.Since(state.claimed).Abs() < interval {
		return nil
	}
	claimed, at, err := a.claim(ctx, t.Name, interval)
	if err != nil {
		if ctx.Err() == nil {
			a.publisher.PublishFailure(ctx, t.Name, err)
		}
		return err
	}
	if state.claimed = at; !claimed {
		return nil
	}
	options := update.Options{MaxRecords: auto.MaxRecords}
	if len(open) < len(depth.Partitions) {
		options.Partitions = open
	}
	_, err = a.updater.Update(ctx, t.Name, options)
	return err
}

// openBacklog returns the partitions that may be updated now, and their depth.
func openBacklog(t *catalog.Stream, depth *inspect.Depth) (open []int, backlog int64) {
	now := time.Now()
	for _, p := range depth.Partitions {
		if p.Paused || !t.InWindow(p.Partition, now) {
			continue
		}
		if open = append(open, p.Partition); p.Depth != nil {
			backlog += *p.Depth
		}
	}
	return open, backlog
}

func nextLook(auto *table.AutoUpdate, claimed time.Time) time.Time {
	const longest = time.Minute // Windows open by the minute.
	every := time.Duration(auto.Every)
	wait := time.Until(claimed.Add(every))
	if wait <= 0 {
		wait = cmp.Or(every, longest)
	}
	if auto.AtDepth > 0 {
		wait = min(wait, depthInterval)
	}
	return time.Now().Add(min(wait, longest))
}

// claim takes the turn to update a stream automatically, unless some server has had it within
// the interval. It returns when the turn was last taken. A wrong clock can only cost an extra update.
func (a *autoUpdates) claim(ctx context.Context, name string, interval time.Duration) (claimed bool, last time.Time, err error) {
	err = a.locker.TransactWith(ctx, name, a.publisher.NewRetry(name), func(_ context.Context, tx *database.Tx) error {
		last = tx.Checkpoint.LastClaim
		if time.Since(last).Abs() < interval {
			return checkpoint.ErrRollBack
		}
		// The first call only starts the first interval.
		claimed, last = !last.IsZero(), time.Now().UTC()
		tx.Checkpoint.LastClaim = last
		return nil
	})
	return claimed && err == nil, last, err
}
