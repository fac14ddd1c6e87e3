package table

import (
	"fmt"
	"time"
)

// defaultDedupWindow is the window of a stream that sets none, unless a table's periods stay open for longer.
const defaultDedupWindow = Duration(24 * time.Hour)

// defaultWindow returns the dedup window of a stream that sets none, if this were its only table.
func (d *Definition) defaultWindow() Duration { return max(defaultDedupWindow, d.longestOpen()) }

// longestOpen returns the most time from the start of a period until it closes, or 0 if none closes.
// A stream that remembers ids for so long lets no copy count again.
func (d *Definition) longestOpen() Duration {
	var longest Duration
	for _, c := range d.Columns {
		if c.CloseAfter == nil {
			continue
		}
		if b, err := parseBucketing(c.Bucket, c.TimeZone); err == nil {
			longest = max(longest, Duration(b.longest())+*c.CloseAfter)
		}
	}
	return longest
}

// WindowWarnings has a warning if a stream with the dedup window would forget a write while its period is open.
func (d *Definition) WindowWarnings(window Duration) []string {
	needed := d.longestOpen()
	if window >= needed {
		return nil
	}
	const format = `a period stays open for up to %s, but "dedup_window" is %s, so a late copy of a write could count again: ` +
		`set the stream's "dedup_window" to at least %[1]s, or leave it out`
	return []string{fmt.Sprintf(format, time.Duration(needed), time.Duration(window))}
}

// InheritDefaultWindow lets the dedup window of a table with its own stream grow as a default does, if it only
// repeats the default that previous has. A definition that was read, edited and sent back has not chosen that window.
func (d *Definition) InheritDefaultWindow(previous *Definition) {
	if d.DedupWindow == previous.DedupWindow && previous.DedupWindow == previous.defaultWindow() {
		d.DedupWindow = max(d.DedupWindow, d.defaultWindow())
	}
}
