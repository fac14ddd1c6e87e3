package update

// A table that joins a shared stream may start before the checkpoint. An update then fills it before it applies
// anything new to that partition, so the table gets its writes in the log's order. Each batch of a fill takes one
// table through one stretch of one partition, and commits the rows with the fill's place in the checkpoint.

import (
	"context"
	"slices"
	"time"

	"mergeq/database"
	"mergeq/queue"
	"mergeq/service/apply"
	"mergeq/service/catalog"
	"mergeq/service/checkpoint"
)

// A dueFill is as much of one table's fill in one partition as a run is to do.
type dueFill struct {
	table     string
	partition int
	writes    database.PlaceRange
}

// A fillEvent is a batch of a fill as the history keeps it.
type fillEvent struct {
	batchEvent
	Table string `json:"table"`
	// Skipped counts the records that were left out because no other table got them.
	Skipped int64 `json:"skipped,omitzero"`
}

// nextFill returns the fill to go on with, or nil. Tables are filled in the order
// that they joined, which puts a parent before the children whose foreign keys need it.
func (r *run) nextFill(stream *catalog.Stream, cp *database.Checkpoint) *dueFill {
	var next *dueFill
	var joined int64
	for p, end := range r.plan.ends {
		if stop, ok := r.stops[p]; ok {
			end = min(end, stop)
		}
		if len(cp.Partitions[p].Tables) == 0 || cp.Partitions[p].Paused {
			continue
		}
		for _, t := range stream.Router.Tables {
			at := cp.Partitions[p].Tables[t.Name]
			if end < at.Fill.EndOffset() {
				at.Fill.To = database.Place{Offset: end}
			}
			if !at.Fill.Empty() && (next == nil || at.Joined < joined) {
				next = &dueFill{table: t.Name, partition: p, writes: at.Fill}
				joined = at.Joined
			}
		}
	}
	return next
}

// fillBatch applies and commits one batch of a fill. It takes the place of steps 4 to 6 of applyBatch.
func (r *run) fillBatch(ctx context.Context, tx *checkpoint.Tx, stream *catalog.Stream, due *dueFill) (batch, error) {
	started := time.Now()
	cp := &tx.Checkpoint
	at := &cp.Partitions[due.partition]

	// Pass over what no table got, and look up what became of the rejects in the stretch that follows.
	outcomes, stretch, err := tx.Outcomes(ctx, due.table, due.partition, at.FirstApplied(due.writes))
	if err != nil {
		return batch{}, err
	}
	fill := &apply.Fill{Table: due.table, Writes: stretch, Outcomes: outcomes}
	result, err := apply.RunFill(ctx, apply.InTx(tx.Tx), r.fillJob(stream, cp, due, stretch), fill)
	if err != nil {
		r.sizer.failed(err, result.Attempted)
		return batch{}, err
	}
	r.memory.Release()

	reached, verdict := fillReached(due.partition, stretch, &result)
	at.Tables[due.table] = at.Tables[due.table].FillFrom(reached, verdict)
	cp.LastSuccess = checkpoint.Now()
	cp.Failure = database.Failure{}
	b := batch{counts: result.Counts, isFill: true, spans: standingSpans(cp), checkpoint: cp, busy: result.Busy}
	if r.options.DryRun {
		return b, nil
	}

	event := fillEvent{Table: due.table, Skipped: stretch.From.Offset - due.writes.From.Offset, batchEvent: batchEvent{
		Event: checkpoint.NewEvent("fill"), Counts: b.counts, DurationMS: millisecondsSince(started),
		Partitions: []queue.Span{{Partition: due.partition, From: due.writes.From.Offset, To: reached.Offset}},
	}}
	if err := tx.AddEvent(event); err != nil {
		return batch{}, err
	}
	if err := tx.Commit(ctx); err != nil {
		return batch{}, err
	}
	return b, nil
}

// fillJob returns the job that reads a stretch of a fill.
func (r *run) fillJob(stream *catalog.Stream, cp *database.Checkpoint, due *dueFill, stretch database.PlaceRange) apply.Job {
	p := due.partition
	// backlogFrom returns a backlog of just this partition. A backlog skips paused partitions, so the others are marked as such.
	backlogFrom := func(at database.PartitionCheckpoint) checkpoint.Backlog {
		partitions := slices.Repeat([]database.PartitionCheckpoint{{Paused: true}}, len(cp.Partitions))
		partitions[p] = at
		return checkpoint.Backlog{Log: &r.plan.log, Checkpoint: &database.Checkpoint{Partitions: partitions}}
	}
	lastApplied := backlogFrom(cp.Partitions[p])
	partial := database.Partial{Writes: stretch.From.Index, Verdict: cp.Partitions[p].Tables[due.table].Verdict}
	if stretch.From != due.writes.From {
		partial.Verdict = database.FirstArrival // The stored verdict is on a record that the stretch has passed over.
	}
	backlog := backlogFrom(database.PartitionCheckpoint{Offset: stretch.From.Offset, Partial: partial})
	backlog.Ends = make([]int64, p+1)
	backlog.Ends[p] = stretch.From.Offset + stretch.Records()

	job := r.job(stream, cp, nil)
	job.From = backlog.Checkpoint.Partitions
	job.Source = func(ctx context.Context, visit func(queue.Record) error) error {
		// Only the last record applied can show that the log still holds what the other tables got.
		if err := lastApplied.Read(ctx, nil); err != nil {
			return err
		}
		return backlog.Read(ctx, visit)
	}
	return job
}

// fillReached returns the first write of a stretch that a job left, and the verdict on its record.
// A stretch that is cut inside a record is cut at a reject, so that record is no duplicate.
func fillReached(partition int, stretch database.PlaceRange, result *apply.Result) (database.Place, database.Verdict) {
	if result.Finished {
		return stretch.To, database.FirstArrival
	}
	last := result.Last[partition]
	var at database.PartitionCheckpoint
	advancePartition(&at, &last)
	if stretch.To.Before(at.Place()) {
		return stretch.To, database.FirstArrival
	}
	return at.Place(), at.Partial.Verdict
}

// standingSpans returns an empty span at each partition's offset, for a batch that moved none.
func standingSpans(cp *database.Checkpoint) []queue.Span {
	spans := make([]queue.Span, len(cp.Partitions))
	for p, at := range cp.Partitions {
		spans[p] = queue.Span{Partition: p, From: at.Offset, To: at.Offset}
	}
	return spans
}

// noteApplied updates a partition's Skipped ranges after a batch has moved it on from a place. What the batch applied
// is not skipped any more, except for the records that the queue stored twice.
func noteApplied(at *database.PartitionCheckpoint, from database.Place, storedTwice []int64) {
	at.Unskip(database.PlaceRange{From: from, To: at.Place()})
	for _, offset := range storedTwice {
		at.Skip(database.PlaceRange{From: database.Place{Offset: offset}, To: database.Place{Offset: offset + 1}})
	}
}
