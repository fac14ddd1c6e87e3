// Package pairing makes sure that a server's queue and database belong together.
//
// The queue and the database are the two sides of a pairing, and the servers that may use them are
// its owner. Both sides store the same state: an ID, the database's name, and the sites, which are
// the addresses at which the owner reaches the two. A copy of either side holds all that too. So
// the owner keeps replacing a random token in both, which is a heartbeat, or beat for short. A copy
// falls out of sync at the next beat.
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
// Each server runs a [Monitor]. Once a second, Monitor.poll reads a snapshot of both sides (store.go,
// and topic.go for the queue's), picks an action (decide.go), and sets the server's permission.
// The services reach the back ends through wrappers that enforce that permission (guard.go).
// state.go has what is stored and how two states compare. [Adopt] overrides all of this.
//
// The package holds no mutex: the permission is an atomic value, so checking it costs a write nothing.
package pairing

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"mergeq/internal/ctxtime"
	"mergeq/queue"
)

const (
	pollInterval = time.Second
	beatInterval = 2 * time.Second
	// quietPeriod is how long without a beat shows that no other server owns the pair.
	quietPeriod = 3 * beatInterval
	// noticePeriod is how long a running server takes to see a change.
	noticePeriod = 2 * pollInterval
	// startInterval is the pollInterval of a server that is starting, and does not know yet whether it is an owner.
	startInterval = 250 * time.Millisecond
	// startTimeout is when such a server starts without knowing.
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

// A Monitor keeps track of whether this server owns its queue and database, and beats while it does.
// Call Start, Run and Stop in turn, once each. Its other methods are safe for concurrent use.
type Monitor struct {
	store      store
	log        *slog.Logger
	permission atomic.Pointer[permission]
	// confirmedAt is when the last read of both sides began, if that confirmed this server as an owner. Otherwise it is nil.
	confirmedAt atomic.Pointer[time.Time]

	// The rest belongs to Start, Run and Stop.
	activity activity
	// ownedID is the ID of the pairing that this server last owned.
	ownedID string
	// beatNow asks for a beat without waiting for beatInterval.
	beatNow bool
}

// A permission says what a server may do. A server starts undecided, becomes an owner or is
// refused, and can then change between those two. It never becomes undecided again.
type permission struct {
	// err is why it may not use the queue or write to the offset store.
	// It is nil for an owner, and otherwise wraps ErrRefused or errUndecided.
	err error
	// mayTransact allows transactions in the database, even if err is set.
	mayTransact bool
}

// New returns a Monitor that allows nothing yet.
func New(config Config) *Monitor {
	m := &Monitor{store: newStore(config), log: config.Log, beatNow: true}
	m.permission.Store(&permission{err: errUndecided})
	return m
}

// Start polls until the server is an owner or is refused, and in that case returns ErrRefused.
// While a side is unreachable it may be neither: Start then returns nil, and leaves the matter to Run.
func (m *Monitor) Start(ctx context.Context) error {
	deadline := time.Now().Add(startTimeout)
	explainWait := sync.OnceFunc(func() {
		m.log.Info("the addresses are new or one side is behind; watching for another owner of the queue and the database",
			"for", quietPeriod)
	})
	for time.Now().Before(deadline) {
		action, err := m.poll(ctx)
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case m.refused():
			return m.checkOwner()
		case err != nil:
			m.logFailure(err)
			return nil
		case action == keep:
			return nil
		case action == wait:
			explainWait()
			if err := ctxtime.Sleep(ctx, startInterval); err != nil {
				return err
			}
		}
	}
	return nil
}

// Run polls until ctx ends. It logs changes, and not every poll.
func (m *Monitor) Run(ctx context.Context) {
	wasFailing := false
	for ctxtime.Sleep(ctx, pollInterval) == nil {
		wasRefused := m.refused()
		_, err := m.poll(ctx)
		if ctx.Err() != nil {
			return
		}
		if err != nil && !wasFailing {
			m.logFailure(err)
		}
		wasFailing = err != nil
		switch {
		case m.refused() && !wasRefused:
			m.log.Error("this server has stopped taking and applying writes", "error", m.checkOwner())
		case !m.refused() && wasRefused:
			m.log.Info("the queue and the database belong together again")
		}
	}
}

func (m *Monitor) logFailure(err error) {
	m.log.Warn("cannot renew the pairing of the queue and the database; it will be tried again", "error", err)
}

