package admin

import (
	"context"
	"errors"
	"fmt"
	"io"

	"mergeq/queue"
	"mergeq/service/checkpoint"
	"mergeq/table"
)

// checkBacklog returns an error if a change in the database has left queued writes with no
// way to be applied as they were meant, such as those that name a column that was renamed.
func (s *Service) checkBacklog(ctx context.Context, c *change) error {
	name := c.definition.Name
	entry, err := s.db.Entry(ctx, name)
	if err != nil {
		return err
	}
	log, err := checkpoint.Describe(ctx, s.queue, s.catalog.Topic(name))
	if err != nil {
		return err
	}
	cp := checkpoint.Resumed(entry.Checkpoint)
	if log.Depth(&cp) == 0 {
		return nil
	}
	if column := c.previous.NewlyRequired(c.formerShape); column != "" {
		return fmt.Errorf("new rows now need column %q", column)
	}
	remains, err := c.next.Earlier(c.previous.Definition, c.formerShape)
	if err != nil {
		return err
	}
	if err := log.Check(&cp); err != nil {
		return err
	}
	backlog := checkpoint.Backlog{Log: &log, Checkpoint: &cp, Ends: log.Ends()}
	readsAlike := remains.ReadsAlike(c.next)
	return backlog.Read(ctx, func(r queue.Record) error {
		// Such a record is always read under today's definition.
		if r.Revision == 0 && !readsAlike {
			return errors.New("some come from an earlier release or another producer, and this definition changes more than the database did")
		}
		return findLoss(c.previous, remains, r)
	})
}

// findLoss returns the fault of the first write in a record that before takes and after does not.
func findLoss(before, after *table.Table, r queue.Record) error {
	was, is := before.NewDecoder(), after.NewDecoder()
	defer was.Release()
	defer is.Release()
	was.Start(r.Value, r.Time)
	is.Start(r.Value, r.Time)
	for w := new(table.Write); ; {
		oldErr, newErr := was.Next(w, nil), is.Next(w, nil)
		fault, _ := errors.AsType[*table.WriteError](newErr)
		switch {
		case errors.Is(newErr, io.EOF), fault != nil && fault.Malformed:
			return nil
		case fault == nil, oldErr != nil:
			// The write still fits, or would have been a reject anyway.
		case after.Lookup(fault.Column) == nil:
			return fmt.Errorf("the database no longer has their column %q", fault.Column)
		default:
			return errors.New(fault.Detail())
		}
	}
}
