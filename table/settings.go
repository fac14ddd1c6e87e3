package table

import (
	"fmt"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
)

// StreamSettings are the part of a definition that is about the table's queue, and not about its rows.
type StreamSettings struct {
	Partitions int `json:"partitions,omitzero"`
	// AutoUpdate is nil if the table is updated only when asked.
	AutoUpdate *AutoUpdate `json:"auto_update,omitzero"`
	// MaxDepth is the number of unapplied records past which writes are refused.
	MaxDepth int64     `json:"max_depth,omitzero"`
	OnGap    GapPolicy `json:"on_gap,omitzero"`
	// KeepApplied is how long records stay in the queue once they are applied. It is a pointer because zero is a choice.
	KeepApplied *Duration `json:"keep_applied,omitzero"`
	// DedupWindow is how long idempotency keys and deletes are remembered.
	DedupWindow Duration `json:"dedup_window,omitzero"`
	Mode        Mode     `json:"mode,omitzero"`

	// ID holds the paths whose values together identify a write. It is empty if writes have no ids.
	ID Paths `json:"id,omitempty"`
	// OnInvalid is what becomes of a request with an invalid write: Refuse or Reject. Empty means Refuse.
	OnInvalid Policy `json:"on_invalid,omitzero"`
	// Envelope is a path. Where a body's object has an array there, its items are the writes.
	Envelope string `json:"envelope,omitzero"`
}

// givenSettings returns the JSON names of the settings that are not zero.
func (s *StreamSettings) givenSettings() []string {
	text, _ := json.Marshal(s) // Text and numbers always marshal.
	var names []string
	for name := range Members(string(text)) {
		names = append(names, name)
	}
	return names
}

// maxCount bounds the settings that count records, and leaves room to add to them.
const maxCount = 1 << 62

// normalizeSettings fills in the defaults, except that of DedupWindow, which depends on the tables. It then checks the settings.
func (s *StreamSettings) normalizeSettings() error {
	setDefault(&s.Partitions, 1)
	setDefault(&s.MaxDepth, 100_000_000)
	setDefault(&s.OnGap, GapFail)
	setDefault(&s.KeepApplied, new(Duration(24*time.Hour)))
	setDefault(&s.Mode, Queued)

	if err := checkRange("partitions", int64(s.Partitions), 1, MaxPartitions); err != nil {
		return err
	}
	if err := checkRange("max_depth", s.MaxDepth, 1, maxCount); err != nil {
		return err
	}
	if err := checkOneOf("on_gap", s.OnGap, GapFail, GapEarliest, GapLatest); err != nil {
		return err
	}
	if err := checkOneOf("mode", s.Mode, Queued, Direct); err != nil {
		return err
	}
	if s.OnInvalid != "" {
		if err := checkOneOf("on_invalid", s.OnInvalid, Refuse, Reject); err != nil {
			return err
		}
	}
	if _, _, err := s.parsePaths(); err != nil {
		return err
	}
	if s.AutoUpdate == nil {
		return nil
	}
	return s.AutoUpdate.check(s.Partitions)
}

// maxIDPaths is the most paths that make up an id.
const maxIDPaths = 16

// parsePaths returns the paths of ID, and that of Envelope or nil. Its error is a DefinitionError.
func (s *StreamSettings) parsePaths() (id []path, envelope path, err error) {
	if s.ID != nil && (len(s.ID) == 0 || len(s.ID) > maxIDPaths) {
		return nil, nil, Unfit(`"id" is a path, or a list of 1 to %d paths: leave it out if writes have no ids`, maxIDPaths)
	}
	for _, text := range s.ID {
		steps, err := checkPath(`"id"`, text)
		if err != nil {
			return nil, nil, err
		}
		id = append(id, steps)
	}
	if s.Envelope != "" {
		envelope, err = checkPath(`"envelope"`, s.Envelope)
	}
	return id, envelope, err
}

// A GapPolicy is what an update does when the log has lost the stored offset.
type GapPolicy string

// The gap policies.
const (
	GapFail     GapPolicy = "fail"
	GapEarliest GapPolicy = "earliest"
	GapLatest   GapPolicy = "latest"
)

// A Policy is what becomes of input that a definition does not allow.
type Policy string

// The policies of "on_invalid" and "unknown_fields".
const (
	Refuse Policy = "refuse"
	Reject Policy = "reject"
	Ignore Policy = "ignore"
)

// A Mode is the way that writes take to the database.
type Mode string

// The modes.
const (
	Queued Mode = "queue"
	Direct Mode = "direct"
)

// A Duration is a length of time that is written in JSON as a string, such as "90s" or "24h".
type Duration time.Duration

// MarshalText leaves out zero minutes and seconds.
func (d Duration) MarshalText() ([]byte, error) {
	text := strings.Replace(time.Duration(d).String(), "m0s", "m", 1)
	return []byte(strings.Replace(text, "h0m", "h", 1)), nil
}

// UnmarshalText refuses negative durations.
func (d *Duration) UnmarshalText(text []byte) error {
	parsed, err := time.ParseDuration(string(text))
	if err != nil || parsed < 0 {
		return fmt.Errorf(`%.80q is not a duration such as "500ms", "90s" or "168h"`, text)
	}
	*d = Duration(parsed)
	return nil
}
