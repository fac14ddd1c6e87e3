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

// allowRepair decides on a change to a table that the database's schema has stopped. No update
// can go on before such a change, so it is allowed if the queued writes survive it.
func (s *Service) allowRepair(ctx context.Context, c *change) error {
	err := s.checkBacklogFits(ctx, c)
	if err == nil {
		return nil
	}
	if c.options.Routine {
		// A server that fails to start cannot be asked to force the change, so this is reported as the schema's error.
		return fmt.Errorf("%w, and the new definition does not fit the queued writes: %s", c.schemaErr(), err.Error())
	}
	return needsForce(c, err)
}

// checkBacklogFits returns an error if a change in the database has left queued writes with no
// way to be applied as they were meant, such as those that name a column that was renamed.
func (s *Service) checkBacklogFits(ctx context.Context, c *change) error {
	entry, err := s.db.Entry(ctx, c.entry.Name)
	if err != nil {
		return err
	}
	log, err := checkpoint.Describe(ctx, s.queue, s.catalog.TopicOf(entry.Name, &c.stored))
	if err != nil {
		return err
	}
	cp := checkpoint.Resumed(entry.Checkpoint)
	if log.Depth(&cp) == 0 {
		return nil
	}

	t := c.table
	if column := t.previous.NewlyRequired(t.backlogShape); column != "" {
		return fmt.Errorf("new rows now need column %q", column)
	}
	// This is how an update will read the backlog: the previous definition, less what the database has lost.
	remains, err := t.next.Earlier(t.previous.Definition, t.backlogShape)
	if err != nil {
		return err
	}
	if err := log.Check(&cp); err != nil {
		return err
	}
	backlog := checkpoint.Backlog{Log: &log, Checkpoint: &cp, Ends: log.Ends()}
	readsAlike := remains.ReadsAlike(t.next)
	// A shared stream ignores the fields that no column reads, so its writes would lose a value without an error.
	if lost := lostColumn(t.previous, remains); lost != "" && t.definition.Stream != "" {
		return fmt.Errorf("the database no longer has their column %q", lost)
	}
	return backlog.Read(ctx, func(record queue.Record) error {
		// A record that names no revision is always read under today's definition.
		if record.Revision == 0 && !readsAlike {
			return errors.New(
				"some come from an earlier release or another producer, and this definition changes more than the database did")
		}
		return checkRecordFits(record, t.previous, remains)
	})
}

// lostColumn returns a column that before has and after lacks, or "".
func lostColumn(before, after *table.Table) string {
	for _, column := range before.Columns {
		if after.Lookup(column.Name) == nil {
			return column.Name
		}
	}
	return ""
}

// checkRecordFits returns the error of the first write in a record that before accepts and after does not.
func checkRecordFits(record queue.Record, before, after *table.Table) error {
	oldDecoder := before.NewDecoder()
	defer oldDecoder.Release()
	newDecoder := after.NewDecoder()
	defer newDecoder.Release()
	oldDecoder.Start(record.Value, record.Time)
	newDecoder.Start(record.Value, record.Time)

	var write table.Write
	for {
		oldErr := oldDecoder.Next(&write, nil)
		newErr := newDecoder.Next(&write, nil)
		if errors.Is(newErr, io.EOF) {
			return nil
		}
		invalid, isInvalid := errors.AsType[*table.WriteError](newErr)
		switch {
		case !isInvalid:
			// The write still fits.
		case invalid.Malformed:
			return nil // No definition can read the rest of the record.
		case oldErr != nil:
			// The write would have been a reject anyway.
		case after.Lookup(invalid.Column) == nil:
			return fmt.Errorf("the database no longer has their column %q", invalid.Column)
		default:
			return errors.New(invalid.Detail())
		}
	}
}
