package checkpoint

// A table that joins a shared stream may be filled with records that the stream has passed. The checkpoint has
// what that needs: each table's start and fill, and the writes that no table got. This file keeps those true
// when the offset moves without applying anything, and when the log loses records.

import (
	"math"

	"mergeq/database"
	"mergeq/queue"
)

// moveTables updates the skipped ranges and the tables' starts and fills in a partition of a shared stream. It is
// called just before the partition's offset is moved.
func moveTables(at *database.PartitionCheckpoint, offset int64, marks queue.Watermarks) {
	from := at.Place()
	to := database.Place{Offset: offset}

	// Only the writes past the furthest place that the stream has ever reached are newly skipped. Those before it were
	// applied, or are listed as skipped already.
	reached := laterOf(from, database.Place{Offset: at.ReplayTo})
	if len(at.Skipped) > 0 {
		reached = laterOf(reached, at.Skipped[len(at.Skipped)-1].To)
	}
	// ReplayTo cannot point inside a record, so the rest of one that is half applied counts as skipped until a replay.
	startedTo := database.Place{Offset: database.PlaceRange{To: from}.EndOffset()}
	at.Skip(database.PlaceRange{From: reached, To: laterOf(to, startedTo)})
	// A log that was cut will give its offsets to new records.
	at.Unskip(database.PlaceRange{From: database.Place{Offset: marks.High}, To: database.Place{Offset: math.MaxInt64}})

	for name, t := range at.Tables {
		// A replay goes to every table that has begun, so a fill leaves those records to it.
		hasBegun := !from.Before(t.Start)
		startWasCut := t.Start.Offset > marks.High
		if to.Before(t.Start) && (hasBegun || startWasCut) {
			t.Start = to
		}
		t = moveFill(t, at, to)
		at.Tables[name] = t.FillFrom(t.Fill.From, t.Verdict)
	}
	ForgetBefore(at, marks.Low)
}

// moveFill returns a table's checkpoint with its fill ending where the stream is about to move to. Moving back
// leaves the rest of the fill to the replay, and moving forward again takes back what the replay will now miss.
func moveFill(t database.TableCheckpoint, at *database.PartitionCheckpoint, to database.Place) database.TableCheckpoint {
	// The replay has brought the table all that lies before the stream's place.
	left := t.LeftToReplay
	left.From = laterOf(left.From, at.Place())

	switch {
	case to.Before(t.Fill.To): // The stream moves back into the fill.
		if left.Empty() {
			left.To = t.Fill.To
		}
		left.From = laterOf(to, t.Fill.From)
		t.Fill.To = to
	case !left.Empty() && left.From.Before(to): // It moves forward over writes that were left to the replay.
		if t.Fill.Empty() {
			t.Fill.From = left.From
			t.Verdict = at.Partial.Verdict
		}
		t.Fill.To = earlierOf(to, left.To)
		left.From = t.Fill.To
	}

	t.LeftToReplay = database.PlaceRange{}
	if !left.Empty() {
		t.LeftToReplay = left
	}
	return t
}

func earlierOf(a, b database.Place) database.Place {
	if a.Before(b) {
		return a
	}
	return b
}

func laterOf(a, b database.Place) database.Place {
	if a.Before(b) {
		return b
	}
	return a
}

// ForgetBefore drops what a partition's checkpoint says of the records before the start of the log. Fills go on from there.
func ForgetBefore(at *database.PartitionCheckpoint, low int64) {
	start := database.Place{Offset: low}
	at.Unskip(database.PlaceRange{To: start})
	for name, t := range at.Tables {
		if t.Fill.From.Before(start) {
			at.Tables[name] = t.FillFrom(start, database.FirstArrival)
		}
	}
}
