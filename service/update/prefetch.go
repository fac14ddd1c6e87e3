package update

import (
	"context"
	"errors"
	"fmt"
	"time"

	"mergeq/database"
	"mergeq/queue"
	"mergeq/service/catalog"
	"mergeq/service/checkpoint"
)

// A prefetchedLog is a description of the log that is asked for while the run waits for its
// first lock. A queue that is slow to answer then holds up no transaction.
type prefetchedLog struct {
	// log is set when done is closed. It holds its own error.
	log  checkpoint.Log
	done chan struct{}
}

// prefetchLog asks for a description, unless it is given one.
func prefetchLog(ctx context.Context, q queue.Queue, topic string, described *checkpoint.Log) *prefetchedLog {
	p := &prefetchedLog{done: make(chan struct{})}
	if described != nil {
		p.log = *described
		close(p.done)
		return p
	}
	go func() {
		defer close(p.done)
		p.log, _ = checkpoint.Describe(ctx, q, topic)
	}()
	return p
}

func (p *prefetchedLog) wait() { <-p.done }

// describeAll describes the streams' logs in one call, which costs Kafka far less than a call for each.
// It leaves nil for a log that fails or is late, and that stream's update then asks for itself.
// So a broker that is down delays the other brokers' streams by no more than the timeout.
func (u *Updater) describeAll(ctx context.Context, streams []*catalog.Stream) []*checkpoint.Log {
	const timeout = 500 * time.Millisecond
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	topics := catalog.Topics(streams)
	logs := make([]*checkpoint.Log, len(streams))
	for i, log := range u.queue.Describe(ctx, topics...) {
		if log.Err == nil {
			logs[i] = &checkpoint.Log{Log: log, Queue: u.queue, Topic: topics[i]}
		}
	}
	return logs
}

// errLogLate ends a transaction that would otherwise hold its slot, and on SQLite the whole
// file, for as long as the queue is silent.
var errLogLate = errors.New("the queue has not described the log yet")

// describeLog returns a log that agrees with the locked checkpoint. It uses the prefetched one,
// at most once, unless another server has moved the checkpoint past that.
func (r *run) describeLog(ctx context.Context, stream *catalog.Stream, cp *database.Checkpoint) (checkpoint.Log, error) {
	if r.prefetched != nil {
		select {
		case <-r.prefetched.done:
		case <-time.After(database.LockWait):
			return checkpoint.Log{}, errLogLate
		}
		log := r.prefetched.log
		r.prefetched = nil
		if log.Err != nil && !errors.Is(log.Err, queue.ErrNoTopic) {
			return log, fmt.Errorf("queue: %w", log.Err)
		}
		if log.Err == nil && log.Check(cp) == nil {
			return log, nil
		}
	}
	return checkpoint.DescribeChecked(ctx, r.u.queue, stream, cp)
}
