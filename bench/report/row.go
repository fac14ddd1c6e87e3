// Package report keeps measured results, and shows them as tables and a chart.
package report

import (
	"fmt"
	"slices"
)

// A Series is one contender's values of one metric, a value a run.
type Series struct {
	Name   string
	Unit   Unit
	Values []float64
}

// A Row is a figure of mergeq's, alone or against another from the same runs.
type Row struct {
	Path   string
	Ours   Series
	Theirs Series `json:",omitzero"`
	// Target bounds the ratio of Ours to Theirs, or Ours itself if it is alone.
	Target Target `json:",omitzero"`
	// Headline puts the row in the chart.
	Headline bool `json:",omitzero"`
}

// A Target is a bound on a median.
type Target struct {
	Relation string
	Bound    float64
}

// AtLeast returns the row with a target that the bound or more meets.
func (r Row) AtLeast(bound float64) Row { return r.withTarget("≥", bound) }

// AtMost returns the row with a target that the bound or less meets.
func (r Row) AtMost(bound float64) Row { return r.withTarget("≤", bound) }

// Below returns the row with a target that less than the bound meets.
func (r Row) Below(bound float64) Row { return r.withTarget("<", bound) }

func (r Row) withTarget(relation string, bound float64) Row {
	r.Target = Target{relation, bound}
	return r
}

// Charted returns the row as a headline.
func (r Row) Charted() Row {
	r.Headline = true
	return r
}

func (t Target) metBy(value float64) bool {
	switch t.Relation {
	case "≥":
		return value >= t.Bound
	case "≤":
		return value <= t.Bound
	default:
		return value < t.Bound
	}
}

// compared returns what the target applies to. Ratios are taken run by run, as
// neighbouring runs share whatever else the machine was doing.
func (r Row) compared() Series {
	if len(r.Theirs.Values) == 0 {
		return r.Ours
	}
	ratios := Series{Unit: times}
	for run, theirs := range r.Theirs.Values {
		ratios.Values = append(ratios.Values, r.Ours.Values[run]/theirs)
	}
	return ratios
}

// Median returns the middle value, or the mean of the middle two.
func Median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

func (s Series) median() string { return s.Unit.Format(Median(s.Values)) }

func (s Series) spread() string {
	if len(s.Values) == 1 {
		return "one run"
	}
	return fmt.Sprintf("%s to %s", s.Unit.Format(slices.Min(s.Values)), s.Unit.Format(slices.Max(s.Values)))
}
