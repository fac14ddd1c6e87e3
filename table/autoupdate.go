package table

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
)

// AutoUpdate says when a table is updated without being asked.
type AutoUpdate struct {
	Every   Duration `json:"every,omitzero"`
	AtDepth int64    `json:"at_depth,omitzero"`
	// MaxRecords caps the rate: at most so many records per Every, or per second without it.
	MaxRecords int64    `json:"max_records,omitzero"`
	Windows    []Window `json:"windows,omitempty"`
	TimeZone   string   `json:"time_zone,omitzero"`
}

// A Window is a time of day [From, To) on the zone's wall clock. It may cross midnight.
type Window struct {
	From string `json:"from"`
	To   string `json:"to"`
	// Partitions is empty for all.
	Partitions []int `json:"partitions,omitempty"`
}

const clockLayout = "15:04"

func (a *AutoUpdate) check(partitions int) error {
	if a == nil {
		return nil
	}
	if a.Every == 0 && a.AtDepth == 0 {
		return Unfit(`auto_update needs "every" or "at_depth"`)
	}
	if _, err := time.LoadLocation(a.TimeZone); err != nil || a.TimeZone == "Local" {
		return Unfit(`auto_update.time_zone must be a zone name such as "Europe/Paris", not %.80q`, a.TimeZone)
	}
	errs := []error{checkRange("auto_update.at_depth", a.AtDepth, 0, 1<<62), checkRange("auto_update.max_records", a.MaxRecords, 0, 1<<62)}
	for _, w := range a.Windows {
		errs = append(errs, w.check(partitions))
	}
	return cmp.Or(errs...)
}

func (w Window) check(partitions int) error {
	for _, clock := range []string{w.From, w.To} {
		if _, err := time.Parse(clockLayout, clock); (err != nil || len(clock) != len(clockLayout)) && clock != "24:00" {
			return Unfit(`a window's times must look like "08:00", not %.80q`, clock)
		}
	}
	if w.From == w.To {
		return Unfit(`the window from %s to %s is empty; a whole day is "00:00" to "24:00"`, w.From, w.To)
	}
	for _, p := range w.Partitions {
		if err := checkRange("a window's partition", int64(p), 0, int64(partitions-1)); err != nil {
			return err
		}
	}
	return nil
}

// Zone returns the time zone of the windows. It is UTC for a nil AutoUpdate.
func (a *AutoUpdate) Zone() (*time.Location, error) {
	if a == nil {
		return time.UTC, nil
	}
	return time.LoadLocation(a.TimeZone)
}

// InWindow reports whether a partition may be updated automatically at a time, which
// must be in the Zone. A partition that no window names always may.
func (a *AutoUpdate) InWindow(partition int, at time.Time) bool {
	if a == nil {
		return true
	}
	named := false
	for _, w := range a.Windows {
		if len(w.Partitions) > 0 && !slices.Contains(w.Partitions, partition) {
			continue
		}
		if w.contains(at) {
			return true
		}
		named = true
	}
	return !named
}

func (w Window) contains(at time.Time) bool {
	// Times of day with leading zeros compare correctly as text.
	clock := at.Format(clockLayout)
	if crossesMidnight := w.To < w.From; crossesMidnight {
		return clock >= w.From || clock < w.To
	}
	return clock >= w.From && clock < w.To
}

// A Duration is a length of time that JSON spells like "90s" or "24h".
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
