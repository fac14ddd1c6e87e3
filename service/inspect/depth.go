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

const (
	// activeTimeout leaves a scrape of the metrics the time to report a back end that hangs.
	activeTimeout = 3 * time.Second
	// ageTimeout bounds the reads of the queue that one request for depths may cause.
	ageTimeout = 2 * time.Second
	// maxAgeReads is how many of those run at once.
	maxAgeReads = 4
)

// Depths returns the depth of each stream, with the age of its oldest record.
// It cannot fail: a value that a back end could not supply is nil, and the state says why.
func (s *Service) Depths(ctx context.Context, streams []*catalog.Stream) []client.Depth {
	depths, logs := s.measure(ctx, streams)

	ctx, cancel := context.WithTimeout(ctx, ageTimeout)
	defer cancel()
	var reads errgroup.Group
	reads.SetLimit(maxAgeReads)
	for i := range depths {
		depth := &depths[i]
		if depth.Depth == nil {
			continue
		}
		log := &checkpoint.Log{Log: logs[i], Queue: s.queue, Topic: streams[i].Topic}
		if setOldestAge(ctx, depth, log, s.appendTimes.cached) == nil {
			continue // The cache had every time, so no goroutine is needed.
		}
		reads.Go(func() error { return setOldestAge(ctx, depth, log, s.appendTimes.cachedOrRead) })
	}
	_ = reads.Wait() // An age that cannot be read stays unknown.
	return depths
}

// Backlogs is Depths without the ages, which may cost a read of the queue.
func (s *Service) Backlogs(ctx context.Context, streams []*catalog.Stream) []client.Depth {
	depths, _ := s.measure(ctx, streams)
	return depths
}

// Active returns the streams that are declared, and those that are withdrawn and known to have records left.
// A foreign topic goes on growing, so a withdrawn stream is done with it at once.
func (s *Service) Active(ctx context.Context, streams []*catalog.Stream) []*catalog.Stream {
	ctx, cancel := context.WithTimeout(ctx, activeTimeout)
	defer cancel()
	streams = slices.DeleteFunc(slices.Clone(streams), func(stream *catalog.Stream) bool { return stream.Withdrawn && stream.Foreign() })
	withdrawn := slices.DeleteFunc(slices.Clone(streams), func(stream *catalog.Stream) bool { return !stream.Withdrawn })
	finished := map[string]bool{}
	for _, depth := range s.Backlogs(ctx, withdrawn) {
		finished[depth.Table] = !HasRecords(&depth)
	}
	return slices.DeleteFunc(streams, func(stream *catalog.Stream) bool { return finished[stream.Name] })
}

// HasRecords reports whether the log is known to hold records that may not have been applied.
func HasRecords(depth *client.Depth) bool {
	return slices.ContainsFunc(depth.Partitions, func(p client.PartitionDepth) bool {
		if p.Depth == nil { // After a gap, any record may be new.
			return p.High > p.Low
		}
		return *p.Depth > 0
	})
}

// measure returns each stream's depth, and the log that it was measured against.
func (s *Service) measure(ctx context.Context, streams []*catalog.Stream) ([]client.Depth, []queue.Log) {
	if len(streams) == 0 {
		return nil, nil
	}
	// Offsets are read first, so that they cannot be past the watermarks.
	states, offsetsErr := s.publisher.Get(ctx, catalog.Names(streams)...)
	logs := s.queue.Describe(ctx, catalog.Topics(streams)...)
	depths := make([]client.Depth, len(streams))
	for i, stream := range streams {
		depths[i] = depthOf(stream, states[i], offsetsErr, &logs[i])
		unconfirmedGap := depths[i].State == client.StateGap && !states[i].Failure.Gap && logs[i].Err == nil
		if unconfirmedGap {
			depths[i], logs[i] = s.measureFromCheckpoint(ctx, stream, states[i].Failure)
		}
	}
	return depths, logs
}

// measureFromCheckpoint measures a stream that seems to have a gap, since the offset store may only be stale.
func (s *Service) measureFromCheckpoint(
	ctx context.Context, stream *catalog.Stream, failure offsetstore.Failure,
) (client.Depth, queue.Log) {
	states, offsetsErr := s.publisher.GetFromDatabase(ctx, stream.Name)
	state := offsetstore.State{Progress: states[stream.Name].Progress, Failure: failure}
	log := s.queue.Describe(ctx, stream.Topic)[0]
	return depthOf(stream, state, offsetsErr, &log), log
}

// depthOf compares a stream's offsets with its log. offsetsErr is why the state has no Progress, if it has none.
// Of the states that apply, the first of these is shown: unknown, gap, failing, paused and ok.
func depthOf(stream *catalog.Stream, state offsetstore.State, offsetsErr error, log *queue.Log) client.Depth {
	depth := client.Depth{Table: stream.Name, State: client.StateOK, Withdrawn: stream.Withdrawn}
	progress := state.Progress
	if progress == nil {
		setTrouble(&depth, client.StateUnknown, fmt.Sprintf("the offset cannot be read: %v", offsetsErr))
		return depth
	}
	depth.Rejects = &progress.Rejects
	if !progress.LastSuccess.IsZero() {
		depth.LastSuccessAt = new(progress.LastSuccess.UTC())
	}
	if state.Failure.Message != "" {
		setTrouble(&depth, client.StateFailing, state.Failure.Message)
	}

	switch {
	case errors.Is(log.Err, queue.ErrNoTopic):
		setTrouble(&depth, client.StateGap, "the topic has been deleted")
	case log.Err != nil:
		setTrouble(&depth, client.StateUnknown, fmt.Sprintf("the queue cannot be read: %v", log.Err))
	default:
		countRecords(&depth, progress, log)
	}
	// An update also finds gaps that the offsets do not show, such as a log that lost its end and grew again.
	if state.Failure.Gap && depth.State != client.StateUnknown {
		depth.State = client.StateGap
		depth.Depth = nil
	}
	return depth
}

func setTrouble(depth *client.Depth, state client.State, message string) {
	depth.State = state
	depth.LastError = &message
}

// countRecords fills in each partition's depth, and their sum unless one has a gap.
func countRecords(depth *client.Depth, progress *offsetstore.Progress, log *queue.Log) {
	if err := checkpoint.Covers(log, progress.LogID, len(progress.Partitions)); err != nil {
		setTrouble(depth, client.StateUnknown, err.Error())
		return
	}
	var total int64
	depth.Partitions = make([]client.PartitionDepth, len(log.Partitions))
	for p, marks := range log.Partitions {
		var stored offsetstore.Partition
		if p < len(progress.Partitions) {
			stored = progress.Partitions[p]
		}
		depth.Partitions[p] = client.PartitionDepth{
			Partition: p, Low: marks.Low, Offset: stored.Offset, High: marks.High, Paused: stored.Paused, Fill: stored.Fill,
		}
		if gap := checkpoint.FindGap(log, progress.LogID, p, stored.Offset); gap != nil {
			setTrouble(depth, client.StateGap, gap.Error())
			continue
		}
		records := marks.High - stored.Offset + stored.Fill
		depth.Partitions[p].Depth = &records
		total += records
		if stored.Paused && depth.State == client.StateOK {
			depth.State = client.StatePaused
		}
	}
	if depth.State != client.StateGap {
		depth.Depth = &total
	}
}
