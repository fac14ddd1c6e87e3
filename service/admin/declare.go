package admin

import (
	"context"
	"errors"
	"fmt"
	"io"

	"mergeq/database"
	"mergeq/internal/ctxtime"
	"mergeq/merger"
	"mergeq/queue"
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
//
// A new table needs its topic first, and many changes need the backlog applied first. No lock may
// be held during such work, but only a transaction can tell whether it is needed. So Declare tries
// the change, and if that finds the queue unprepared, rolls back, prepares it, and tries again.
func (s *Service) Declare(
	ctx context.Context, definition table.Definition, options DeclareOptions,
) (stream *catalog.Stream, created bool, err error) {
	if err := definition.Normalize(); err != nil {
		return nil, false, err
	}
	surveyed, err := s.surveyTarget(ctx, definition, options)
	if err != nil {
		return nil, false, err
	}
	request := declareRequest{definition: definition, options: options, survey: surveyed}

	var prepared preparation
	for {
		c, err := s.tryChange(ctx, request, &prepared)
		if err != nil {
			return nil, false, err
		}
		switch {
		case prepared.lacksTopic(c):
			err = s.ensureTopic(ctx, c, &prepared)
		case prepared.lacksDrain(c):
			err = s.drain(ctx, c, &prepared)
		default:
			stream, err := s.afterChange(ctx, c)
			return stream, c.isNew(), err
		}
		if err != nil {
			return nil, false, err
		}
	}
}

// A declareRequest is what stays the same through all the tries of one call of Declare.
type declareRequest struct {
	definition table.Definition
	options    DeclareOptions
	survey     survey
}

// A survey is what the target's rows show of how its columns store their values.
type survey struct {
	// shape has the spellings of the target's columns. It is nil if there was nothing to survey.
	shape *table.Shape
	// objection is why the rows do not fit the definition, or nil.
	objection error
}

// surveyTarget reads the target's rows. That can take long, so it is done before any transaction.
func (s *Service) surveyTarget(ctx context.Context, definition table.Definition, options DeclareOptions) (survey, error) {
	declared := s.catalog.Cached(definition.Name)
	if declared != nil && definition.Key == nil {
		definition.Key = declared.Own().Key
	}
	if declared != nil && options.Routine {
		bound, err := merger.Bind(definition, declared.Own().Shape)
		if err == nil && bound.Revision() == declared.Revision {
			return survey{}, nil // A start does not read the same tables again.
		}
	}
	shape, err := s.db.Survey(ctx, definition, merger.Rules)
	if _, objects := errors.AsType[*table.DefinitionError](err); objects {
		return survey{shape: shape, objection: err}, nil
	}
	return survey{shape: shape}, err
}

// tryChange plans a change in a transaction, and commits it unless the queue is not prepared for it.
func (s *Service) tryChange(ctx context.Context, request declareRequest, prepared *preparation) (*change, error) {
	var c *change
	err := s.locker.Transact(ctx, request.definition.Name, func(ctx context.Context, tx *database.Tx) (err error) {
		c, err = planChange(ctx, tx, request)
		if err != nil {
			return err
		}
		if prepared.lacksTopic(c) || prepared.lacksDrain(c) {
			return checkpoint.ErrRollBack
		}
		return c.store(ctx, tx, prepared)
	})
	return c, err
}

// A preparation is the work on the queue that Declare has done between its tries.
type preparation struct {
	// log is the topic of a new table, once that has been made.
	log *checkpoint.Log
	// seeks is Checkpoint.Seeks from just before that. A purge raises it when it deletes the topic.
	seeks int64
	// drained is set once an update of the backlog has been tried.
	drained bool
	// forced is set if that update left records, and the change goes ahead only by force.
	forced bool
}

// lacksTopic reports whether a new table's topic has not been made, or may have been purged since.
func (p *preparation) lacksTopic(c *change) bool {
	return c.isNew() && (p.log == nil || p.seeks != c.seeks)
}

// lacksDrain reports whether the backlog must still be applied before the change.
func (p *preparation) lacksDrain(c *change) bool { return !p.drained && c.affectsBacklog() }

func (s *Service) ensureTopic(ctx context.Context, c *change, prepared *preparation) error {
	topic := s.catalog.Topic(c.definition.Name)
	if err := s.queue.Ensure(ctx, topic, c.definition.Partitions); err != nil {
		return fmt.Errorf("queue: %w", err)
	}
	log, err := checkpoint.Describe(ctx, s.queue, topic)
	if err != nil {
		return err
	}
	prepared.log = &log
	prepared.seeks = c.seeks
	return nil
}

// drain applies the backlog under the definition that it was written for. If some of
// it is left, drain returns an error unless the change can go ahead all the same.
func (s *Service) drain(ctx context.Context, c *change, prepared *preparation) error {
	prepared.drained = true
	report, err := s.updater.Update(ctx, c.definition.Name, update.Options{})
	_, unreadable := errors.AsType[*catalog.Unreadable](err)
	switch {
	case report.Complete:
		return nil
	case c.options.Force:
		prepared.forced = true
		return nil
	case unreadable:
		return nil // This may be the definition that the record is waiting for.
	case c.schemaErr != nil:
		return s.allowRepair(ctx, c)
	case c.previous.ReadsAlike(c.next) && !c.next.OrderMatters():
		return nil // Only the mode changes, and direct writes can safely pass the backlog.
	case err != nil:
		return needsForce(c, err)
	default:
		return needsForce(c, errBacklogWaits)
	}
}

var errBacklogWaits = errors.New("a partition is paused, or they wait for another table's window or another producer's transaction")

// needsForce refuses a change, since the backlog cannot be applied for some reason.
func needsForce(c *change, reason error) error {
	risk := "read under the new definition, and rejected if they do not fit"
	if c.goesDirect() {
		risk = "applied after later ones, if the queue cannot be reached"
	}
	return fault.New(fault.NeedsForce,
		"the queued writes must be applied first, and cannot be (%s): with force=true they may be %s", reason.Error(), risk)
}

// allowRepair decides on a change to a table that the database's schema has stopped. No update
// can go on before such a change, so it is allowed if the queued writes survive it.
func (s *Service) allowRepair(ctx context.Context, c *change) error {
	err := s.checkBacklogFits(ctx, c)
	if err == nil {
		return nil
	}
	if c.options.Routine {
		// Asking for force would keep the server from starting, and so from being given it.
		return fmt.Errorf("%w, and the new definition does not fit the queued writes: %s", c.schemaErr, err.Error())
	}
	return needsForce(c, err)
}

// checkBacklogFits returns an error if a change in the database has left queued writes with no
// way to be applied as they were meant, such as those that name a column that was renamed.
func (s *Service) checkBacklogFits(ctx context.Context, c *change) error {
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

	if column := c.previous.NewlyRequired(c.backlogShape); column != "" {
		return fmt.Errorf("new rows now need column %q", column)
	}
	// This is how an update will read the backlog: the previous definition, less what the database has lost.
	remains, err := c.next.Earlier(c.previous.Definition, c.backlogShape)
	if err != nil {
		return err
	}
	if err := log.Check(&cp); err != nil {
		return err
	}
	backlog := checkpoint.Backlog{Log: &log, Checkpoint: &cp, Ends: log.Ends()}
	readsAlike := remains.ReadsAlike(c.next)
	return backlog.Read(ctx, func(record queue.Record) error {
		// A record that names no revision is always read under today's definition.
		if record.Revision == 0 && !readsAlike {
			return errors.New(
				"some come from an earlier release or another producer, and this definition changes more than the database did")
		}
		return checkRecordFits(record, c.previous, remains)
	})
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

// afterChange does what follows a change's commit, and returns the stream as it is now declared.
func (s *Service) afterChange(ctx context.Context, c *change) (*catalog.Stream, error) {
	stream, err := s.catalog.FromEntry(c.entry)
	if err != nil {
		return nil, err
	}
	if c.clearsFailure() {
		s.publisher.ClearFailure(ctx, stream.Name)
	}
	if c.goesDirect() && c.next.OrderMatters() && !c.options.Force {
		// Other servers go on queueing until they notice. Once those writes are applied too, direct
		// ones can pass none, even if the queue then fails. A failure here shows in the table's depth.
		if ctxtime.Sleep(ctx, catalog.NoticePeriod) == nil {
			_, _ = s.updater.Update(ctx, stream.Name, update.Options{})
		}
	}
	return stream, nil
}
