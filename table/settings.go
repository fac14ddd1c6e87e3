package table

import (
	"fmt"
	"strings"
	"time"
)

// StreamSettings are the part of a definition that is about the table's queue, and not about its rows.
type StreamSettings struct {
	Partitions int `json:"partitions"`
	// AutoUpdate is nil if the table is updated only when asked.
	AutoUpdate *AutoUpdate `json:"auto_update,omitzero"`
	// MaxDepth is the number of unapplied records past which writes are refused.
	MaxDepth int64     `json:"max_depth"`
	OnGap    GapPolicy `json:"on_gap"`
	// KeepApplied is how long records stay in the queue once they are applied. It is a pointer because zero is a choice.
	KeepApplied *Duration `json:"keep_applied"`
	// DedupWindow is how long idempotency keys and deletes are remembered.
	DedupWindow Duration `json:"dedup_window"`
	Mode        Mode     `json:"mode"`
}

// maxCount bounds the settings that count records, and leaves room to add to them.
const maxCount = 1 << 62

// normalizeSettings fills in the defaults, and checks the settings.
func (s *StreamSettings) normalizeSettings() error {
	setDefault(&s.Partitions, 1)
	setDefault(&s.MaxDepth, 100_000_000)
	setDefault(&s.OnGap, GapFail)
	setDefault(&s.KeepApplied, new(Duration(24*time.Hour)))
	setDefault(&s.DedupWindow, Duration(24*time.Hour))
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
	if s.AutoUpdate == nil {
		return nil
	}
	return s.AutoUpdate.check(s.Partitions)
}

// A GapPolicy is what an update does when the log has lost the stored offset.
type GapPolicy string

// The gap policies.
const (
	GapFail     GapPolicy = "fail"
	GapEarliest GapPolicy = "earliest"
	GapLatest   GapPolicy = "latest"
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
