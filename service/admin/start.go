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

	fills := false
	forgetTable(cp, j.table.Name)
	for p, place := range starts {
		at := &cp.Partitions[p]
		if !cp.Shared {
			at.Skip(database.PlaceRange{To: at.Place()}) // Without a table the stream has applied nothing, and claimed no id.
		}
		joined := database.TableCheckpoint{Start: place, Fill: database.PlaceRange{To: at.Place()}, Joined: cp.Serial}
		if at.Offset < at.ReplayTo {
			// The other tables have had what a replay has still to bring, so this one must get it even if a seek ends the replay.
			joined.LeftToReplay = database.PlaceRange{From: place, To: database.Place{Offset: at.ReplayTo}}
		}
		joined = joined.FillFrom(place, database.FirstArrival)
		if joined == (database.TableCheckpoint{}) {
			continue
		}
		if at.Tables == nil {
			at.Tables = map[string]database.TableCheckpoint{}
		}
		at.Tables[j.table.Name] = joined
		fills = fills || !joined.Fill.Empty()
	}
	cp.Shared = true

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
	case !fills:
		return nil
	}
	// This comes first, since force overrides both checks, and counting twice is the greater harm.
	if !j.newTarget {
		if err := checkEmpty(ctx, tx, j.table); err != nil {
			return err
		}
	}
	return s.checkUncompacted(ctx, stream)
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
	all, err := checkpoint.SelectPartitions(nil, len(log.Partitions))
	if err != nil {
		return nil, err
	}
	offsets, err := log.ResolveAll(ctx, start, all, cp.Offset)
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

// ExpireSettledRejects removes what a shared stream keeps for fills of records that have left its log.
func (s *Service) ExpireSettledRejects(ctx context.Context, stream *catalog.Stream) error {
	if stream.Shared == nil {
		return nil
	}
	more, err := s.db.HasSettled(ctx, stream.Name)
	for more && err == nil {
		err = s.locker.TransactOn(ctx, stream.Name, func(ctx context.Context, tx *database.Tx, stream *catalog.Stream) error {
			log, err := checkpoint.DescribeChecked(ctx, s.queue, stream, &tx.Checkpoint)
			if err != nil {
				return err
			}
			starts := make([]int64, len(log.Partitions))
			for p, marks := range log.Partitions {
				starts[p] = marks.Low
			}
			more, err = forgetRecords(ctx, tx, starts)
			return err
		})
	}
	return err
}

// forgetRecords removes up to expiryPage settled rejects from before each partition's start, and reports whether more may be left.
func forgetRecords(ctx context.Context, tx *database.Tx, starts []int64) (more bool, err error) {
	left := int64(expiryPage)
	for p, start := range starts {
		tx.Checkpoint.Partitions[p].Unskip(database.PlaceRange{To: database.Place{Offset: start}})
		removed, err := tx.ExpireSettled(ctx, p, start, int(left))
		if err != nil {
			return false, err
		}
		left -= removed
	}
	return left == 0, nil
}
