package table

import (
	"slices"
	"time"
)

// AutoUpdate says when a table is updated without being asked.
type AutoUpdate struct {
	// Every is the time between updates, or 0.
	Every Duration `json:"every,omitzero"`
	// AtDepth is the number of queued records that starts an update, or 0.
	AtDepth int64 `json:"at_depth,omitzero"`
	// MaxRecords caps the rate: at most so many records per Every, or per second without it.
	MaxRecords int64 `json:"max_records,omitzero"`
	// Windows, if there are any, are the only times at which their partitions are updated.
	Windows []Window `json:"windows,omitempty"`
	// TimeZone is the IANA name of the zone that the windows are in. Empty means UTC.
	TimeZone string `json:"time_zone,omitzero"`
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
	if a.Every == 0 && a.AtDepth == 0 {
		return Unfit(`auto_update needs "every" or "at_depth"`)
	}
	if _, err := loadZone(a.TimeZone); err != nil {
		return Unfit(`auto_update.time_zone must be a zone name such as "Europe/Paris", not %.80q`, a.TimeZone)
	}
	if err := checkRange("auto_update.at_depth", a.AtDepth, 0, maxCount); err != nil {
		return err
	}
	if err := checkRange("auto_update.max_records", a.MaxRecords, 0, maxCount); err != nil {
		return err
	}
	for _, w := range a.Windows {
		if err := w.check(partitions); err != nil {
			return err
		}
	}
	return nil
}

// isTimeOfDay reports whether text is an hour and a minute of two digits each, up to "24:00".
func isTimeOfDay(text string) bool {
	if text == "24:00" {
		return true
	}
	_, err := time.Parse(clockLayout, text)
	return err == nil && len(text) == len(clockLayout)
}

func (w Window) check(partitions int) error {
	for _, clock := range []string{w.From, w.To} {
		if !isTimeOfDay(clock) {
			return Unfit(`a window's times must look like "08:00", not %.80q`, clock)
		}
	}
	if w.isEmpty() {
		return Unfit(`the window from %s to %s is empty; a whole day is "00:00" to "24:00"`, w.From, w.To)
	}
	for _, p := range w.Partitions {
		if err := checkRange("a window's partition", int64(p), 0, int64(partitions-1)); err != nil {
			return err
		}
	}
	return nil
}

// isEmpty reports whether the window ends at the time when it begins. Midnight has two spellings.
func (w Window) isEmpty() bool { return w.From == w.To || (w.From == "24:00" && w.To == "00:00") }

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
	hasWindow := false
	for _, w := range a.Windows {
		if len(w.Partitions) > 0 && !slices.Contains(w.Partitions, partition) {
			continue
		}
		if w.contains(at) {
			return true
		}
		hasWindow = true
	}
	return !hasWindow
}

func (w Window) contains(at time.Time) bool {
	// Times of day with leading zeros compare correctly as text.
	clock := at.Format(clockLayout)
	crossesMidnight := w.To < w.From
	if crossesMidnight {
		return clock >= w.From || clock < w.To
	}
	return clock >= w.From && clock < w.To
}