// Stop beats once more, after the server's last transaction. Otherwise a copy that
// was taken since the last beat would stay in sync, although it lacks some updates.
func (m *Monitor) Stop(ctx context.Context) {
	if m.confirmedAt.Load() == nil {
		return // There is no point in waiting for a side that is down.
	}
	ctx, cancel := context.WithTimeout(ctx, stopTimeout)
	defer cancel()
	seen := m.store.read(ctx)
	if !seen.confirms(m.store.site) {
		return
	}
	m.beatNow = true
	if err := m.beatIfDue(ctx, seen); err != nil {
		m.log.Warn("cannot renew the pairing of the queue and the database before stopping", "error", err)
	}
}

// poll reads both sides, picks an action, sets the permission, and carries the action out.
func (m *Monitor) poll(ctx context.Context) (action, error) {
	seen := m.readAndConfirm(ctx)
	if err := seen.err(); err != nil {
		m.activity.noteOutage()
		m.permitDuringOutage(seen)
		return wait, err
	}

	m.activity.note(seen)
	action, reason := decide(seen, m.store.site, &m.activity)
	switch action {
	case keep:
		m.setOwner(seen.db.ID)
		return keep, m.beatIfDue(ctx, seen)
	case refuse:
		m.setRefused(seen, reason)
		return refuse, nil
	case wait:
		m.setUndecided(permission{err: errUndecided})
		return wait, nil
	default:
		// The server becomes an owner only when the next poll shows that this change won.
		m.setUndecided(permission{err: errUndecided})
		m.beatNow = true // Until the next beat, a copy of the queue as it was would look like a half-done change.
		return action, m.store.change(ctx, action, seen)
	}
}

// readAndConfirm reads both sides, and notes whether they confirm this server as an owner.
func (m *Monitor) readAndConfirm(ctx context.Context) *snapshot {
	started := time.Now()
	seen := m.store.read(ctx)
	if seen.confirms(m.store.site) {
		m.confirmedAt.Store(&started)
	} else {
		m.confirmedAt.Store(nil)
	}
	return seen
}

// permitDuringOutage sets the permission as far as a snapshot that lacks a side allows.
func (m *Monitor) permitDuringOutage(seen *snapshot) {
	switch {
	case m.hasOtherPartner(seen.queue), m.hasOtherPartner(seen.db):
		m.setRefused(seen, "one of them has been given another partner")
	case m.decided():
		// The last permission stands.
	case seen.queueErr != nil:
		// Streams in direct mode do not need the queue.
		m.setUndecided(permission{err: fmt.Errorf("%w: %w", errUndecided, seen.queueErr), mayTransact: true})
	case seen.queue.hasSite(m.store.site):
		m.setOwner(seen.queue.ID)
	default:
		m.setUndecided(permission{err: fmt.Errorf("%w: %w", errUndecided, seen.dbErr)})
	}
}

// hasOtherPartner reports whether a side has left the pairing that this server owned.
func (m *Monitor) hasOtherPartner(side state) bool {
	return m.ownedID != "" && side.paired() && side.ID != m.ownedID
}

// beatIfDue completes a half-done beat, or makes a new one if no server has for beatInterval.
func (m *Monitor) beatIfDue(ctx context.Context, seen *snapshot) error {
	if seen.halfDone() {
		return m.store.writeQueue(ctx, seen, seen.db)
	}
	if !m.beatNow && m.activity.quietFor() < beatInterval {
		return nil
	}
	next := seen.successor(seen.db.ID, seen.db.Sites)
	m.activity.noteOwnBeat(next)
	err := m.store.tryWrite(ctx, seen, next)
	m.beatNow = err != nil
	return err
}

func (m *Monitor) setOwner(id string) {
	m.ownedID = id
	m.permission.Store(&permission{mayTransact: true})
}

func (m *Monitor) setRefused(seen *snapshot, reason string) {
	const cures = "To keep this deployment apart, give it another --namespace. " +
		"To make these two the pair, and stop their former owner, run `mergeq adopt` with the same back-end flags"
	err := fmt.Errorf("%w: %s. %s. %s", ErrRefused, reason, m.store.describe(seen), cures)
	m.permission.Store(&permission{err: err})
}

// setUndecided sets the permission of a server that is still undecided. It leaves an owner or a refused server as it is.
func (m *Monitor) setUndecided(p permission) {
	if !m.decided() {
		m.permission.Store(&p)
	}
}

func (m *Monitor) decided() bool { return !errors.Is(m.checkOwner(), errUndecided) }
func (m *Monitor) refused() bool { return errors.Is(m.checkOwner(), ErrRefused) }
