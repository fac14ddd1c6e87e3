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
	db      *database.DB
	today   *Stream
	cp      *database.Checkpoint
	earlier map[uint64]*table.Table
}

// Revisions returns the Revisions for the records that follow a checkpoint.
func (c *Catalog) Revisions(today *Stream, cp *database.Checkpoint) *Revisions {
	return &Revisions{db: c.db, today: today, cp: cp}
}

// TableFor returns the definition that accepted a record. Today's stands in for it if the
// record names none, is being replayed, or was in the backlog of a forced change.
func (r *Revisions) TableFor(ctx context.Context, record *queue.Record) (*table.Table, error) {
	if record.Revision == r.today.Revision || record.Revision == 0 {
		return r.today.Table, nil
	}
	replayed := record.Offset < r.cp.Partitions[record.Partition].ReplayTo
	if replayed || !record.Time.After(r.cp.Forced) {
		return r.today.Table, nil
	}
	if t := r.earlier[record.Revision]; t != nil {
		return t, nil
	}

	t, err := r.bind(ctx, record.Revision)
	if errors.Is(err, database.ErrNoRevision) || errors.Is(err, table.ErrSchemaChanged) {
		return nil, fault.New(fault.SchemaChanged, "%w", &Unreadable{record.Partition, record.Offset, err})
	}
	if err != nil {
		return nil, err
	}
	if r.earlier == nil {
		r.earlier = map[uint64]*table.Table{}
	}
	r.earlier[record.Revision] = t
	return t, nil
}

func (r *Revisions) bind(ctx context.Context, revision uint64) (*table.Table, error) {
	old, err := r.db.Revision(ctx, r.today.Name, revision)
	if err != nil {
		return nil, err
	}
	shape := r.today.Table.Shape
	if old.Shape.QuotedName != shape.QuotedName {
		// A target that is gone has most likely been renamed to today's.
		former, err := r.db.Describe(ctx, old.Shape.QuotedName)
		if err == nil {
			former.KeepSpellings(old.Shape)
			shape = former
		} else if !database.IsGone(err) {
			return nil, err
		}
	}
	t, err := r.today.Table.Earlier(old.Definition, shape)
	if err == nil && t.ReadsAlike(r.today.Table) {
		return r.today.Table, nil // Its writes can then be merged with today's.
	}
	return t, err
}
