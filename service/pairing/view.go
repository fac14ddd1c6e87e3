package pairing

import (
	"crypto/rand"
	"errors"
	"time"
)

// A view is both sides at one moment. A side that could not be read has an error and the zero state.
type view struct {
	db state
	// name is what the database calls itself, and text is db as it is stored.
	name, text string
	dbErr      error

	queue    state
	topic    extent
	queueErr error
}

func (v *view) err() error { return errors.Join(v.dbErr, v.queueErr) }

// renamed reports whether the database has another name than it was paired under.
func (v *view) renamed() bool { return v.db.paired() && v.db.DatabaseName != v.name }

// halfDone reports whether the database has a change that is still to reach the queue.
func (v *view) halfDone() bool { return v.db.paired() && v.db.Previous == v.queue.Token }

func (v *view) inSync() bool { return v.halfDone() || v.db.paired() && v.db.Token == v.queue.Token }

// confirms reports whether both sides agree that a server at the site owns them.
func (v *view) confirms(site Site) bool {
	return v.err() == nil && !v.renamed() && v.inSync() && v.db.ID == v.queue.ID && v.db.records(site)
}

// ahead returns the side with more beats, or the queue if they have as many.
func (v *view) ahead() state {
	if v.db.Beat > v.queue.Beat {
		return v.db
	}
	return v.queue
}

// aheadRecords reports whether the side that is ahead records a site. If neither is ahead, both must.
func (v *view) aheadRecords(site Site) bool {
	if v.db.Beat == v.queue.Beat {
		return v.db.records(site) && v.queue.records(site)
	}
	return v.ahead().records(site)
}

// lag says how two sides are out of sync.
func (v *view) lag() string {
	switch {
	case !v.queue.paired():
		return "the database belongs with another queue"
	case v.db.Beat > v.queue.Beat:
		return "the queue is behind the database, as a copy would be"
	default:
		return "the database is behind the queue, as a copy would be"
	}
}

// successor returns a state to replace both sides with.
func (v *view) successor(id string, sites []Site) state {
	return state{
		ID:           id,
		DatabaseName: v.name,
		Beat:         v.ahead().Beat + 1,
		Token:        rand.Text(),
		Previous:     v.queue.Token,
		Time:         time.Now().UTC().Truncate(time.Second),
		Sites:        sites,
	}
}
