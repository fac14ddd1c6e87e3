package pairing

import (
	"crypto/rand"
	"errors"
	"slices"
	"time"
)

// maxSites bounds the state. A running server whose site is dropped has it recorded again.
const maxSites = 32

// A Site is where a server finds its database and its queue. The addresses hold no password,
// and one that means something else on another machine includes this machine's name.
type Site struct {
	Database string `json:"database"`
	Queue    string `json:"queue"`
}

// A state is what each side stores. A side that was never paired has the zero state.
type state struct {
	ID           string `json:"id"`
	DatabaseName string `json:"database_name"`
	// Beat counts the changes, and shows which side is ahead.
	Beat int64 `json:"beat"`
	// Token is random, and new with each change.
	Token string `json:"token"`
	// Previous is the queue's token that this state was written to replace.
	Previous string `json:"previous"`
	// Time is for people to read. It decides nothing.
	Time time.Time `json:"time"`
	// Sites are where the owner's servers are, oldest first.
	Sites []Site `json:"sites"`
}

func (s state) paired() bool { return s.ID != "" }

func (s state) hasSite(site Site) bool { return slices.Contains(s.Sites, site) }

// sitesWith returns the sites and one more, without the oldest if there are too many.
func (s state) sitesWith(site Site) []Site {
	sites := append(slices.Clone(s.Sites), site)
	return sites[max(len(sites)-maxSites, 0):]
}

// A snapshot is both sides at one moment. A side that could not be read has an error and the zero state.
type snapshot struct {
	db state
	// dbName is what the database calls itself.
	dbName string
	// dbText is db as it is stored, which a compare-and-swap needs.
	dbText string
	dbErr  error

	queue        state
	queueOffsets topicOffsets
	queueErr     error
}

func (s *snapshot) err() error { return errors.Join(s.dbErr, s.queueErr) }

// renamed reports whether the database has another name than it was paired under.
func (s *snapshot) renamed() bool { return s.db.paired() && s.db.DatabaseName != s.dbName }

// halfDone reports whether the database has a change that is still to reach the queue.
func (s *snapshot) halfDone() bool { return s.db.paired() && s.db.Previous == s.queue.Token }

// inSync reports whether the two sides have the same token, or will once a half-done change is complete.
func (s *snapshot) inSync() bool {
	sameToken := s.db.paired() && s.db.Token == s.queue.Token
	return sameToken || s.halfDone()
}

// confirms reports whether both sides agree that a server at the site owns them.
func (s *snapshot) confirms(site Site) bool {
	return s.err() == nil && !s.renamed() && s.inSync() && s.db.ID == s.queue.ID && s.db.hasSite(site)
}

// ahead returns the side with more beats, or the queue if they have as many.
func (s *snapshot) ahead() state {
	if s.db.Beat > s.queue.Beat {
		return s.db
	}
	return s.queue
}

// aheadHasSite reports whether the side that is ahead records a site. If neither is ahead, both must.
func (s *snapshot) aheadHasSite(site Site) bool {
	if s.db.Beat == s.queue.Beat {
		return s.db.hasSite(site) && s.queue.hasSite(site)
	}
	return s.ahead().hasSite(site)
}

// describeLag says how two sides are out of sync.
func (s *snapshot) describeLag() string {
	switch {
	case !s.queue.paired():
		return "the database belongs with another queue"
	case s.db.Beat > s.queue.Beat:
		return "the queue is behind the database, as a copy would be"
	default:
		return "the database is behind the queue, as a copy would be"
	}
}

// successor returns a state to replace both sides with.
func (s *snapshot) successor(id string, sites []Site) state {
	return state{
		ID:           id,
		DatabaseName: s.dbName,
		Beat:         s.ahead().Beat + 1,
		Token:        rand.Text(),
		Previous:     s.queue.Token,
		Time:         time.Now().UTC().Truncate(time.Second),
		Sites:        sites,
	}
}
