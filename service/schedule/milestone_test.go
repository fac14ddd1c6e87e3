package schedule_test

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mergeq/database"
	"mergeq/queue"
	"mergeq/service"
	"mergeq/service/admin"
	"mergeq/service/fault"
	"mergeq/service/servicetest"
)

const (
	theirTopic = "theirs"
	decade     = 10 * 365 * 24 * time.Hour
	versioned  = `"key": ["k"], "version": "v", "columns": [{"name": "k", "type": "text"}, {"name": "v", "type": "int"}]`
)

// A theirQueue gives records their producers' times, and can compact them away. Its topics have one partition.
type theirQueue struct {
	queue.Queue
	// compacts is what the topics' settings say, and sequenced makes the records look like a mergeq server's.
	compacts, sequenced bool
	// skews has how wrong the clock was for each offset, and gone the offsets that compaction has removed.
	skews, gone sync.Map
	// unreadable makes every read of the first record fail.
	unreadable atomic.Bool
}

func (*theirQueue) KeepsProducerTimes(context.Context, string) (bool, error) { return true, nil }
func (q *theirQueue) Compacts(context.Context, string) (bool, error)         { return q.compacts, nil }

func (q *theirQueue) Read(ctx context.Context, topic string, spans []queue.Span, visit func(queue.Record) error) error {
	return q.Queue.Read(ctx, topic, spans, func(record queue.Record) error {
		if record.Offset == 0 && q.unreadable.Load() {
			return queue.ErrUnreadable
		}
		if _, gone := q.gone.Load(record.Offset); gone {
			return nil
		}
		if skew, ok := q.skews.Load(record.Offset); ok {
			record.Time = record.Time.Add(skew.(time.Duration))
		}
		record.ProducerTime = true
		if q.sequenced {
			record.Producer = 1
			record.Sequence = uint64(record.Offset) + 1
		}
		return visit(record)
	})
}

type theirFixture struct {
	*servicetest.Server
	t     *testing.T
	in    *servicetest.Install
	queue *theirQueue
}

func withTheirQueue(t *testing.T, q *theirQueue, test func(*testing.T, theirFixture)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		in := servicetest.New(t)
		q.Queue = in.Queue
		require.NoError(t, q.Ensure(t.Context(), theirTopic, 1))
		server := in.Start(func(config *service.Config) { config.Queue = q })
		test(t, theirFixture{Server: server, t: t, in: in, queue: q})
	})
}

// produce appends a record to a stream's topic, from a producer whose clock is wrong by skew.
func (f theirFixture) produce(stream string, skew time.Duration, value string) {
	f.t.Helper()
	topic := f.Catalog.Cached(stream).Topic
	f.queue.skews.Store(f.queue.Describe(f.t.Context(), topic)[0].Partitions[0].High, skew)
	require.NoError(f.t, f.queue.Append(f.t.Context(), topic, []queue.Record{{Value: []byte(value)}}))
}

func (f theirFixture) remembersDeletes(stream string) bool {
	f.t.Helper()
	found, err := f.DB.HasDedupEntries(f.t.Context(), stream, time.Now().Add(10*decade))
	require.NoError(f.t, err)
	return found
}

func (f theirFixture) countIDs() (count int) {
	f.t.Helper()
	runs, err := f.DB.DedupRuns(f.t.Context(), "s")
	require.NoError(f.t, err)
	for _, run := range runs {
		if run.State == database.RunLive {
			count += run.Entries
		}
	}
	return count
}

func TestDeletesExpireByTheServersClock(t *testing.T) {
	for name, skew := range map[string]time.Duration{"future": decade, "ancient": -decade} {
		t.Run(name, func(t *testing.T) {
			withTheirQueue(t, &theirQueue{}, func(t *testing.T, f theirFixture) {
				f.Declare("t", versioned+`, "dedup_window": "20s"`)
				f.produce("t", skew, `{"$op": "delete", "k": "a", "v": 5}`)
				f.produce("t", -skew, `{"k": "a", "v": 3}`)
				f.Update("t")
				advance(15 * time.Second)

				// This write is within the window, and then waits for far longer than that.
				f.produce("t", -skew, `{"k": "a", "v": 4}`)
				advance(2 * time.Minute)
				f.Update("t")
				assert.Zero(t, f.in.Number("SELECT count(*) FROM t"))

				advance(10 * time.Second)
				assert.False(t, f.remembersDeletes("t"))
			})
		})
	}
}

func TestAForeignTopicsDeletesExpire(t *testing.T) {
	withTheirQueue(t, &theirQueue{}, func(t *testing.T, f theirFixture) {
		f.DeclareStream("s", `"topic": "theirs", "dedup_window": "20s"`)
		f.Declare("t", versioned+`, "stream": "s", "ops": ["delete"]`)
		f.produce("s", decade, `{"k": "a", "v": 5}`)
		f.Update("s")
		advance(20 * time.Second)
		assert.True(t, f.remembersDeletes("s"))
		advance(30 * time.Second)
		assert.False(t, f.remembersDeletes("s"))
	})
}

