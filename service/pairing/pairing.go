// Package pairing makes sure that a server's queue and database belong together.
//
// Both hold the same state: an ID, the database's name, and the sites from which servers
// reach the two. A copy of either holds all that too, so the owner keeps changing a token in
// both, which is called a beat. A copy falls out of sync at the next one.
//
// The invariants:
//
//   - Every change goes to the database first and the queue second, each by compare-and-swap.
//     The state keeps the token that it replaced, so a half-done beat still counts as in sync.
//   - Only a server at a recorded site beats. To have its site recorded, a server must see
//     another's beat reach both its queue and its database, or see none for quietPeriod.
//   - Two sides that are out of sync are joined again only from a site that the side ahead
//     records, and only once both are quiet. That is a failover or a restore in place.
//   - Clocks are never compared. A server only times what it sees itself.
//
// A Keeper looks at both sides every second and holds the verdict, which its wrappers of the
// back ends enforce. Adopt overrides all of this.
package pairing

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"mergeq/queue"
)

const (
	lookInterval = time.Second
	beatInterval = 2 * time.Second
	// quietPeriod is how long without a beat shows that no other server owns the pair.
	quietPeriod = 3 * beatInterval
	// startInterval is the lookInterval of a server that waits for its first verdict.
	startInterval = 250 * time.Millisecond
	// startTimeout is when such a server starts without one.
	startTimeout = 30 * time.Second
	// stopTimeout bounds the last beat, which a shutdown waits for.
	stopTimeout = time.Second
	// callTimeout bounds each read and write of a side.
	callTimeout = 10 * time.Second
)

// ErrRefused marks the errors of a server whose queue and database do not belong together.
var ErrRefused = errors.New("this queue and this database do not belong together")

var errUndecided = errors.New("it is not yet known whether this queue and this database belong together")

// A Database stores its side of the pairing as text, which is empty at first.
type Database interface {
	// Pairing returns the database's own name, and the text.
	Pairing(ctx context.Context) (name, text string, err error)
	// SwapPairing replaces the text if it is still old, and reports whether it was.
	// It returns database.ErrLocked after a short wait for another program's lock.
	SwapPairing(ctx context.Context, old, text string) (bool, error)
}

// Config names a queue and a database.
type Config struct {
	Namespace string
	Site      Site
	Queue     queue.Queue
	DB        Database
	Log       *slog.Logger
}

// A Keeper keeps one server's verdict current. Call Start, Run and Stop in turn, once each.
// Its other methods are safe for concurrent use.
type Keeper struct {
	sides
	log     *slog.Logger
	verdict atomic.Pointer[verdict]
	// confirmedAt is the start of the last look, if that found both sides in sync. It is nil otherwise.
	confirmedAt atomic.Pointer[time.Time]

	// The rest belongs to Start, Run and Stop.
	watch watch
	// ownedID is the ID of the pairing that this server last owned.
	ownedID string
	// beatNow asks for a beat without waiting for beatInterval.
	beatNow bool
}

// A verdict says what a server may do.
type verdict struct {
	// err is why it may not use the queue or write to the offset store. It is nil for an owner.
	err error
	// mayApply allows transactions in the database.
	mayApply bool
}

// New returns a Keeper that allows nothing yet.
func New(config Config) *Keeper {
	k := &Keeper{sides: newSides(config), log: config.Log, beatNow: true}
	k.verdict.Store(&verdict{err: errUndecided})
	return k
}

// Start reaches the first verdict, and returns it if it is ErrRefused. While a side is
// unreachable there may be none: Start then returns nil, and leaves the matter to Run.
func (k *Keeper) Start(ctx context.Context) error {
	deadline := time.Now().Add(startTimeout)
	explain := sync.OnceFunc(func() {
		k.log.Info("the addresses are new or one side is behind; watching for another owner of the queue and the database", "for", quietPeriod)
	})
	for time.Now().Before(deadline) {
		step, err := k.round(ctx)
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case k.refused():
			return k.verdict.Load().err
		case err != nil:
			k.log.Warn("cannot renew the pairing of the queue and the database; it will be tried again", "error", err)
			return nil
		case step == keep:
			return nil
		case step == wait:
			explain()
			sleep(ctx, startInterval)
		}
	}
	return nil
}

