package update

import (
	"context"
	"errors"
	"slices"
	"time"

	"mergeq/database"
	"mergeq/queue"
	"mergeq/service/apply"
	"mergeq/service/catalog"
	"mergeq/service/checkpoint"
	"mergeq/service/dedup"
	"mergeq/service/mempool"
)

// maxGroupKeys bounds the idempotency keys that a group's batch keeps for dedup.Group.Recheck, to about 3 MiB.
const maxGroupKeys = 32 << 10

// applyBatch is run.applyBatch for one group. After an error it holds nothing, and has changed
// nothing unless the error is database.ErrCommitUnknown.
func (h *headStart) applyBatch(ctx context.Context, g *group, memory *mempool.Reservation) (batch, error) {
	r := h.run

	// 1. Lock the group's partitions. Until the commit, only the batches of other partitions can run.
	ctx, tx, err := r.u.locker.BeginGroup(ctx, r.name, g.partitions)
	if err != nil {
		return batch{}, err
	}
	defer tx.Release()
	started := time.Now()

	// 2. Read the definition and the schemas as they are now, and make sure that they still allow groups.
	stream, err := r.u.catalog.Current(ctx, tx.Tx)
	if err != nil {
		return batch{}, err
	}
	if err := r.requireIndependence(ctx, tx, stream); err != nil {
		return batch{}, err
	}

	// 3. Find what is left to apply.
	cp := g.view(tx.Checkpoint)
	spans := r.plan.remaining(cp, nil)
	job := r.job(stream, cp, spans)
	job.Budget = h.budget
	job.Budget.Writes = g.sizer.limit()
	job.Memory = memory
	source := groupSource{read: job.Source, revision: stream.Revision}
	job.Source = source.Read

	// 4. Read those records, merge their writes and store the rows.
	db := apply.InTx(tx.Tx)
	db.Dedup.Group = new(dedup.Group)
	result, err := apply.Run(ctx, db, job)
	if err != nil {
		g.sizer.failed(err, result.Attempted)
		return batch{}, err
	}
	result.Finished = result.Finished && !source.cut

	// 5. Wait for the turn to commit, and learn what other groups have committed meanwhile.
	if err := tx.LockEntry(ctx); err != nil {
		return batch{}, err
	}
	if err := db.Dedup.Group.Recheck(ctx, tx.Ledger, r.u.dedupCache, r.name); err != nil {
		return batch{}, err
	}
	memory.Release()
	return r.commitBatch(ctx, tx, g.only(spans), &result, started)
}

// requireIndependence returns errSerial if the order of writes in different partitions could matter.
func (r *run) requireIndependence(ctx context.Context, tx *checkpoint.Tx, stream *catalog.Stream) error {
	// Someone else may have added partitions to the topic.
	if !partitionsAreDisjoint(stream) || stream.Partitions != len(r.plan.ends) || !r.plan.suitsGroups(&tx.Checkpoint) {
		return errSerial
	}
	for _, t := range stream.Router.Tables {
		independent, err := tx.RowsAreIndependent(ctx, t)
		if err != nil {
			return err
		}
		if !independent {
			return errSerial
		}
	}
	return nil
}

// suitsGroups reports whether a checkpoint has only moved forward since the plan was made, and has no table to fill.
func (p *plan) suitsGroups(cp *database.Checkpoint) bool {
	return cp.Seeks == p.seeks && cp.LogID == p.log.ID && len(cp.Partitions) == len(p.ends) && !cp.Filling()
}

// view returns a copy of a checkpoint in which other groups' partitions are paused, so that they are not read.
func (g *group) view(cp database.Checkpoint) *database.Checkpoint {
	cp.Partitions = slices.Clone(cp.Partitions)
	for p := range cp.Partitions {
		if !slices.Contains(g.partitions, p) {
			cp.Partitions[p].Paused = true
		}
	}
	return &cp
}

// only returns the group's spans, given one for each partition.
func (g *group) only(spans []queue.Span) []queue.Span {
	own := make([]queue.Span, len(g.partitions))
	for i, p := range g.partitions {
		own[i] = spans[p]
	}
	return own
}

// A groupSource passes on the records that a group may apply.
type groupSource struct {
	read apply.Source
	// revision is the stream's. Only in its records are the writes known to be in the partitions of their keys.
	revision uint64
	// cut is set if the last Read stopped at maxGroupKeys.
	cut bool
}

var errEnoughKeys = errors.New("the batch has all the idempotency keys that it can keep")

// Read is an apply.Source. It fails with errSerial at a record of another producer, or of another definition.
func (s *groupSource) Read(ctx context.Context, visit func(queue.Record) error) error {
	keys := 0
	err := s.read(ctx, func(record queue.Record) error {
		if record.Revision != s.revision {
			return errSerial
		}
		if record.IdempotencyKey != "" {
			keys++
		}
		if keys > maxGroupKeys {
			return errEnoughKeys
		}
		return visit(record)
	})
	s.cut = errors.Is(err, errEnoughKeys)
	if s.cut {
		return nil
	}
	return err
}
