package cli

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize/english"

	"mergeq/cli/terminal"
	"mergeq/client"
)

// An event is a client.Event, decoded so that "mergeq history" can put it in words. Each kind sets only some fields.
type event struct {
	Kind string `json:"kind"`
	At   string `json:"at"`

	Table      string           `json:"table"`
	Writes     int64            `json:"writes"`
	Duplicates int64            `json:"duplicates"`
	Ignored    int64            `json:"ignored"`
	Rejected   int64            `json:"rejected"`
	Rows       client.RowCounts `json:"rows"`
	DurationMS float64          `json:"duration_ms"`

	Partitions  []client.Span `json:"partitions"`
	Skipped     int64         `json:"skipped"`
	Repeated    int64         `json:"repeated"`
	CountsTwice []string      `json:"counts_twice"`
	Note        string        `json:"note"`
	Cause       string        `json:"cause"`

	// Changed is absent from a pause or resume that an earlier release stored.
	Changed   []int `json:"changed"`
	Paused    []int `json:"paused"`
	Discarded int64 `json:"discarded"`
}

// describe returns what happened as a sentence, followed by any note.
func (e *event) describe() string {
	text := e.action()
	if effects := e.effects(); len(effects) > 0 {
		text += ": " + strings.Join(effects, ", ")
	}
	text += "."
	if e.Note != "" {
		text += fmt.Sprintf(" Note: %q", e.Note)
	}
	return text
}

func (e *event) action() string {
	writes := terminal.Count(e.Writes, "write")
	switch e.Kind {
	case "update":
		return fmt.Sprintf("Processed %s in %.0f ms", writes, e.DurationMS)
	case "fill":
		return "Filled " + e.Table + " from " + writes
	case "retry":
		return "Retried " + writes
	case "discard":
		return "Discarded " + terminal.Count(e.Discarded, "reject")
	case "seek":
		return "Moved " + describeMoves(e.Partitions)
	case "gap":
		return "Passed a gap (" + e.Cause + ") by moving " + describeMoves(e.Partitions)
	case "pause":
		return e.describePause("Paused")
	case "resume":
		return e.describePause("Resumed")
	default:
		return "This release does not know the kind: see --json"
	}
}

// effects returns a phrase for each count that is not zero.
func (e *event) effects() []string {
	var effects []string
	add := func(n int64, noun, outcome string) {
		if n > 0 {
			effects = append(effects, terminal.Count(n, noun)+" "+outcome)
		}
	}
	add(e.Rows.Inserted, "row", "inserted")
	add(e.Rows.Changed, "row", "changed")
	add(e.Rows.Deleted, "row", "deleted")
	add(e.Duplicates, "duplicate", "dropped")
	add(e.Ignored, "write", "ignored")
	add(e.Rejected, "write", "rejected")
	add(e.Skipped, "record", "skipped")
	add(e.Repeated, "record", "to repeat")
	if len(e.CountsTwice) > 0 {
		effects = append(effects, "counting twice in "+english.WordSeries(e.CountsTwice, "and"))
	}
	return effects
}

func (e *event) describePause(verb string) string {
	if len(e.Changed) == 0 {
		return "Left " + listPartitions(e.Paused) + " paused"
	}
	return verb + " " + listPartitions(e.Changed)
}

func describeMoves(spans []client.Span) string {
	if len(spans) == 0 {
		return "no partition"
	}
	moves := make([]string, len(spans))
	for i, span := range spans {
		moves[i] = fmt.Sprintf("partition %d from %d to %d", span.Partition, span.From, span.To)
	}
	return english.WordSeries(moves, "and")
}

// listPartitions returns such as "partition 0" or "partitions 0, 1 and 2".
func listPartitions(partitions []int) string {
	if len(partitions) == 0 {
		return "no partition"
	}
	numbers := make([]string, len(partitions))
	for i, partition := range partitions {
		numbers[i] = strconv.Itoa(partition)
	}
	return english.PluralWord(len(numbers), "partition", "") + " " + english.WordSeries(numbers, "and")
}
