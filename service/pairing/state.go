package pairing

import (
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

func (s state) records(site Site) bool { return slices.Contains(s.Sites, site) }

// sitesWith returns the sites and one more, without the oldest if there are too many.
func (s state) sitesWith(site Site) []Site {
	sites := append(slices.Clone(s.Sites), site)
	return sites[max(len(sites)-maxSites, 0):]
}
