package admin

// A table's start is resolved once, in the transaction that joins it to its stream, and kept in each partition's
// checkpoint. Package update fills the table from there.

import (
	"cmp"
	"context"
	"slices"
	"time"

	"mergeq/database"
	"mergeq/service/catalog"
	"mergeq/service/checkpoint"
	"mergeq/service/fault"
	"mergeq/table"
)

// A joiner is a table that is joining a shared stream.
type joiner struct {
	table *table.Table
	// newTarget is set if this transaction creates the table's target.
	newTarget bool
	force     bool
}

// startTable notes in the stream's locked checkpoint where a table starts, and what it must be filled with.
func (s *Service) startTable(ctx context.Context, tx *database.Tx, stream *catalog.Stream, j joiner) error {
	cp := &tx.Checkpoint
	start, err := checkpoint.ParsePosition(cmp.Or(string(j.table.Start), "stored"), time.Now())
	if err != nil {
		return badStart("%v", err)
	}
	starts, err := s.resolveStart(ctx, cp, stream, start)
	if err != nil {
		return err
	}

	needsFill := setStarts(cp, j.table.Name, starts)

	switch {
	case j.force:
		return nil
	case missesDirectWrites(cp, start):
		return fault.New(fault.NeedsForce,
			`the stream has applied direct writes, the last at %s, which are not in its log: choose a later "start", `+
				"or fill the table without them with force=true", cp.LastDirect.Format(time.RFC3339Nano))
	case fillsUnderAnotherID(cp, stream, j.table.Name):
		return fault.New(fault.NeedsForce,
			`the stream's "id" has changed since it applied some of those writes, so a fill would not find the duplicates that `+
				`the other tables did: choose a "start" after that change, or fill the table anyway with force=true`)
	case !needsFill:
		return nil
	}
	// One force=true overrides both of these checks, so the refusal shows the greater harm first: counting twice.
	if !j.newTarget {
		if err := checkEmpty(ctx, tx, j.table); err != nil {
			return err
		}
	}
	return s.checkUncompacted(ctx, stream)
}

// setStarts gives a joining table its start in each partition, and reports whether any is behind the stream.
func setStarts(cp *database.Checkpoint, name string, starts []database.Place) (needsFill bool) {
	forgetTable(cp, name)
	for p, place := range starts {
		at := &cp.Partitions[p]
		if !cp.Shared {
			at.Skip(database.PlaceRange{To: at.Place()}) // Without a table the stream has applied nothing, and claimed no id.
		}
		joined := database.TableCheckpoint{Start: place, Fill: database.PlaceRange{To: at.Place()}, Joined: cp.Serial}
		if at.Offset < at.ReplayTo {
			// The stream is in the middle of a replay. The other tables have already had the records that are still to
			// be replayed, so this table must get them even if a seek ends the replay early.
			joined.LeftToReplay = database.PlaceRange{From: place, To: database.Place{Offset: at.ReplayTo}}
		}
		joined = joined.FillFrom(place, database.FirstArrival)
		if joined == (database.TableCheckpoint{}) {
			continue // The table gets the whole partition, and so needs no entry.
		}
		if at.Tables == nil {
			at.Tables = map[string]database.TableCheckpoint{}
		}
		at.Tables[name] = joined
		if !joined.Fill.Empty() {
			needsFill = true
		}
	}
	cp.Shared = true
	return needsFill
}

// checkUncompacted refuses to fill from a topic that may have lost some of the records that the other tables got.
func (s *Service) checkUncompacted(ctx context.Context, stream *catalog.Stream) error {
	if !stream.Foreign() {
		return nil // mergeq keeps compaction off on its own topics.
	}
	compacts, err := s.queue.Compacts(ctx, stream.Topic)
	if err != nil || !compacts {
		return err
	}
	return fault.New(fault.NeedsForce,
		`the topic %s is compacted, so a fill may get fewer writes than the other tables did: leave out "start", `+
			"or fill the table with the records that are left with force=true", stream.Topic)
}

// resolveStart returns the place of a start in each partition.
func (s *Service) resolveStart(
	ctx context.Context, cp *database.Checkpoint, stream *catalog.Stream, start checkpoint.Position,
) ([]database.Place, error) {
	var places []database.Place
	if start == checkpoint.Stored { // This needs no queue, and may be inside a record.
		for p := range cp.Partitions {
			places = append(places, cp.Partitions[p].Place())
		}
		return places, nil
	}
	if at, isTime := start.Time(); isTime && at.After(time.Now()) {
		return nil, badStart(`that time has not come yet: use "latest" to begin with the next write`)
	}

	log, err := s.verifyAll(ctx, stream, cp)
	if err != nil {
		return nil, err
	}
	offsets, err := log.ResolveAll(ctx, start, log.AllPartitions(), cp.Offset)
	if err != nil {
		return nil, err
	}
	for p, offset := range offsets {
		if err := log.CheckHeld(ctx, start, p, offset, func() (*database.Checkpoint, error) { return cp, nil }); err != nil {
			conflict := fault.New(fault.Gap, "start: %s", err.Error())
			conflict.Facts = fault.Of(err).Facts
			return nil, conflict
		}
		if end := log.Partitions[p].Stable; offset > end {
			return nil, badStart(`partition %d ends at offset %d: use "latest" to begin there`, p, end)
		}
		places = append(places, database.Place{Offset: offset})
	}
	return places, nil
}

func badStart(format string, args ...any) error {
	return fault.New(fault.InvalidDefinition, "start: "+format, args...)
}

// missesDirectWrites reports whether a start may lie before a write that bypassed the log.
// Such a write has no offset, so only a time can be known to follow it.
func missesDirectWrites(cp *database.Checkpoint, start checkpoint.Position) bool {
	if cp.LastDirect.IsZero() || start == checkpoint.Stored || start == checkpoint.Latest {
		return false
	}
	at, isTime := start.Time()
	return !isTime || !at.After(cp.LastDirect)
}

// fillsUnderAnotherID reports whether a table's fill may read a record under another id than it was applied under.
// It would then find no dedup entry. The records at risk are those that Revisions.RouterFor reads under today's definition.
func fillsUnderAnotherID(cp *database.Checkpoint, stream *catalog.Stream, name string) bool {
	return slices.ContainsFunc(cp.Partitions, func(at database.PartitionCheckpoint) bool {
		fill := at.Tables[name].Fill
		if fill.Empty() || fill.From.Offset >= at.IDSince {
			return false
		}
		return stream.Foreign() || !cp.Forced.IsZero() || fill.From.Offset < at.ReplayTo
	})
}

// checkEmpty refuses to fill a target that has rows, since those may hold the same writes already.
func checkEmpty(ctx context.Context, tx *database.Tx, t *table.Table) error {
	hasRows, err := tx.HasRows(ctx, t)
	if err != nil || !hasRows {
		return err
	}
	return fault.New(fault.NeedsForce,
		`%s has rows, which may count the same writes already: empty it, leave out "start", or fill it anyway with force=true`,
		t.Shape.QuotedName)
}

// forgetTable drops the start and the fill of a table that leaves its stream.
func forgetTable(cp *database.Checkpoint, name string) {
	for _, at := range cp.Partitions {
		delete(at.Tables, name)
	}
}
