package catalog

import (
	"context"
	"errors"
	"fmt"

	"mergeq/database"
	"mergeq/queue"
	"mergeq/service/fault"
	"mergeq/table"
)

// An Unreadable is the error for a record that cannot be read under the definition that accepted it. Either the
// database does not know that revision, or its schema no longer fits that definition.
type Unreadable struct {
	Partition int
	Offset    int64
	reason    error
}

func (u *Unreadable) Error() string {
	return fmt.Sprintf("the record at offset %d of partition %d was accepted under another definition, and %v: "+
		"declare that definition again, or declare with force=true to read the backlog under the new one", u.Offset, u.Partition, u.reason)
}

// Revisions picks the definitions that each record of one batch is read under. It belongs to one goroutine at a time.
type Revisions struct {
	db         *database.DB
	today      *Stream
	checkpoint *database.Checkpoint
	earlier    map[uint64]*table.Router
}

// Revisions returns the Revisions for the records that follow a checkpoint.
func (c *Catalog) Revisions(today *Stream, cp *database.Checkpoint) *Revisions {
	return &Revisions{db: c.db, today: today, checkpoint: cp, earlier: map[uint64]*table.Router{}}
}

// RouterFor returns the router that a record is read under. It has today's tables in today's order, each as
// the revision that accepted the record defines it. A table that the revision lacks has its first definition.
// Today's router stands in if the record names no revision, is being replayed, or was in the backlog of a forced change.
func (r *Revisions) RouterFor(ctx context.Context, record *queue.Record) (*table.Router, error) {
	if record.Revision == r.today.Revision || record.Revision == 0 {
		return r.today.Router, nil
	}
	replayed := record.Offset < r.checkpoint.Partitions[record.Partition].ReplayTo
	if replayed || !record.Time.After(r.checkpoint.Forced) {
		return r.today.Router, nil
	}
	if router := r.earlier[record.Revision]; router != nil {
		return router, nil
	}

	router, err := r.bind(ctx, record.Revision)
	if errors.Is(err, database.ErrNoRevision) || errors.Is(err, table.ErrSchemaChanged) {
		return nil, fault.New(fault.SchemaChanged, "%w", &Unreadable{Partition: record.Partition, Offset: record.Offset, reason: err})
	}
	if err != nil {
		return nil, err
	}
	r.earlier[record.Revision] = router
	return router, nil
}

// bind returns the router that reads writes as an earlier revision did.
func (r *Revisions) bind(ctx context.Context, revision uint64) (*table.Router, error) {
	old, err := r.db.Revision(ctx, r.today.Name, revision)
	if err != nil {
		return nil, err
	}
	tables := make([]*table.Table, len(r.today.Tables))
	for i, today := range r.today.Router.Tables {
		tables[i], err = r.bindTable(ctx, today, r.today.tableIn(&old, i))
		if err != nil {
			return nil, err
		}
	}
	var shared *table.StreamDefinition
	if r.today.Shared != nil {
		// Of a stream's own fields, only the id says how a queued write is read.
		shared = new(*r.today.Shared)
		shared.ID = old.Settings().ID
	}
	earlier, err := routerOf(shared, tables)
	if err != nil {
		return nil, err
	}
	if earlier.ReadsAlike(r.today.Router) {
		return r.today.Router, nil // Its writes can then be merged with today's.
	}
	return earlier, nil
}

// tableIn returns the definition under which the stream's table i reads the records of an earlier declaration.
func (s *Stream) tableIn(old *database.Declaration, i int) database.ResolvedTable {
	if s.Shared == nil {
		return database.ResolvedTable{Definition: old.Definition, Shape: old.Shape}
	}
	today := s.fed[i]
	if then := old.Table(today.Definition.Name); then != nil && then.Joined == today.Joined {
		return then.ResolvedTable
	}
	if today.First != nil {
		return *today.First
	}
	return today.ResolvedTable
}

// bindTable returns the table that reads writes as an earlier definition of it did. That is today's if the two read alike.
func (r *Revisions) bindTable(ctx context.Context, today *table.Table, old database.ResolvedTable) (*table.Table, error) {
	shape, err := r.currentShape(ctx, today.Shape, old.Shape)
	if err != nil {
		return nil, err
	}
	earlier, err := today.Earlier(old.Definition, shape)
	if err != nil {
		return nil, err
	}
	if earlier.ReadsAlike(today) {
		return today, nil
	}
	return earlier, nil
}

// currentShape returns an earlier definition's target as it is now.
func (r *Revisions) currentShape(ctx context.Context, todays, old *table.Shape) (*table.Shape, error) {
	if old.QuotedName == todays.QuotedName {
		return todays, nil
	}
	shape, err := r.db.Describe(ctx, old.QuotedName)
	if database.IsGone(err) {
		return todays, nil // It has most likely been renamed to today's.
	}
	if err != nil {
		return nil, err
	}
	shape.KeepSpellings(old)
	return shape, nil
}
