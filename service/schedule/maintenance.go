package schedule

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"mergeq/offsetstore"
	"mergeq/queue"
	"mergeq/service/admin"
	"mergeq/service/catalog"
	"mergeq/service/checkpoint"
	"mergeq/service/fault"
)

const (
	maintenanceTick = 2 * time.Second
	// Each task runs ten times in the period that it enforces, at an interval within these bounds.
	minTaskInterval = maintenanceTick
	maxTaskInterval = 5 * time.Minute
	// retryInterval is the longest wait after a task has failed.
	retryInterval = 15 * time.Second
	// settingsPeriod is how long a topic's settings may stay wrong.
	settingsPeriod = 10 * time.Minute
	// settledPeriod is how long a settled reject may outlast a record that something other than a trim removed.
	settledPeriod = time.Hour
)

// A maintainer keeps each stream's topic safe, and removes what is past its retention. It belongs to one goroutine.
type maintainer struct {
	queue     queue.Queue
	catalog   *catalog.Catalog
	locker    *checkpoint.Locker
	publisher *checkpoint.Publisher
	admin     *admin.Service
	log       *slog.Logger

	due map[string]*dueTimes
	// firstStream is the index of the stream that a tick begins with. It moves past a stream that
	// has ended a tick early, so that one which keeps failing cannot starve those after it.
	firstStream int
}

func newMaintainer(config Config) *maintainer {
	return &maintainer{
		queue: config.Queue, catalog: config.Catalog, locker: config.Locker, publisher: config.Publisher,
		admin: config.Admin, log: config.Log, due: map[string]*dueTimes{},
	}
}

// dueTimes holds when each of a stream's tasks is next due. A new declaration makes all of them due at once.
type dueTimes struct {
	generation                                          int64
	ensureTopic, trim, expire, expireSettled, milestone time.Time
}

// tick does the tasks that are due, and returns the first error.
func (m *maintainer) tick(ctx context.Context) error {
	streams := m.catalog.AllWithWithdrawn()
	if len(streams) == 0 {
		return nil
	}
	diskLow := m.isDiskLow(ctx, streams)
	var firstErr error
	for i := range streams {
		index := (m.firstStream + i) % len(streams)
		stream := streams[index]
		err := m.maintain(ctx, stream, diskLow)
		beingPurged := stream.Withdrawn && errors.Is(err, queue.ErrNoTopic)
		if err == nil || beingPurged {
			continue
		}
		if firstErr == nil {
			firstErr = fmt.Errorf("%s: %w", stream.Name, err)
		}
		if fault.Is(err, fault.Unavailable) && !diskLow {
			m.firstStream = index + 1
			break // The others would probably wait for the same back end. They are still due at the next tick.
		}
	}
	return firstErr
}

// isDiskLow asks about one topic, since all share a disk. It prefers a declared stream, which is sure to have one.
func (m *maintainer) isDiskLow(ctx context.Context, streams []*catalog.Stream) bool {
	topic := streams[0].Topic
	for _, stream := range streams {
		if !stream.Withdrawn {
			topic = stream.Topic
			break
		}
	}
	return m.queue.Describe(ctx, topic)[0].DiskLow
}

func (m *maintainer) maintain(ctx context.Context, stream *catalog.Stream, diskLow bool) error {
	due := m.due[stream.Name]
	if due == nil || due.generation != stream.Generation {
		due = &dueTimes{generation: stream.Generation}
		m.due[stream.Name] = due
	}
	keep := time.Duration(*stream.KeepApplied)
	trimBefore := checkpoint.At(time.Now().Add(-keep))
	if diskLow {
		// All that is applied goes, and at once.
		trimBefore = checkpoint.Stored
		due.trim = time.Time{}
	}
	if m.admin.TakeSealDue(stream.Name) {
		due.expire = time.Time{}
	}
	return errors.Join(
		whenDue(&due.ensureTopic, settingsPeriod, func() error { return m.ensureTopic(ctx, stream) }),
		whenDue(&due.trim, keep, func() error { return m.trim(ctx, stream, trimBefore) }),
		whenDue(&due.expireSettled, settledPeriod, func() error { return m.admin.ExpireSettledRejects(ctx, stream) }),
		whenDue(&due.milestone, time.Duration(stream.DedupWindow), func() error { return m.admin.ExpireByMilestone(ctx, stream) }),
		whenDue(&due.expire, time.Duration(stream.DedupWindow), func() error { return m.admin.ExpireDedupEntries(ctx, stream) }),
	)
}

// whenDue does a task if its time has come, and sets the next from the period that the task enforces.
func whenDue(due *time.Time, period time.Duration, task func() error) error {
	if time.Now().Before(*due) {
		return nil
	}
	err := task()
	wait := min(max(period/10, minTaskInterval), maxTaskInterval)
	if err != nil {
		wait = min(wait, retryInterval)
	}
	*due = time.Now().Add(wait)
	return err
}

// ensureTopic corrects a topic whose settings were changed from outside, and makes a deleted one again.
func (m *maintainer) ensureTopic(ctx context.Context, stream *catalog.Stream) error {
	if stream.Withdrawn || stream.Foreign() {
		return nil
	}
	err := m.queue.Ensure(ctx, stream.Topic, stream.Partitions)
	if errors.Is(err, queue.ErrUnsafe) {
		m.locker.RecordFailure(ctx, stream.Name, err)
	}
	return err
}

// trim locks the checkpoint only if there seems to be something to remove.
func (m *maintainer) trim(ctx context.Context, stream *catalog.Stream, before checkpoint.Position) error {
	if stream.Foreign() {
		return nil // Its owner decides how long it keeps records.
	}
	states, err := m.publisher.Get(ctx, stream.Name)
	progress := states[0].Progress
	if progress == nil {
		return err
	}
	log, err := checkpoint.Describe(ctx, m.queue, stream.Topic)
	if err != nil {
		return err
	}
	found, err := hasAppliedBefore(ctx, &log, progress, before)
	if err != nil {
		return err
	}
	if !found {
		return nil
	}
	trimmed, err := m.admin.Trim(ctx, stream.Name, before)
	m.log.Debug("trimmed", "table", stream.Name, "records", trimmed.Records)
	return err
}

// hasAppliedBefore reports whether some partition starts with a record that is applied and lies before a position.
func hasAppliedBefore(ctx context.Context, log *checkpoint.Log, progress *offsetstore.Progress, before checkpoint.Position) (bool, error) {
	var partitions []int
	for p, at := range progress.Partitions {
		if p < len(log.Partitions) && at.Offset > log.Partitions[p].Low {
			partitions = append(partitions, p)
		}
	}
	storedOffset := func(p int) int64 { return progress.Partitions[p].Offset }
	ends, err := log.ResolveAll(ctx, before, partitions, storedOffset)
	if err != nil {
		return false, err
	}
	for i, p := range partitions {
		if ends[i] > log.Partitions[p].Low {
			return true, nil
		}
	}
	return false, nil
}
