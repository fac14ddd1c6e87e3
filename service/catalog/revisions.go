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

// An Unreadable is a record whose revision the database does not know, or can no longer hold writes of.
type Unreadable struct {
	Partition int
	Offset    int64
	reason    error
}

func (u *Unreadable) Error() string {
	return fmt.Sprintf("the record at offset %d of partition %d was accepted under another definition, and %v: "+
		"declare that definition again, or declare with force=true to read the backlog under the new one", u.Offset, u.Partition, u.reason)
}

// Revisions picks the definition that each record of one batch is read under. It belongs to one goroutine at a time.
type Revisions struct {
	db         *database.DB
	today      *Stream
	checkpoint *database.Checkpoint
	earlier    map[uint64]*table.Table
}

// Revisions returns the Revisions for the records that follow a checkpoint.
func (c *Catalog) Revisions(today *Stream, cp *database.Checkpoint) *Revisions {
	return &Revisions{db: c.db, today: today, checkpoint: cp, earlier: map[uint64]*table.Table{}}
}

// RouterFor returns the router of the definition that TableFor picks.
func (r *Revisions) RouterFor(ctx context.Context, record *queue.Record) (*table.Router, error) {
	t, err := r.TableFor(ctx, record)
	if err != nil {
		return nil, err
	}
	return t.Router(), nil
}

// TableFor returns the definition that accepted a record. Today's stands in for it if the
// record names none, is being replayed, or was in the backlog of a forced change.
func (r *Revisions) TableFor(ctx context.Context, record *queue.Record) (*table.Table, error) {
	if record.Revision == r.today.Revision || record.Revision == 0 {
		return r.today.Table, nil
	}
	replayed := record.Offset < r.checkpoint.Partitions[record.Partition].ReplayTo
	if replayed || !record.Time.After(r.checkpoint.Forced) {
		return r.today.Table, nil
	}
	if t := r.earlier[record.Revision]; t != nil {
		return t, nil
	}

	t, err := r.bind(ctx, record.Revision)
	if errors.Is(err, database.ErrNoRevision) || errors.Is(err, table.ErrSchemaChanged) {
		return nil, fault.New(fault.SchemaChanged, "%w", &Unreadable{Partition: record.Partition, Offset: record.Offset, reason: err})
	}
	if err != nil {
		return nil, err
	}
	r.earlier[record.Revision] = t
	return t, nil
}

// bind returns the table that reads writes as an earlier revision did.
func (r *Revisions) bind(ctx context.Context, revision uint64) (*table.Table, error) {
	old, err := r.db.Revision(ctx, r.today.Name, revision)
	if err != nil {
		return nil, err
	}
	shape, err := r.currentShape(ctx, old.Shape)
	if err != nil {
		return nil, err
	}
	earlier, err := r.today.Table.Earlier(old.Definition, shape)
	if err != nil {
		return nil, err
	}
	if earlier.ReadsAlike(r.today.Table) {
		return r.today.Table, nil // Its writes can then be merged with today's.
	}
	return earlier, nil
}

// currentShape returns an earlier definition's target as it is now.
func (r *Revisions) currentShape(ctx context.Context, old *table.Shape) (*table.Shape, error) {
	todays := r.today.Table.Shape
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
