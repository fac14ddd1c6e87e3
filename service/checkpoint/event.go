package checkpoint

import "time"

// An Event is the start of each entry in a stream's history. Each kind of entry embeds it.
type Event struct {
	Kind string    `json:"kind"`
	At   time.Time `json:"at"`
}

// NewEvent returns an event that happens now.
func NewEvent(kind string) Event { return Event{Kind: kind, At: Now()} }

// EventKind implements database.Event.
func (e Event) EventKind() string { return e.Kind }

// Now returns the time as checkpoints and events keep it: in UTC, to the millisecond.
func Now() time.Time { return time.Now().UTC().Truncate(time.Millisecond) }
