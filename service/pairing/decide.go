package pairing

import (
	"fmt"
	"time"
)

// An action is what a server does about a snapshot.
type action int

const (
	// wait reads both sides again later.
	wait action = iota
	// refuse stops the server's work.
	refuse
	// keep lets the server work, and beats.
	keep

	// The rest change the pairing, through store.change.

	// pair starts a pairing with a new ID.
	pair
	// finishPairing gives the queue a new pairing that only the database has yet.
	finishPairing
	// join adds this site to those of the running owner.
	join
	// takeOver replaces the sites of an owner that has gone.
	takeOver
	// catchUp brings the side that is behind level with the other.
	catchUp
)

// rivalBeats is how many changes, seen while out of sync, prove that another deployment is
// running. One could be a beat that was on its way during a failover.
const rivalBeats = 2

// decide returns the action for a snapshot that has both sides, and the reason if that is to refuse.
func decide(seen *snapshot, site Site, recent *activity) (action, string) {
	switch {
	case !seen.db.paired() && !seen.queue.paired():
		return pair, ""
	case seen.renamed():
		return refuse, fmt.Sprintf("the database is named %q, but was paired as %q, so it is a copy or has been renamed",
			seen.dbName, seen.db.DatabaseName)
	case seen.inSync():
		return decideInSync(seen, site, recent), ""
	default:
		return decideOutOfSync(seen, site, recent)
	}
}

// decideInSync does not trust a site that is not recorded, since a copy is in sync until the next beat.
func decideInSync(seen *snapshot, site Site, recent *activity) action {
	switch {
	case seen.confirms(site):
		return keep
	case seen.db.hasSite(site):
		return finishPairing
	case recent.bothChanged() && !seen.halfDone():
		return join
	case recent.quietFor() >= quietPeriod:
		return takeOver
	default:
		return wait
	}
}

// decideOutOfSync tells a failover or a restore in place, which may catch up, from a copy or a stranger.
func decideOutOfSync(seen *snapshot, site Site, recent *activity) (action, string) {
	switch {
	case seen.queue.paired() && seen.queue.ID != seen.db.ID:
		return refuse, "the queue belongs with another database"
	case !seen.aheadHasSite(site):
		return refuse, seen.describeLag() + ", and their owner has never run at these addresses"
	case recent.changes >= rivalBeats:
		return refuse, seen.describeLag() + ", and another deployment is running at addresses that are spelled the same"
	case recent.quietFor() >= quietPeriod:
		return catchUp, ""
	default:
		return wait, ""
	}
}

// An activity is how the tokens have changed since the two sides last came into sync, or fell out of it.
// It shows whether another server is beating. The zero activity has seen nothing.
type activity struct {
	inSync      bool
	first, last tokens
	// changes counts the snapshots that differed from the one before.
	changes int
	// changedAt is when the sides were first seen as they are now. It is zero while one is unreachable.
	changedAt time.Time
}

// tokens holds the token of each side.
type tokens struct{ db, queue string }

// note adds a snapshot that has both sides.
func (a *activity) note(seen *snapshot) {
	current := tokens{db: seen.db.Token, queue: seen.queue.Token}
	isFirst := *a == activity{}
	switch {
	case isFirst || seen.inSync() != a.inSync:
		*a = activity{inSync: seen.inSync(), first: current, last: current, changedAt: time.Now()}
	case current != a.last:
		a.changes++
		a.last = current
		a.changedAt = time.Now()
	case a.changedAt.IsZero():
		a.changedAt = time.Now()
	}
}

// noteOwnBeat dates this server's own beat from now, and not from the poll that will show it.
func (a *activity) noteOwnBeat(next state) {
	a.last = tokens{db: next.Token, queue: next.Token}
	a.changedAt = time.Now()
}

// noteOutage keeps an outage, in which the owner cannot beat either, from counting as quiet.
func (a *activity) noteOutage() { a.changedAt = time.Time{} }

// quietFor returns how long neither side has changed.
func (a *activity) quietFor() time.Duration { return time.Since(a.changedAt) }

// bothChanged reports whether a beat has reached both sides, which no copy would show.
func (a *activity) bothChanged() bool {
	return a.last.db != a.first.db && a.last.queue != a.first.queue
}
