package pairing

import (
	"fmt"
	"time"
)

// A step is what a server does about a view.
type step int

const (
	wait     step = iota // look again
	refuse               // stop work
	keep                 // work, and beat
	pair                 // start a pairing with a new ID
	finish               // give the queue a new pairing that only the database has yet
	join                 // add this site to those of the running owner
	takeOver             // replace the sites of an owner that has gone
	catchUp              // bring the side that is behind level with the other
)

// rivalBeats is how many changes, seen while out of sync, prove that another deployment is
// running. One could be a beat that was on its way during a failover.
const rivalBeats = 2

// decide returns the step for a view that has both sides, and the reason if that is to refuse.
func decide(v *view, site Site, w *watch) (step, string) {
	switch {
	case !v.db.paired() && !v.queue.paired():
		return pair, ""
	case v.renamed():
		return refuse, fmt.Sprintf("the database is named %q, but was paired as %q, so it is a copy or has been renamed", v.name, v.db.DatabaseName)
	case v.inSync():
		return decideInSync(v, site, w), ""
	case v.queue.paired() && v.queue.ID != v.db.ID:
		return refuse, "the queue belongs with another database"
	case !v.aheadRecords(site):
		return refuse, v.lag() + ", and their owner has never run at these addresses"
	case w.changes >= rivalBeats:
		return refuse, v.lag() + ", and another deployment is running at addresses that are spelled the same"
	case w.unchangedFor() >= quietPeriod:
		return catchUp, ""
	default:
		return wait, ""
	}
}

// decideInSync is wary of a site that is not recorded, since a copy is in sync until the next beat.
func decideInSync(v *view, site Site, w *watch) step {
	switch {
	case v.confirms(site):
		return keep
	case v.db.records(site):
		return finish
	case w.bothChanged() && !v.halfDone():
		return join
	case w.unchangedFor() >= quietPeriod:
		return takeOver
	default:
		return wait
	}
}

// A watch sums up the views since the two sides last came into sync, or fell out of it.
type watch struct {
	inSync      bool
	first, last tokens
	// changes counts the views that differed from the one before.
	changes int
	// changedAt is when the sides were first seen as they are now. It is zero while one is unreachable.
	changedAt time.Time
}

type tokens struct{ db, queue string }

func (w *watch) see(v *view) {
	seen := tokens{v.db.Token, v.queue.Token}
	switch {
	case *w == watch{}, v.inSync() != w.inSync:
		*w = watch{inSync: v.inSync(), first: seen, last: seen, changedAt: time.Now()}
	case seen != w.last:
		w.changes++
		w.last = seen
		w.changedAt = time.Now()
	case w.changedAt.IsZero():
		w.changedAt = time.Now()
	}
}

// expect dates this server's own beat from now, and not from the look that will show it.
func (w *watch) expect(next state) {
	w.last = tokens{next.Token, next.Token}
	w.changedAt = time.Now()
}

// interrupt keeps an outage, in which the owner cannot beat either, from counting as quiet.
func (w *watch) interrupt() { w.changedAt = time.Time{} }

func (w *watch) unchangedFor() time.Duration { return time.Since(w.changedAt) }

// bothChanged reports whether a beat has reached both sides, which no copy would show.
func (w *watch) bothChanged() bool { return w.last.db != w.first.db && w.last.queue != w.first.queue }
