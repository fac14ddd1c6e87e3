package inspect

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"mergeq/client"
	"mergeq/offsetstore"
	"mergeq/queue"
	"mergeq/service/catalog"
	"mergeq/service/checkpoint"
)

// HasRecords reports whether the log is known to hold records that may not have been applied.
func HasRecords(d *client.Depth) bool {
	return slices.ContainsFunc(d.Partitions, func(p client.PartitionDepth) bool {
		if p.Depth == nil { // After a gap, any record may be new.
			return p.High > p.Low
		}
		return *p.Depth > 0
	})
}

// activeTimeout leaves a scrape of the metrics the time to report a back end that hangs.
const activeTimeout = 3 * time.Second

// Active returns the tables that are declared, and those that are withdrawn and known to have records left.
func (s *Service) Active(ctx context.Context, tables []*catalog.Stream) []*catalog.Stream {
	ctx, cancel := context.WithTimeout(ctx, activeTimeout)
	defer cancel()
	withdrawn := slices.DeleteFunc(slices.Clone(tables), func(t *catalog.Stream) bool { return !t.Withdrawn })
	empty := map[string]bool{}
	for _, depth := range s.Backlogs(ctx, withdrawn) {
		empty[depth.Table] = !HasRecords(&depth)
	}
	return slices.DeleteFunc(slices.Clone(tables), func(t *catalog.Stream) bool { return empty[t.Name] })
}

// Depths returns the depth of each table, with the age of its oldest record.
func (s *Service) Depths(ctx context.Context, tables []*catalog.Stream) []client.Depth {
	depths, logs := s.measure(ctx, tables)
	ctx, cancel := context.WithTimeout(ctx, ageTimeout)
	defer cancel()
	var lookups errgroup.Group
	lookups.SetLimit(4)
	for i := range depths {
		log := &checkpoint.Log{Log: logs[i], Queue: s.queue, Topic: tables[i].Topic}
		if d := &depths[i]; d.Depth != nil && !s.setAge(ctx, d, log, false) {
			lookups.Go(func() error {
				s.setAge(ctx, d, log, true)
				return nil
			})
		}
	}
	_ = lookups.Wait() // An age that cannot be read stays unknown.
	return depths
}

// Backlogs is Depths without the ages, which may cost a read of the queue.
func (s *Service) Backlogs(ctx context.Context, tables []*catalog.Stream) []client.Depth {
	depths, _ := s.measure(ctx, tables)
	return depths
}

func (s *Service) measure(ctx context.Context, tables []*catalog.Stream) ([]client.Depth, []queue.Log) {
	if len(tables) == 0 {
		return nil, nil
	}
	// Offsets are read first, so that they cannot be past the watermarks.
	states, err := s.publisher.Get(ctx, catalog.Names(tables)...)
	logs := s.queue.Describe(ctx, catalog.Topics(tables)...)
	depths := make([]client.Depth, len(tables))
	for i, t := range tables {
		depths[i] = depthOf(t, states[i], &logs[i], err)
		if depths[i].State == client.StateGap && !states[i].Failure.Gap && logs[i].Err == nil {
			depths[i] = s.confirmGap(ctx, t, states[i], &logs[i])
		}
	}
	return depths, logs
}

// confirmGap measures again from the checkpoint, since the offset store may only be stale.
func (s *Service) confirmGap(ctx context.Context, t *catalog.Stream, state offsetstore.State, log *queue.Log) client.Depth {
	truth, err := s.publisher.GetFromDatabase(ctx, t.Name)
	state.Progress, *log = truth[t.Name].Progress, s.queue.Describe(ctx, t.Topic)[0]
	return depthOf(t, state, log, err)
}

func depthOf(t *catalog.Stream, state offsetstore.State, log *queue.Log, offsetsErr error) client.Depth {
	d := client.Depth{Table: t.Name, State: client.StateOK, Withdrawn: t.Withdrawn}
	if state.Failure.Message != "" {
		d.State, d.LastError = client.StateFailing, &state.Failure.Message
	}
	if progress := state.Progress; progress != nil {
		if d.Rejects = &progress.Rejects; !progress.LastSuccess.IsZero() {
			d.LastSuccessAt = new(progress.LastSuccess.UTC())
		}
	}
	switch {
	case state.Progress == nil:
		d.State, d.LastError = client.StateUnknown, new(fmt.Sprintf("the offset cannot be read: %v", offsetsErr))
	case errors.Is(log.Err, queue.ErrNoTopic):
		d.State, d.LastError = client.StateGap, new("the topic has been deleted")
	case log.Err != nil:
		d.State, d.LastError = client.StateUnknown, new(fmt.Sprintf("the queue cannot be read: %v", log.Err))
	default:
		count(&d, state.Progress, log)
	}
	if state.Failure.Gap && d.State != client.StateUnknown {
		d.State, d.Depth = client.StateGap, nil
	}
	return d
}

func count(d *client.Depth, progress *offsetstore.Progress, log *queue.Log) {
	if err := checkpoint.Covers(log, progress.LogID, len(progress.Partitions)); err != nil {
		d.State, d.LastError = client.StateUnknown, new(err.Error())
		return
	}
	d.Depth, d.Partitions = new(int64), make([]client.PartitionDepth, len(log.Partitions))
	for p, marks := range log.Partitions {
		var at offsetstore.Partition
		if p < len(progress.Partitions) {
			at = progress.Partitions[p]
		}
		d.Partitions[p] = client.PartitionDepth{Partition: p, Low: marks.Low, Offset: at.Offset, High: marks.High, Paused: at.Paused}
		if gap := checkpoint.FindGap(log, progress.LogID, p, at.Offset); gap != nil {
			d.State, d.LastError, d.Depth = client.StateGap, new(gap.Error()), nil
			continue
		}
		if d.Partitions[p].Depth = new(marks.High - at.Offset); d.Depth != nil {
			*d.Depth += marks.High - at.Offset
		}
		if at.Paused && d.State == client.StateOK {
			d.State = client.StatePaused
		}
	}
}
