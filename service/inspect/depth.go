package inspect

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"mergeq/offsetstore"
	"mergeq/queue"
	"mergeq/service/catalog"
	"mergeq/service/checkpoint"
)

// A State is how a table is doing.
type State string

// The states.
const (
	OK      State = "ok"
	Paused  State = "paused"
	Failing State = "failing"
	Gap     State = "gap"
	Unknown State = "unknown"
)

// A Depth is how far a table is behind its queue. What cannot be known is nil.
type Depth struct {
	Table string `json:"table"`
	State State  `json:"state"`
	// Withdrawn is set for a table that is no longer declared.
	Withdrawn bool `json:"withdrawn,omitzero"`
	// Depth counts records.
	Depth            *int64           `json:"depth"`
	OldestAgeSeconds *float64         `json:"oldest_age_seconds"`
	Rejects          *int64           `json:"rejects"`
	LastSuccessAt    *time.Time       `json:"last_success_at"`
	LastError        *string          `json:"last_error"`
	Partitions       []PartitionDepth `json:"partitions"`
}

// A PartitionDepth is one partition's part of a Depth.
type PartitionDepth struct {
	Partition int    `json:"partition"`
	Low       int64  `json:"low"`
	Offset    int64  `json:"offset"`
	High      int64  `json:"high"`
	Depth     *int64 `json:"depth"`
	Paused    bool   `json:"paused"`
}

// HasRecords reports whether the log is known to hold records that may not have been applied.
func (d *Depth) HasRecords() bool {
	return slices.ContainsFunc(d.Partitions, func(p PartitionDepth) bool {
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
		empty[depth.Table] = !depth.HasRecords()
	}
	return slices.DeleteFunc(slices.Clone(tables), func(t *catalog.Stream) bool { return empty[t.Name] })
}

// Depths returns the depth of each table, with the age of its oldest record.
func (s *Service) Depths(ctx context.Context, tables []*catalog.Stream) []Depth {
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
func (s *Service) Backlogs(ctx context.Context, tables []*catalog.Stream) []Depth {
	depths, _ := s.measure(ctx, tables)
	return depths
}

func (s *Service) measure(ctx context.Context, tables []*catalog.Stream) ([]Depth, []queue.Log) {
	if len(tables) == 0 {
		return nil, nil
	}
	// Offsets are read first, so that they cannot be past the watermarks.
	states, err := s.publisher.Get(ctx, catalog.Names(tables)...)
	logs := s.queue.Describe(ctx, catalog.Topics(tables)...)
	depths := make([]Depth, len(tables))
	for i, t := range tables {
		depths[i] = depthOf(t, states[i], &logs[i], err)
		if depths[i].State == Gap && !states[i].Failure.Gap && logs[i].Err == nil {
			depths[i] = s.confirmGap(ctx, t, states[i], &logs[i])
		}
	}
	return depths, logs
}

// confirmGap measures again from the checkpoint, since the offset store may only be stale.
func (s *Service) confirmGap(ctx context.Context, t *catalog.Stream, state offsetstore.State, log *queue.Log) Depth {
	truth, err := s.publisher.GetFromDatabase(ctx, t.Name)
	state.Progress, *log = truth[t.Name].Progress, s.queue.Describe(ctx, t.Topic)[0]
	return depthOf(t, state, log, err)
}

func depthOf(t *catalog.Stream, state offsetstore.State, log *queue.Log, offsetsErr error) Depth {
	d := Depth{Table: t.Name, State: OK, Withdrawn: t.Withdrawn}
	if state.Failure.Message != "" {
		d.State, d.LastError = Failing, &state.Failure.Message
	}
	if progress := state.Progress; progress != nil {
		if d.Rejects = &progress.Rejects; !progress.LastSuccess.IsZero() {
			d.LastSuccessAt = new(progress.LastSuccess.UTC())
		}
	}
	switch {
	case state.Progress == nil:
		d.State, d.LastError = Unknown, new(fmt.Sprintf("the offset cannot be read: %v", offsetsErr))
	case errors.Is(log.Err, queue.ErrNoTopic):
		d.State, d.LastError = Gap, new("the topic has been deleted")
	case log.Err != nil:
		d.State, d.LastError = Unknown, new(fmt.Sprintf("the queue cannot be read: %v", log.Err))
	default:
		d.count(state.Progress, log)
	}
	if state.Failure.Gap && d.State != Unknown {
		d.State, d.Depth = Gap, nil
	}
	return d
}

func (d *Depth) count(progress *offsetstore.Progress, log *queue.Log) {
	if err := checkpoint.Covers(log, progress.LogID, len(progress.Partitions)); err != nil {
		d.State, d.LastError = Unknown, new(err.Error())
		return
	}
	d.Depth, d.Partitions = new(int64), make([]PartitionDepth, len(log.Partitions))
	for p, marks := range log.Partitions {
		var at offsetstore.Partition
		if p < len(progress.Partitions) {
			at = progress.Partitions[p]
		}
		d.Partitions[p] = PartitionDepth{Partition: p, Low: marks.Low, Offset: at.Offset, High: marks.High, Paused: at.Paused}
		if gap := checkpoint.FindGap(log, progress.LogID, p, at.Offset); gap != nil {
			d.State, d.LastError, d.Depth = Gap, new(gap.Error()), nil
			continue
		}
		if d.Partitions[p].Depth = new(marks.High - at.Offset); d.Depth != nil {
			*d.Depth += marks.High - at.Offset
		}
		if at.Paused && d.State == OK {
			d.State = Paused
		}
	}
}
