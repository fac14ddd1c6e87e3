package database

import (
	"cmp"
	"slices"
)

// A Place is where a write stands in its partition.
type Place struct {
	Offset int64 `json:"offset"`
	// Index counts the writes before it in its record.
	Index int `json:"index,omitzero"`
}

// Compare orders places as the log does.
func (p Place) Compare(other Place) int {
	return cmp.Or(cmp.Compare(p.Offset, other.Offset), cmp.Compare(p.Index, other.Index))
}

// Before reports whether p comes earlier in the log than other.
func (p Place) Before(other Place) bool { return p.Compare(other) < 0 }

// A PlaceRange is the writes in [From, To).
type PlaceRange struct {
	From Place `json:"from"`
	To   Place `json:"to"`
}

// Empty reports whether the range holds no place.
func (r PlaceRange) Empty() bool { return !r.From.Before(r.To) }

// Contains reports whether a place is in the range.
func (r PlaceRange) Contains(p Place) bool { return !p.Before(r.From) && p.Before(r.To) }

// EndOffset returns the offset after the last record that the range touches.
func (r PlaceRange) EndOffset() int64 {
	if r.To.Index > 0 {
		return r.To.Offset + 1
	}
	return r.To.Offset
}

// Records counts the records that the range touches.
func (r PlaceRange) Records() int64 {
	if r.Empty() {
		return 0
	}
	return r.EndOffset() - r.From.Offset
}

// A TableCheckpoint is where one table of a shared stream stands in one partition.
// The zero TableCheckpoint is that of a table that gets every write.
type TableCheckpoint struct {
	// Start is the first write that the table gets.
	Start Place `json:"start,omitzero"`
	// Fill is the writes that the stream had passed when the table joined, and that the table has not had yet.
	Fill PlaceRange `json:"fill,omitzero"`
	// LeftToReplay is the part of a fill that a seek back has left to the replay. A seek forward gives it back.
	LeftToReplay PlaceRange `json:"left_to_replay,omitzero"`
	// Verdict is that of the record that Fill starts inside, if it does.
	Verdict Verdict `json:"verdict,omitzero"`
	// Joined is the checkpoint's Serial when the table joined. It orders the fills of several tables,
	// and is cleared once both Fill and LeftToReplay are empty.
	Joined int64 `json:"joined,omitzero"`
}

// Takes reports whether a write that is applied now goes to the table. It does not if the table's fill
// still has that write to apply.
func (t TableCheckpoint) Takes(p Place) bool { return !p.Before(t.Start) && !t.Fill.Contains(p) }

// FillFrom returns the checkpoint with its fill moved on to a place. The verdict is that of the record there,
// and is kept only if the place is inside the record. A finished fill leaves only what a later seek needs.
func (t TableCheckpoint) FillFrom(p Place, verdict Verdict) TableCheckpoint {
	t.Fill.From = p
	if t.Fill.Empty() {
		done := TableCheckpoint{Start: t.Start}
		if !t.LeftToReplay.Empty() {
			done.LeftToReplay = t.LeftToReplay
			done.Joined = t.Joined
		}
		return done
	}
	t.Verdict = FirstArrival
	if p.Index > 0 {
		t.Verdict = verdict
	}
	return t
}

// Place returns the first write that has not been applied.
func (c *PartitionCheckpoint) Place() Place { return Place{Offset: c.Offset, Index: c.Partial.Writes} }

// Needed returns the first offset that an update or a fill has still to read.
func (c *PartitionCheckpoint) Needed() int64 {
	needed := c.Offset
	for _, t := range c.Tables {
		if !t.Fill.Empty() {
			needed = min(needed, t.Fill.From.Offset)
		}
	}
	return needed
}

// FillRecords counts the records of the partition's longest fill.
func (c *PartitionCheckpoint) FillRecords() (records int64) {
	for _, t := range c.Tables {
		records = max(records, t.Fill.Records())
	}
	return records
}

// Filling reports whether some table has still to be filled.
func (c *Checkpoint) Filling() bool {
	return slices.ContainsFunc(c.Partitions, func(at PartitionCheckpoint) bool { return at.FillRecords() > 0 })
}

// Skip adds a range to Skipped.
func (c *PartitionCheckpoint) Skip(r PlaceRange) {
	if r.Empty() {
		return
	}
	c.Unskip(r)
	ranges := append(slices.Clone(c.Skipped), r)
	slices.SortFunc(ranges, func(a, b PlaceRange) int { return a.From.Compare(b.From) })
	c.Skipped = nil
	for _, next := range ranges {
		last := len(c.Skipped) - 1
		touchesLast := last >= 0 && c.Skipped[last].To == next.From
		if touchesLast {
			c.Skipped[last].To = next.To
		} else {
			c.Skipped = append(c.Skipped, next)
		}
	}
}

// Unskip takes a range out of Skipped.
func (c *PartitionCheckpoint) Unskip(r PlaceRange) {
	if r.Empty() {
		return
	}
	var kept []PlaceRange
	for _, skipped := range c.Skipped {
		overlaps := skipped.From.Before(r.To) && r.From.Before(skipped.To)
		if !overlaps {
			kept = append(kept, skipped)
			continue
		}
		// The parts on both sides of r remain. Either may be empty.
		kept = append(kept, PlaceRange{From: skipped.From, To: r.From}, PlaceRange{From: r.To, To: skipped.To})
	}
	c.Skipped = slices.DeleteFunc(kept, PlaceRange.Empty)
}

// FirstApplied returns the first stretch of a range that has nothing Skipped in it. That is empty if there is none.
func (c *PartitionCheckpoint) FirstApplied(r PlaceRange) PlaceRange {
	for _, skipped := range c.Skipped {
		if skipped.Contains(r.From) {
			r.From = skipped.To
		} else if r.Contains(skipped.From) {
			r.To = skipped.From
		}
	}
	if r.Empty() {
		r.From = r.To
	}
	return r
}
