// Package declare declares, changes and withdraws tables.
package declare

import (
	"context"
	"errors"
	"fmt"
	"reflect"

	"mergeq/service/catalog"
	"mergeq/service/fault"
	"mergeq/service/position"
	"mergeq/service/updater"
	"mergeq/table"
	"mergeq/target"
)

// A Service is safe for concurrent use, also with those of other servers.
type Service struct{ Updater *updater.Updater }

// A change is a definition on its way in. Its first transaction only checks it if the
// queue has work to do first, so that no lock is held during that work.
type change struct {
	definition table.Definition
	// previous is nil for a table that is not declared.
	previous, next *table.Table
	// log and drained are the queue's work.
	log     *position.Log
	drained bool
	entry   *target.Entry
}

// Declare declares a table or changes it, and reports which. force makes a change
// that would wait for queued writes go ahead without them.
func (s *Service) Declare(ctx context.Context, d table.Definition, force bool) (t *catalog.Table, created bool, err error) {
	if err := d.Normalize(); err != nil {
		return nil, false, err
	}
	for c := (&change{definition: d}); ; {
		if err := s.Updater.Transact(ctx, d.Name, c.attempt); err != nil {
			return nil, false, err
		}
		switch {
		case c.entry != nil:
			t, err := s.Updater.Catalog.Adopt(c.entry)
			return t, c.previous == nil, err
		case c.previous == nil:
			err = s.ensureTopic(ctx, c)
		default:
			err = s.drain(ctx, c, force)
		}
		if err != nil {
			return nil, false, err
		}
	}
}

func (c *change) attempt(ctx context.Context, tx *target.Tx) error {
	old, err := tx.Declaration()
	if err != nil {
		return err
	}
	next, err := c.resolve(ctx, tx, &old)
	switch {
	case err != nil:
		return err
	case c.previous == nil && c.log == nil, c.previous != nil && c.waitsForBacklog() && !c.drained:
		return updater.ErrRollBack
	case c.previous == nil:
		tx.Checkpoint.Cover(len(c.log.Partitions))
		if tx.Checkpoint.LogID == "" {
			tx.Checkpoint.LogID = c.log.ID
		}
	}
	if c.entry = &tx.Entry; reflect.DeepEqual(old, next) {
		return updater.ErrRollBack
	}
	return tx.Declare(next)
}

// resolve binds the definition, after creating what the database lacks.
func (c *change) resolve(ctx context.Context, tx *target.Tx, old *target.Declaration) (next target.Declaration, err error) {
	d := c.definition
	if c.previous, c.entry = nil, nil; !old.Withdrawn {
		if d.Key == nil {
			d.Key = old.Definition.Key
		}
		if err := old.Definition.CheckSuccessor(&d); err != nil {
			return next, err
		}
		if c.previous, err = table.Bind(old.Definition, old.Shape); err != nil {
			return next, err
		}
	}
	next.Shape, err = tx.Describe(ctx, d.Target)
	switch {
	case errors.Is(err, target.ErrNoTable):
		next.Created = true
		next.Shape, err = tx.CreateTable(ctx, &d)
	case err == nil && old.Created && old.Shape.SQL == next.Shape.SQL:
		next.Created = true
		next.Shape, err = tx.AddColumns(ctx, &d, next.Shape)
	}
	if err != nil {
		return next, err
	}
	if c.next, err = table.Bind(d, next.Shape); err != nil {
		return next, err
	}
	next.Definition = c.next.Definition
	return next, nil
}

func (c *change) goesDirect() bool {
	return c.previous.Mode != table.Direct && c.next.Mode == table.Direct
}

func (c *change) waitsForBacklog() bool { return c.goesDirect() || !c.previous.ReadsAlike(c.next) }

func (s *Service) ensureTopic(ctx context.Context, c *change) error {
	topic := s.Updater.Catalog.Topic(c.definition.Name)
	if err := s.Updater.Queue.Ensure(ctx, topic, c.definition.Partitions); err != nil {
		return fmt.Errorf("queue: %w", err)
	}
	log, err := position.Describe(ctx, s.Updater.Queue, topic)
	c.log = &log
	return err
}

// drain applies the backlog under the definition that it was written for.
func (s *Service) drain(ctx context.Context, c *change, force bool) error {
	c.drained = true
	report, err := s.Updater.Update(ctx, c.definition.Name, updater.Options{})
	switch {
	case report.Complete, force,
		// Only this change can make the backlog fit the database again.
		fault.Is(err, fault.SchemaChanged),
		c.previous.ReadsAlike(c.next) && !c.next.OrderMatters():
		return nil
	case err == nil:
		err = errors.New("a partition is paused, or another producer's transaction is open")
	}
	risk := "read under the new definition"
	if c.goesDirect() {
		risk = "applied after later ones, if the queue cannot be reached"
	}
	return fault.New(fault.NeedsForce, "the queued writes must be applied first, and cannot be (%s): with force=true they may be %s", err.Error(), risk)
}

// Withdraw ends a table's declaration, unless writes are queued. Its rows, topic, checkpoint and rejects stay.
func (s *Service) Withdraw(ctx context.Context, name string) error {
	t, err := s.Updater.Catalog.Get(ctx, name)
	if err != nil {
		return err
	}
	var entry *target.Entry
	err = s.Updater.Transact(ctx, name, func(ctx context.Context, tx *target.Tx) error {
		d, err := tx.Declaration()
		if entry = &tx.Entry; err != nil || d.Withdrawn {
			return err
		}
		log, err := position.Describe(ctx, s.Updater.Queue, t.Topic)
		if err != nil {
			return err
		}
		if depth := updater.Backlog(&tx.Checkpoint, &log); depth > 0 {
			return fault.New(fault.Backlog, "%d records are queued: update the table first, or seek past them", depth)
		}
		d.Withdrawn = true
		return tx.Declare(d)
	})
	if err != nil {
		return err
	}
	if _, err := s.Updater.Catalog.Adopt(entry); !fault.Is(err, fault.NotFound) {
		return err
	}
	return nil
}
