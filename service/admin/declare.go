package admin

import (
	"context"
	"errors"
	"fmt"

	"mergeq/database"
	"mergeq/internal/ctxtime"
	"mergeq/merger"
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
	// Routine is set for a declaration that no operator is watching, such as one from the configuration at a start. If
	// a schema change has stopped the table, and the definition was written for the old schema or does not fit the
	// queued writes, Declare then returns the schema's error and changes nothing.
	Routine bool
}

// Declare declares a table or changes it, and reports which. It returns the stream that feeds the table.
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
	request := tableRequest{definition: definition, options: options, survey: surveyed}

	name, plan := definition.Name, request.planOwn
	if definition.Stream != "" {
		if err := s.checkNames(ctx, &definition); err != nil {
			return nil, false, err
		}
		if err := s.checkBrokerTimes(ctx, &definition, options); err != nil {
			return nil, false, err
		}
		name, plan = definition.Stream, request.planFed
	}
	stream, c, err := s.declare(ctx, name, options, plan)
	if err != nil {
		return nil, false, err
	}
	return stream, c.table.previous == nil, nil
}

// DeclareStream declares a shared stream or changes its own fields, and reports which. Its tables stay as they are.
func (s *Service) DeclareStream(
	ctx context.Context, definition table.StreamDefinition, options DeclareOptions,
) (stream *catalog.Stream, created bool, err error) {
	if err := definition.Normalize(); err != nil {
		return nil, false, err
	}
	plan := func(_ context.Context, _ *database.Tx, c *change) error { return c.planStream(&definition) }
	stream, c, err := s.declare(ctx, definition.Name, options, plan)
	if err != nil {
		return nil, false, err
	}
	return stream, c.isNew(), nil
}

// declare makes a change to the named stream.
//
// A new stream needs its topic first, and many changes need the backlog applied first. No lock may
// be held during such work, but only a transaction can tell whether it is needed. So declare tries
// the change, and if that finds the queue unprepared, rolls back, prepares it, and tries again.
func (s *Service) declare(ctx context.Context, name string, options DeclareOptions, plan planFunc) (*catalog.Stream, *change, error) {
	var prepared preparation
	for {
		c, err := s.tryChange(ctx, name, options, plan, &prepared)
		if err != nil {
			return nil, nil, err
		}
		switch {
		case prepared.lacksTopic(c):
			err = s.ensureTopic(ctx, c, &prepared)
		case prepared.lacksDrain(c):
			err = s.drain(ctx, c, &prepared)
		default:
			stream, err := s.afterChange(ctx, c)
			return stream, c, err
		}
		if err != nil {
			return nil, nil, err
		}
	}
}

// A tableRequest is what stays the same through all the tries of one call of Declare.
type tableRequest struct {
	definition table.Definition
	options    DeclareOptions
	survey     survey
}

// planOwn is the planFunc for a table with its own stream, whose declaration is the stream's.
func (r tableRequest) planOwn(ctx context.Context, tx *database.Tx, c *change) (err error) {
	c.table, err = planTable(ctx, tx, c.stored, r)
	if err != nil {
		return err
	}
	c.resolved = c.table.resolved
	return nil
}

// A survey is what the target's rows show of how its columns store their values.
type survey struct {
	// shape has the spellings of the target's columns. It is nil if there was nothing to survey.
	shape *table.Shape
	// unfitErr is why the rows do not fit the definition, or nil.
	unfitErr error
}

// surveyTarget reads the target's rows. That can take long, so it is done before any transaction.
func (s *Service) surveyTarget(ctx context.Context, definition table.Definition, options DeclareOptions) (survey, error) {
	declared := s.catalog.CachedTable(definition.Name)
	if declared != nil && definition.Key == nil {
		definition.Key = declared.Key
	}
	if declared != nil && options.Routine {
		bound, err := merger.Bind(definition, declared.Shape)
		if err == nil && bound.Revision() == declared.DeclaredRevision() {
			return survey{}, nil // A start does not read the same tables again.
		}
	}
	shape, err := s.db.Survey(ctx, definition, merger.Rules)
	if _, unfit := errors.AsType[*table.DefinitionError](err); unfit {
		return survey{shape: shape, unfitErr: err}, nil
	}
	return survey{shape: shape}, err
}