// Run looks and beats until ctx ends. It logs changes, and not every round.
func (k *Keeper) Run(ctx context.Context) {
	failing := false
	for sleep(ctx, lookInterval) {
		wasRefused := k.refused()
		_, err := k.round(ctx)
		if ctx.Err() != nil {
			return
		}
		if err != nil && !failing {
			k.log.Warn("cannot renew the pairing of the queue and the database; it will be tried again", "error", err)
		}
		failing = err != nil
		switch {
		case k.refused() && !wasRefused:
			k.log.Error("this server has stopped taking and applying writes", "error", k.verdict.Load().err)
		case !k.refused() && wasRefused:
			k.log.Info("the queue and the database belong together again")
		}
	}
}

// Stop beats once more, after the server's last transaction. Otherwise a copy that
// was taken since the last beat would stay in sync, although it lacks some updates.
func (k *Keeper) Stop(ctx context.Context) {
	if k.confirmedAt.Load() == nil {
		return // There is no point in waiting for a side that is down.
	}
	ctx, cancel := context.WithTimeout(ctx, stopTimeout)
	defer cancel()
	v := k.look(ctx)
	if !v.confirms(k.site) {
		return
	}
	k.beatNow = true
	if err := k.beatIfDue(ctx, v); err != nil {
		k.log.Warn("cannot renew the pairing of the queue and the database before stopping", "error", err)
	}
}

// round looks at both sides, updates the verdict, and takes the step that is due.
func (k *Keeper) round(ctx context.Context) (step, error) {
	v := k.lookAndConfirm(ctx)
	if v.err() != nil {
		k.watch.interrupt()
		k.judgeOneSide(v)
		return wait, v.err()
	}
	k.watch.see(v)
	step, reason := decide(v, k.site, &k.watch)
	switch step {
	case keep:
		k.own(v.db.ID)
		return keep, k.beatIfDue(ctx, v)
	case refuse:
		k.refuse(v, reason)
		return refuse, nil
	case wait:
		k.withhold(errUndecided, false)
		return wait, nil
	default:
		k.withhold(errUndecided, false)
		k.beatNow = true // A second beat leaves no trace of the state that this step replaces.
		return step, k.take(ctx, step, v)
	}
}

// lookAndConfirm looks at both sides, and notes whether that allows removing records.
func (k *Keeper) lookAndConfirm(ctx context.Context) *view {
	started := time.Now()
	v := k.look(ctx)
	if v.confirms(k.site) {
		k.confirmedAt.Store(&started)
	} else {
		k.confirmedAt.Store(nil)
	}
	return v
}

// judgeOneSide does what it can with a view that lacks a side.
func (k *Keeper) judgeOneSide(v *view) {
	replaced := func(s state) bool { return k.ownedID != "" && s.paired() && s.ID != k.ownedID }
	switch {
	case replaced(v.queue), replaced(v.db):
		k.refuse(v, "one of them has been given another partner")
	case k.decided():
		// The last verdict stands.
	case v.queueErr != nil:
		// Tables in direct mode do not need the queue.
		k.withhold(fmt.Errorf("%w: %w", errUndecided, v.queueErr), true)
	case v.queue.records(k.site):
		k.own(v.queue.ID)
	default:
		k.withhold(fmt.Errorf("%w: %w", errUndecided, v.dbErr), false)
	}
}

func (k *Keeper) beatIfDue(ctx context.Context, v *view) error {
	if v.halfDone() {
		return k.publish(ctx, v, v.db)
	}
	if !k.beatNow && k.watch.unchangedFor() < beatInterval {
		return nil
	}
	next := v.successor(v.db.ID, v.db.Sites)
	k.watch.expect(next)
	err := k.tryWrite(ctx, v, next)
	k.beatNow = err != nil
	return err
}

func (k *Keeper) own(id string) {
	k.ownedID = id
	k.verdict.Store(&verdict{mayApply: true})
}

func (k *Keeper) refuse(v *view, reason string) {
	k.verdict.Store(&verdict{err: fmt.Errorf("%w: %s. %s. "+
		"To keep this deployment apart, give it another --namespace. "+
		"To make these two the pair, and stop their former owner, run `mergeq adopt` with the same back-end flags",
		ErrRefused, reason, k.describe(v))})
}

// withhold says why there is no verdict yet. It leaves an earlier verdict standing.
func (k *Keeper) withhold(why error, mayApply bool) {
	if !k.decided() {
		k.verdict.Store(&verdict{err: why, mayApply: mayApply})
	}
}

func (k *Keeper) decided() bool { return !errors.Is(k.verdict.Load().err, errUndecided) }
func (k *Keeper) refused() bool { return errors.Is(k.verdict.Load().err, ErrRefused) }

// sleep reports whether ctx outlasted the wait.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
