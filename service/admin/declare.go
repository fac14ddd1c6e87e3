package admin

import (
	"context"
	"errors"
	"fmt"
	"time"

	"mergeq/service/catalog"
	"mergeq/service/checkpoint"
	"mergeq/service/fault"
	"mergeq/service/update"
	"mergeq/table"
)

// DeclareOptions say who is declaring, and how.
type DeclareOptions struct {
	// Force makes a change that would wait for queued writes go ahead, and reads them under the new definition.
	Force bool
	// Limited is set for a caller who may reach only some tables, and so may open no more of a target.
	Limited bool
	// Routine is set when no one has looked at the table, as at a start. If a schema change has stopped
	// the table, and the definition was written for the old schema or does not fit the queued writes,
	// Declare returns that error and changes nothing.
	Routine bool
}

// Declare declares a table or changes it, and reports which.
func (s *Service) Declare(ctx context.Context, d table.Definition, options DeclareOptions) (t *catalog.Stream, created bool, err error) {
	if err := d.Normalize(); err != nil {
		return nil, false, err
	}
	c := &change{definition: d, options: options}
	if err := c.survey(ctx, s.db, s.catalog.Cached(d.Name)); err != nil {
		return nil, false, err
	}
	for {
		if err := s.locker.Transact(ctx, d.Name, c.attempt); err != nil {
			return nil, false, err
		}
		switch {
		case c.entry != nil:
			t, err := s.finish(ctx, c)
			return t, c.previous == nil, err
		case c.previous == nil:
			err = s.ensureTopic(ctx, c)
		default:
			err = s.drain(ctx, c)
		}
		if err != nil {
			return nil, false, err
		}
	}
}

func (s *Service) ensureTopic(ctx context.Context, c *change) error {
	topic := s.catalog.Topic(c.definition.Name)
	if err := s.queue.Ensure(ctx, topic, c.definition.Partitions); err != nil {
		return fmt.Errorf("queue: %w", err)
	}
	log, err := checkpoint.Describe(ctx, s.queue, topic)
	c.log = &log
	return err
}

// drain applies the backlog under the definition that it was written for, or decides that the change can do without.
func (s *Service) drain(ctx context.Context, c *change) error {
	c.drained = true
	report, err := s.updater.Update(ctx, c.definition.Name, update.Options{})
	_, unreadable := errors.AsType[*catalog.Unreadable](err)
	switch {
	case report.Complete:
		return nil
	case c.options.Force:
		c.forced = true
		return nil
	case unreadable:
		return nil // This may be the definition that the record is waiting for.
	case c.stop != nil:
		// Only this change can let updates go on.
		err = s.checkBacklog(ctx, c)
		if err == nil {
			return nil
		}
		if c.options.Routine {
			// Asking for force would keep the server from starting, and so from being given it.
			return fmt.Errorf("%w, and the new definition does not fit the queued writes: %s", c.stop, err.Error())
		}
	case c.previous.ReadsAlike(c.next) && !c.next.OrderMatters():
		return nil // Only the mode changes, and direct writes can safely pass the backlog.
	case err == nil:
		err = errors.New("a partition is paused, or they wait for another table's window or another producer's transaction")
	}
	risk := "read under the new definition, and rejected if they do not fit"
	if c.goesDirect() {
		risk = "applied after later ones, if the queue cannot be reached"
	}
	return fault.New(fault.NeedsForce, "the queued writes must be applied first, and cannot be (%s): with force=true they may be %s", err.Error(), risk)
}

// finish does what follows a change's commit.
func (s *Service) finish(ctx context.Context, c *change) (*catalog.Stream, error) {
	t, err := s.catalog.FromEntry(c.entry)
	if err != nil {
		return nil, err
	}
	if c.clearsFailure() {
		s.publisher.ClearFailure(ctx, t.Name)
	}
	if c.previous != nil && c.goesDirect() && c.next.OrderMatters() && !c.options.Force {
		// Other servers go on queueing until they notice. Once those writes are applied too, direct
		// ones can pass none, even if the queue then fails. A failure here shows in the table's depth.
		if awaitNotice(ctx) == nil {
			_, _ = s.updater.Update(ctx, t.Name, update.Options{})
		}
	}
	return t, nil
}

// awaitNotice waits until other servers know of a change.
func awaitNotice(ctx context.Context) error {
	select {
	case <-time.After(catalog.NoticePeriod):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