// tryChange plans a change in a transaction, and commits it unless the queue is not prepared for it.
func (s *Service) tryChange(
	ctx context.Context, name string, options DeclareOptions, plan planFunc, prepared *preparation,
) (*change, error) {
	var c *change
	err := s.locker.Transact(ctx, name, func(ctx context.Context, tx *database.Tx) (err error) {
		c, err = planChange(ctx, tx, options, plan)
		if err != nil {
			return err
		}
		if prepared.lacksTopic(c) || prepared.lacksDrain(c) {
			return checkpoint.ErrRollBack
		}
		return s.store(ctx, tx, c, prepared)
	})
	return c, err
}

// A preparation is the work on the queue that declare has done between its tries.
type preparation struct {
	// log is the topic of a new stream, once that has been made.
	log *checkpoint.Log
	// starts is where to begin in each partition of a foreign topic.
	starts []int64
	// seeks is Checkpoint.Seeks from just before the topic was made. A purge raises it when it deletes the topic.
	seeks int64
	// drained is set once an update of the backlog has been tried.
	drained bool
	// forced is set if that update left records, and the change goes ahead only by force.
	forced bool
}

// lacksTopic reports whether a new stream's topic has not been made, or may have been purged since.
func (p *preparation) lacksTopic(c *change) bool {
	return c.isNew() && (p.log == nil || p.seeks != c.seeks)
}

// lacksDrain reports whether the backlog must still be applied before the change.
func (p *preparation) lacksDrain(c *change) bool { return !p.drained && c.affectsBacklog() }

func (s *Service) ensureTopic(ctx context.Context, c *change, prepared *preparation) error {
	if c.resolved.Foreign() {
		return s.prepareForeign(ctx, c, prepared)
	}
	topic := s.catalog.OwnTopic(c.entry.Name)
	if err := s.queue.Ensure(ctx, topic, c.next.Partitions); err != nil {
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
	complete, err := s.applyBacklog(ctx, c)
	_, unreadable := errors.AsType[*catalog.Unreadable](err)
	switch {
	case complete:
		return nil
	case c.options.Force:
		prepared.forced = true
		return nil
	case unreadable:
		return nil // This may be the definition that the record is waiting for.
	case c.schemaErr() != nil:
		return s.allowRepair(ctx, c)
	case c.readsAlike() && !c.orderMatters():
		return nil // Only the mode changes, and direct writes can safely pass the backlog.
	case err != nil:
		return needsForce(c, err)
	default:
		return needsForce(c, errBacklogWaits)
	}
}

// applyBacklog updates a change's stream, and reports whether that left nothing.
func (s *Service) applyBacklog(ctx context.Context, c *change) (complete bool, err error) {
	if len(c.previous.Tables) > 0 {
		report, err := s.updater.Update(ctx, c.entry.Name, update.Options{})
		return report.Complete, err
	}
	depth, err := s.depthOf(ctx, c.entry, &c.stored)
	if err != nil {
		return false, err
	}
	if depth > 0 {
		return false, errors.New("the stream has no table yet")
	}
	return true, nil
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

// afterChange does what follows a change's commit, and returns the stream as it is now declared.
func (s *Service) afterChange(ctx context.Context, c *change) (*catalog.Stream, error) {
	stream, err := s.catalog.FromEntry(c.entry)
	if err != nil {
		return nil, err
	}
	if c.clearsFailure() {
		s.publisher.ClearFailure(ctx, stream.Name)
	}
	if c.goesDirect() && c.orderMatters() && !c.options.Force {
		// Other servers go on queueing until they notice the new mode. Applying those writes now means that no direct
		// write can overtake them, even if the queue then fails. A failure here shows in the table's depth.
		if ctxtime.Sleep(ctx, catalog.NoticePeriod) == nil {
			_, _ = s.updater.Update(ctx, stream.Name, update.Options{})
		}
	}
	return stream, nil
}
