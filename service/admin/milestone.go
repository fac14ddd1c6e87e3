package admin

// Entries usually expire by the times of the records. That fails in two cases: other programs' times cannot be trusted,
// and a compacted log never loses its start. So the server dates the backlog by its own clock. It notes where the log
// ends now, which is a milestone, and waits for the checkpoint to pass it. Whatever is then still to be applied was
// appended after the milestone's time, and cannot meet an entry that is a window older than that.

import (
	"context"
	"errors"
	"time"

	"mergeq/database"
	"mergeq/queue"
	"mergeq/service/catalog"
	"mergeq/service/checkpoint"
)

// sweepInterval is the least time between two sweeps of an id, each of which reads its part of the log.
const sweepInterval = time.Hour

// ExpireByMilestone expires what the stream's milestone allows, once the checkpoint has passed it, and sets the next.
func (s *Service) ExpireByMilestone(ctx context.Context, stream *catalog.Stream) error {
	entry, err := s.db.Entry(ctx, stream.Name)
	if err != nil {
		return err
	}
	cp := &entry.Checkpoint
	if !cp.Untimed && !stream.Foreign() {
		return nil
	}
	now := time.Now().UTC() // This comes first, so that whatever follows the ends was appended after it.
	log, err := checkpoint.Describe(ctx, s.queue, stream.Topic)
	if err != nil {
		return err
	}

	if !isInLog(cp.Milestone, &log) {
		return s.setMilestone(ctx, stream, &log, now)
	}
	if !hasPassed(cp, cp.Milestone) {
		return nil
	}

	e := expiry{Service: s, stream: stream, milestone: cp.Milestone, before: expiresBefore(stream, milestoneTime(cp))}
	err = e.run(ctx, &log)
	if errors.Is(err, errNeededAgain) {
		err = nil
	}
	// The milestone moves on even after a failure, or a sweep that meets an unreadable batch would keep all later deletes.
	return errors.Join(err, s.setMilestone(ctx, stream, &log, now))
}

// setMilestone notes the ends of a log that was described just after now.
func (s *Service) setMilestone(ctx context.Context, stream *catalog.Stream, log *checkpoint.Log, now time.Time) error {
	next := database.Milestone{LogID: log.ID, At: now, Ends: highWatermarks(log)}
	// This may replace another server's milestone, which is harmless since both are true.
	return s.locker.TransactOn(ctx, stream.Name, func(_ context.Context, tx *database.Tx, _ *catalog.Stream) error {
		tx.Checkpoint.Milestone = next
		return nil
	})
}

// isInLog is false if there is no milestone yet, or if the log has been cut or replaced since.
func isInLog(milestone database.Milestone, log *checkpoint.Log) bool {
	return milestone.LogID == log.ID && !milestone.At.IsZero() && reachesEnds(log, milestone.Ends)
}

// highWatermarks returns where each of a log's partitions ends.
func highWatermarks(log *checkpoint.Log) []int64 {
	var ends []int64
	for _, marks := range log.Partitions {
		ends = append(ends, marks.High)
	}
	return ends
}

// reachesEnds reports whether each of a log's partitions is still as long as highWatermarks once found it.
func reachesEnds(log *checkpoint.Log, ends []int64) bool {
	for p, end := range ends {
		if p >= len(log.Partitions) || log.Partitions[p].High < end {
			return false
		}
	}
	return true
}

// hasPassed reports whether all the records before a milestone have been applied, and no fill needs any.
func hasPassed(cp *database.Checkpoint, milestone database.Milestone) bool {
	for p, end := range milestone.Ends {
		if end > 0 && (p >= len(cp.Partitions) || cp.Partitions[p].Needed() < end) {
			return false
		}
	}
	return cp.LogID == milestone.LogID
}

// milestoneTime returns a time that no record after the checkpoint's milestone is older than.
func milestoneTime(cp *database.Checkpoint) time.Time {
	if !cp.Untimed && cp.Newest.Before(cp.Milestone.At) {
		return cp.Newest // The entries have the broker's times, and its clock may be behind the server's.
	}
	return cp.Milestone.At
}

// An expiry removes what a stream no longer needs, now that it has passed a milestone.
type expiry struct {
	*Service
	stream    *catalog.Stream
	milestone database.Milestone
	// before is the time before which entries have expired.
	before time.Time
}

func (e expiry) run(ctx context.Context, log *checkpoint.Log) error {
	if err := e.expireDeletes(ctx); err != nil {
		return err
	}
	return e.sweepIDs(ctx, log)
}

// transact runs fn under the stream's lock, unless the reasons for the expiry no longer hold.
func (e expiry) transact(ctx context.Context, fn expiryStep) error {
	return e.transactExpiry(ctx, e.stream, func(ctx context.Context, tx *database.Tx) error {
		if !hasPassed(&tx.Checkpoint, e.milestone) {
			return errNeededAgain
		}
		return fn(ctx, tx)
	})
}

func (e expiry) expireDeletes(ctx context.Context) error {
	for {
		due, err := e.db.HasDedupEntries(ctx, e.stream.Name, e.before)
		if err != nil || !due {
			return err
		}
		err = e.transact(ctx, func(ctx context.Context, tx *database.Tx) error {
			_, err := tx.ExpireDedupEntries(ctx, e.before, expiryPage)
			return err
		})
		if err != nil {
			return err
		}
	}
}

// sweepIDs removes the old ids whose records have been compacted away. In any other log, ids expire with its start.
func (e expiry) sweepIDs(ctx context.Context, log *checkpoint.Log) error {
	if !e.stream.Foreign() {
		return nil
	}
	compacts, err := e.queue.Compacts(ctx, log.Topic)
	if err != nil || !compacts {
		return err
	}
	sealer := e.newSealer(e.stream, e.transact)
	sealer.Horizon = time.Now().Add(-sweepInterval)
	if e.before.Before(sealer.Horizon) {
		sealer.Horizon = e.before
	}
	return sealer.Sweep(ctx, func(ctx context.Context, spans []queue.Span, visit func(queue.Record) error) error {
		return e.queue.Read(ctx, log.Topic, withinLog(spans, log), visit)
	})
}

// withinLog cuts spans to what a log holds.
func withinLog(spans []queue.Span, log *checkpoint.Log) []queue.Span {
	var within []queue.Span
	for _, span := range spans {
		if span.Partition >= len(log.Partitions) {
			continue
		}
		if held := log.Clamp(span); held.From < held.To {
			within = append(within, held)
		}
	}
	return within
}
