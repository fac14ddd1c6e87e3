package schedule_test

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mergeq/offsetstore"
	"mergeq/service"
	"mergeq/service/intake"
	"mergeq/service/servicetest"
	"mergeq/service/update"
)

const addOne = `{"k": "a", "n": 1}`

// advance moves the fake clock, which starts at midnight UTC, and lets the background work settle.
func advance(duration time.Duration) {
	time.Sleep(duration)
	synctest.Wait()
}

func total(in *servicetest.Install) int64 { return in.Number("SELECT sum(n) FROM t") }

func countUpdates(count *atomic.Int64) func(*service.Config) {
	return func(config *service.Config) { config.Observe = func(update.Report, error) { count.Add(1) } }
}

func TestEveryWaitsForItsInterval(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in := servicetest.New(t)
		server := in.Start()
		server.Declare("t", servicetest.Counter+`, "auto_update": {"every": "10s"}`)
		server.Write("t", addOne)

		advance(9 * time.Second)
		assert.Zero(t, total(in))
		advance(2 * time.Second)
		assert.EqualValues(t, 1, total(in))
	})
}

func TestServersTakeOneTurnAnInterval(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in := servicetest.New(t)
		var updates atomic.Int64
		server := in.Start(countUpdates(&updates))
		in.Start(countUpdates(&updates))
		server.Declare("t", servicetest.Counter+`, "auto_update": {"every": "5s"}`)

		for range 22 {
			server.Write("t", addOne)
			advance(time.Second)
		}
		assert.EqualValues(t, 4, updates.Load())
	})
}

func TestAtDepthWaitsForThatManyRecords(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in := servicetest.New(t)
		server := in.Start()
		server.Declare("t", servicetest.Counter+`, "auto_update": {"at_depth": 3}`)
		server.Write("t", addOne)
		server.Write("t", addOne)
		advance(5 * time.Second)
		assert.Zero(t, total(in))

		server.Write("t", addOne)
		advance(time.Second)
		assert.EqualValues(t, 3, total(in))
	})
}

func TestMaxRecordsCapsTheRateHoweverDeep(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in := servicetest.New(t)
		server := in.Start()
		server.Declare("t", servicetest.Counter+`, "auto_update": {"every": "2s", "at_depth": 1, "max_records": 3}`)
		for range 10 {
			server.Write("t", addOne)
		}
		advance(time.Second)
		for _, want := range []int64{3, 6, 9, 10} {
			advance(2 * time.Second)
			assert.Equal(t, want, total(in))
		}
	})
}

func TestUpdatesWaitForTheirWindow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in := servicetest.New(t)
		server := in.Start()
		server.Declare("t", servicetest.Counter+`, "auto_update": {"every": "1s", "windows": [{"from": "00:01", "to": "00:02"}]}`)
		server.Write("t", addOne)

		advance(59 * time.Second)
		assert.Zero(t, total(in))
		advance(5 * time.Second)
		assert.EqualValues(t, 1, total(in))
	})
}

func TestAFailingTableBacksOffAndThenRecovers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in := servicetest.New(t)
		var updates atomic.Int64
		server := in.Start(countUpdates(&updates))
		server.Declare("t", servicetest.Counter+`, "auto_update": {"every": "100ms"}`)
		server.Write("t", addOne)
		in.Exec("ALTER TABLE t RENAME COLUMN n TO m")

		// The pauses are 1, 2, 4, 8 and 16 seconds.
		advance(20 * time.Second)
		assert.EqualValues(t, 5, updates.Load())
		in.Exec("ALTER TABLE t RENAME COLUMN m TO n")
		advance(15 * time.Second)
		assert.EqualValues(t, 1, total(in))
	})
}

func TestOnlyAppliedRecordsPastTheirRetentionAreTrimmed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in := servicetest.New(t)
		server := in.Start()
		stream := server.Declare("t", servicetest.Counter+`, "keep_applied": "20s"`)
		low := func() int64 { return in.Queue.Describe(t.Context(), stream.Topic)[0].Partitions[0].Low }
		server.Write("t", addOne)
		server.Update("t")
		server.Write("t", addOne)

		advance(15 * time.Second)
		assert.Zero(t, low())
		advance(15 * time.Second)
		assert.EqualValues(t, 1, low())
	})
}

func TestIdempotencyKeysExpireByAppendTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in := servicetest.New(t)
		server := in.Start()
		stream := server.Declare("t", servicetest.Counter+`, "dedup_window": "5s", "keep_applied": "1s"`)
		remembered := func() bool {
			runs, err := server.DB.DedupRuns(t.Context(), "t")
			require.NoError(t, err)
			return len(runs) > 0
		}
		_, err := server.Intake.Write(t.Context(), stream, intake.Request{Body: []byte(addOne), IdempotencyKey: "first"})
		require.NoError(t, err)
		server.Update("t")

		advance(20 * time.Second)
		assert.True(t, remembered(), "the clock alone expires nothing")
		server.Write("t", addOne)
		server.Update("t")
		advance(5 * time.Second)
		assert.False(t, remembered())
	})
}

func TestWrongOffsetsAreRepaired(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in := servicetest.New(t)
		server := in.Start()
		server.Declare("t", servicetest.Counter)
		server.Write("t", addOne)
		server.Update("t")
		want, err := in.Offsets.Get(t.Context(), "t")
		require.NoError(t, err)
		require.NoError(t, in.Offsets.SetProgress(t.Context(), "t", offsetstore.Progress{Partitions: []offsetstore.Partition{{Offset: 99}}}))

		advance(6 * time.Second)
		got, err := in.Offsets.Get(t.Context(), "t")
		require.NoError(t, err)
		assert.Equal(t, want, got)
	})
}
