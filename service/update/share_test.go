package update_test

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mergeq/queue"
	"mergeq/service"
	"mergeq/service/fault"
	"mergeq/service/servicetest"
	"mergeq/service/update"
)

const addOne = `{"k": "a", "n": 1}`

// A stalledServer has the table t, whose reads of the queue wait until release is called.
type stalledServer struct {
	*servicetest.Server
	in      *servicetest.Install
	release func()
	// updates counts those that have ended.
	updates atomic.Int64
}

type stalledQueue struct {
	queue.Queue
	released chan struct{}
}

func (q stalledQueue) Read(ctx context.Context, topic string, spans []queue.Span, visit func(queue.Record) error) error {
	if topic == "test.t" {
		select {
		case <-q.released:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return q.Queue.Read(ctx, topic, spans, visit)
}

func startStalled(t *testing.T) *stalledServer {
	released := make(chan struct{})
	s := &stalledServer{in: servicetest.New(t), release: func() { close(released) }}
	s.Server = s.in.Start(func(config *service.Config) {
		config.Queue = stalledQueue{config.Queue, released}
		config.Observe = func(update.Report, error) { s.updates.Add(1) }
	})
	s.Declare("t", servicetest.Counter)
	s.Write("t", addOne)
	return s
}

func TestCallersDuringAnUpdateShareTheNext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := startStalled(t)
		var callers sync.WaitGroup
		callers.Go(func() { assert.EqualValues(t, 1, server.Update("t").Writes) })
		synctest.Wait()

		// The first update has fixed its ends, so it cannot answer for these writes.
		server.Write("t", addOne+addOne)
		for range 10 {
			callers.Go(func() { assert.EqualValues(t, 2, server.Update("t").Writes) })
		}
		synctest.Wait()
		server.release()
		callers.Wait()

		assert.EqualValues(t, 2, server.updates.Load())
		assert.EqualValues(t, 3, server.in.Number("SELECT n FROM t"))
	})
}

func TestALaterCallerDoesNotShareAnUpdateOfAllTables(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := startStalled(t)
		var callers sync.WaitGroup
		callers.Go(func() { server.Update("t") })
		synctest.Wait()
		callers.Go(func() {
			assert.NoError(t, server.Updater.UpdateAll(t.Context(), server.Catalog.All(), update.Options{})[0].Err)
		})
		synctest.Wait()

		// UpdateAll has described the log, though its update has yet to begin.
		server.Write("t", addOne)
		callers.Go(func() { server.Update("t") })
		synctest.Wait()
		server.release()
		callers.Wait()

		assert.EqualValues(t, 2, server.in.Number("SELECT n FROM t"))
	})
}

// A queueOfSingleTopics never answers a Describe of several topics, as if one of them had lost its broker.
type queueOfSingleTopics struct{ queue.Queue }

func (q queueOfSingleTopics) Describe(ctx context.Context, topics ...string) []queue.Log {
	if len(topics) < 2 {
		return q.Queue.Describe(ctx, topics...)
	}
	<-ctx.Done()
	return slices.Repeat([]queue.Log{{Err: ctx.Err()}}, len(topics))
}

func TestAnUpdateOfAllTablesOutlivesTheirJointDescription(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := servicetest.New(t).Start(func(config *service.Config) { config.Queue = queueOfSingleTopics{config.Queue} })
		for _, name := range []string{"t", "u"} {
			server.Declare(name, servicetest.Counter)
			server.Write(name, addOne)
		}
		outcomes := server.Updater.UpdateAll(t.Context(), server.Catalog.All(), update.Options{})
		require.Len(t, outcomes, 2)
		for _, outcome := range outcomes {
			require.NoError(t, outcome.Err)
			assert.EqualValues(t, 1, outcome.Report.Writes)
		}
	})
}

func TestABoundedUpdateIsNotShared(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := startStalled(t)
		server.Write("t", addOne)
		server.Write("t", addOne)
		var callers sync.WaitGroup
		for range 3 {
			callers.Go(func() {
				report, err := server.Updater.Update(t.Context(), "t", update.Options{MaxRecords: 1})
				assert.NoError(t, err)
				assert.EqualValues(t, 1, report.Records)
			})
		}
		synctest.Wait()
		server.release()
		callers.Wait()

		assert.EqualValues(t, 3, server.in.Number("SELECT n FROM t"))
	})
}

func TestAnUpdateOutlivesItsCaller(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := startStalled(t)
		ctx, hangUp := context.WithCancel(t.Context())
		go func() {
			_, err := server.Updater.Update(ctx, "t", update.Options{})
			assert.ErrorIs(t, err, context.Canceled)
		}()
		synctest.Wait()
		hangUp()
		synctest.Wait()
		server.release()
		synctest.Wait()

		assert.EqualValues(t, 1, server.in.Number("SELECT n FROM t"))
	})
}

// A deafQueue's reads of the table t wait until released is closed, even once their context has ended.
type deafQueue stalledQueue

func (q deafQueue) Read(ctx context.Context, topic string, spans []queue.Span, visit func(queue.Record) error) error {
	if topic == "test.t" {
		<-q.released
	}
	return q.Queue.Read(ctx, topic, spans, visit)
}

func TestNoCallerJoinsAnUpdateThatCloseIsWaitingFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		released := make(chan struct{})
		server := servicetest.New(t).Start(func(config *service.Config) { config.Queue = deafQueue{config.Queue, released} })
		server.Declare("t", servicetest.Counter)
		server.Write("t", addOne)
		var calls sync.WaitGroup
		calls.Go(func() {
			_, err := server.Updater.Update(t.Context(), "t", update.Options{})
			assert.ErrorIs(t, err, context.Canceled)
		})
		synctest.Wait()
		calls.Go(server.Updater.Close)
		synctest.Wait()

		calls.Go(func() {
			_, err := server.Updater.Update(t.Context(), "t", update.Options{})
			assert.ErrorContains(t, err, "shutting down")
		})
		synctest.Wait()
		close(released)
		calls.Wait()
	})
}

func TestClosingAnswersEveryCallerAndAppliesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := startStalled(t)
		var callers sync.WaitGroup
		for range 3 {
			callers.Go(func() {
				_, err := server.Updater.Update(t.Context(), "t", update.Options{})
				assert.ErrorIs(t, err, context.Canceled)
			})
			synctest.Wait()
		}
		server.Updater.Close()
		callers.Wait()

		_, err := server.Updater.Update(t.Context(), "t", update.Options{})
		require.True(t, fault.Is(err, fault.Unavailable), err)
		assert.ErrorContains(t, err, "shutting down")
		assert.Zero(t, server.in.Number("SELECT count(*) FROM t"))
	})
}