func TestOurOwnTimesExpireEntriesOnATopicThatKeepsThem(t *testing.T) {
	withTheirQueue(t, &theirQueue{sequenced: true}, func(t *testing.T, f theirFixture) {
		f.Declare("s", versioned+`, "id": "v", "dedup_window": "5s", "keep_applied": "0s"`)
		f.Write("s", `{"$op": "delete", "k": "a", "v": 5}`)
		f.Update("s")
		advance(time.Minute)
		f.Write("s", `{"k": "b", "v": 1}`)
		f.Update("s")
		advance(10 * time.Second)
		assert.False(t, f.remembersDeletes("s"))
		assert.Equal(t, 1, f.countIDs())
	})
}

func TestACompactedTopicKeepsOnlyTheIDsOfItsRecords(t *testing.T) {
	withTheirQueue(t, &theirQueue{compacts: true}, func(t *testing.T, f theirFixture) {
		const counter = `"stream": "s", ` + servicetest.Counter
		f.DeclareStream("s", `"topic": "theirs", "id": "id", "dedup_window": "10m"`)
		f.Declare("t", counter)
		produce := func(ids ...int) {
			for _, id := range ids {
				f.produce("s", -decade, fmt.Sprintf(`{"id": %d, "k": "a", "n": %[1]d}`, id))
			}
		}
		produce(1, 2, 4, 4)
		f.Update("s")
		f.queue.gone.Store(int64(0), true)
		f.queue.gone.Store(int64(1), true)

		// A copy in the backlog keeps the id of a record that has gone.
		produce(1)
		advance(70 * time.Minute)
		require.Equal(t, 3, f.countIDs())
		assert.EqualValues(t, 1, f.Update("s").Duplicates)
		f.queue.gone.Store(int64(4), true)

		advance(3 * time.Minute)
		assert.Equal(t, 1, f.countIDs())
		f.Declare("unfilled", counter)
		const filled = counter + `, "start": "earliest"`
		_, err := f.TryDeclare("later", filled, admin.DeclareOptions{})
		servicetest.RequireFault(t, err, fault.NeedsForce)
		require.ErrorContains(t, err, "compacted")
		_, err = f.TryDeclare("later", filled, admin.DeclareOptions{Force: true})
		require.NoError(t, err)
		f.Update("s")
		assert.EqualValues(t, 4, f.in.Number("SELECT n FROM later"), "the two copies that are left count once")
	})
}

func TestOtherProducersIDsExpireFromOurOwnTopic(t *testing.T) {
	withTheirQueue(t, &theirQueue{}, func(t *testing.T, f theirFixture) {
		f.Declare("s", servicetest.Counter+`, "id": "n", "dedup_window": "20s", "keep_applied": "0s"`)
		f.produce("s", -decade, `{"k": "a", "n": 1}`)
		f.Update("s")
		advance(15 * time.Second)
		f.produce("s", -2*decade, `{"k": "a", "n": 1}`)
		advance(2 * time.Minute)
		assert.EqualValues(t, 1, f.Update("s").Duplicates, "a copy in the backlog keeps the id")

		advance(2 * time.Minute)
		assert.Zero(t, f.countIDs())
	})
}

func TestOtherProducersKeysKeepTheirWindowOnOurOwnTopic(t *testing.T) {
	withTheirQueue(t, &theirQueue{}, func(t *testing.T, f theirFixture) {
		f.Declare("s", servicetest.Counter+`, "dedup_window": "20s", "keep_applied": "0s"`)
		countDuplicates := func(offset int64, skew time.Duration) any {
			f.queue.skews.Store(offset, skew)
			record := queue.Record{IdempotencyKey: "key", Value: []byte(`{"k": "a", "n": 1}`)}
			require.NoError(t, f.queue.Append(t.Context(), f.Catalog.Cached("s").Topic, []queue.Record{record}))
			return f.Update("s").Duplicates
		}
		assert.Zero(t, countDuplicates(0, -decade))
		advance(15 * time.Second)
		assert.EqualValues(t, 1, countDuplicates(1, -decade), "an ancient time does not expire the key")
		assert.Zero(t, countDuplicates(2, -decade+time.Minute), "the producer's times measure the window")

		advance(2 * time.Minute)
		assert.Zero(t, f.countIDs())
	})
}

func TestDeletesExpireThoughASweepFails(t *testing.T) {
	withTheirQueue(t, &theirQueue{compacts: true}, func(t *testing.T, f theirFixture) {
		f.DeclareStream("s", `"topic": "theirs", "id": "v", "dedup_window": "10m"`)
		f.Declare("t", versioned+`, "stream": "s", "ops": ["delete"]`)
		f.produce("s", 0, `{"k": "a", "v": 1}`)
		f.produce("s", 0, `{"k": "b", "v": 2}`)
		f.Update("s")
		f.queue.unreadable.Store(true)
		advance(70 * time.Minute)

		f.produce("s", 0, `{"k": "c", "v": 3}`)
		f.Update("s")
		require.True(t, f.remembersDeletes("s"))
		advance(15 * time.Minute)
		assert.False(t, f.remembersDeletes("s"))
		assert.Equal(t, 3, f.countIDs(), "a failed sweep removes no id")
	})
}
