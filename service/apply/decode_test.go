package apply

import (
	"context"
	"fmt"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mergeq/database"
	"mergeq/queue"
	"mergeq/table"
)

// stall is a queue that does not answer.
func stall(ctx context.Context) error {
	select {
	case <-time.After(time.Minute):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func TestAJobDoesNotHoldItsRowsWhileTheQueueStalls(t *testing.T) {
	const limit = 5 * time.Second
	for _, writes := range []int{0, 1} {
		synctest.Test(t, func(t *testing.T) {
			source := func(ctx context.Context, visit func(queue.Record) error) error {
				if err := Records(patches(1, 2000))(ctx, visit); err != nil {
					return err
				}
				return stall(ctx)
			}
			job := Job{Router: patchedTable(t).Router(), Source: source, Budget: Budget{Bytes: 1 << 20, Time: limit, Writes: writes}}
			if writes == 1 {
				job.From = []database.PartitionCheckpoint{{Partial: database.Partial{Writes: 1999}}}
			}
			started := time.Now()
			result, err := Run(t.Context(), rowsOnly(nowhere{}), job)
			require.NoError(t, err)
			require.Less(t, time.Since(started), limit)
			require.EqualValues(t, 1, result.Records, "what has arrived is applied")
			require.False(t, result.Finished)
			require.Zero(t, result.Busy, "the wait is not the database's")
		})
	}
}

func TestAJobThatRunsOutOfTimeInItsSecondReadingCanBeMadeSmaller(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		readings := 0
		source := func(ctx context.Context, visit func(queue.Record) error) error {
			if readings++; readings > 1 {
				return stall(ctx)
			}
			return Records(patches(1, 100))(ctx, visit)
		}
		job := Job{Router: patchedTable(t).Router(), Source: source, Budget: Budget{Bytes: 1 << 20, Time: 5 * time.Second}}
		result, err := Run(t.Context(), rowsOnly(slowStore{refuses: true}), job)
		require.ErrorIs(t, err, ErrTooLong)
		require.Equal(t, 100, result.Attempted)
	})
}

func TestAResultHoldsLittleOfLargeRecords(t *testing.T) {
	const partitions, recordBytes = 64, 1 << 20
	for name, format := range map[string]string{"applied": `{"k":1,"doc":{"a":"%s"}}`, "rejected": `{"k":"%s"}`} {
		t.Run(name, func(t *testing.T) {
			source := func(_ context.Context, visit func(queue.Record) error) (err error) {
				for p := 0; p < partitions && err == nil; p++ {
					err = visit(queue.Record{Partition: p, Value: fmt.Appendf(nil, format, strings.Repeat("x", recordBytes))})
				}
				return err
			}
			before := liveBytes()
			result, err := Run(t.Context(), rowsOnly(nowhere{}), Job{Router: patchedTable(t).Router(), Source: source, Budget: Budget{Bytes: 8 << 20, StoreWhenFull: true}})
			require.NoError(t, err)
			require.Less(t, liveBytes()-before, partitions*recordBytes/2)
			require.Len(t, result.Last, partitions)
		})
	}
}

func liveBytes() int {
	runtime.GC()
	runtime.GC() // The second one empties the pools.
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func TestARecordThatIsNotJSONIsRejectedWhole(t *testing.T) {
	const good = `{"k":1,"n":1}`
	for name, bad := range map[string]string{
		"empty":                     ``,
		"cut short":                 `{"k":2,"n":1} {"k":`,
		"cut short in a late chunk": strings.Repeat(`{"k":2,"n":1}`, 5000) + `{"k":`,
	} {
		t.Run(name, func(t *testing.T) {
			db := newFakeDatabase()
			result := db.mustRun(t, jobOf(counterTable(t), recordsOf(good, bad, good)))
			assert.Equal(t, map[int64]int64{1: 2}, db.column(columnN))
			assert.Equal(t, []string{bad}, db.rejectedWrites)
			assert.EqualValues(t, 3, result.Writes)
		})
	}
}

func TestChunksComeInOrderAndKeepToTheirSize(t *testing.T) {
	const records, writes = 20, 100
	job := Job{Router: patchedTable(t).Router(), Source: Records(patches(records, writes)), Budget: Budget{Bytes: 32 << 10}}
	chunks := startDecoding(t.Context(), &job, new(clock))
	defer chunks.stop()

	var seen int64
	for {
		c, err := chunks.next(t.Context(), time.Time{})
		require.NoError(t, err)
		if c == nil {
			break
		}
		require.LessOrEqual(t, len(c.writes), 2*job.Budget.chunkWrites())
		for _, w := range c.writes {
			require.Equal(t, seen, w.record.Offset*writes+int64(w.index))
			seen++
		}
		require.Equal(t, seen%writes != 0, c.endsInsideRecord)
	}
	require.EqualValues(t, records*writes, seen)
}

func TestEachRecordIsReadUnderItsOwnDefinition(t *testing.T) {
	summed := counterTable(t)
	overwritten := counterTable(t, func(d *table.Definition, _ *table.Shape) { d.Columns[columnN].Merge = "last" })
	job := jobOf(summed, recordsOf(`{"k":1,"n":1} {"k":1,"n":2}`, `{"k":1,"n":10} {"k":1,"n":20}`))
	job.RouterFor = func(_ context.Context, r *queue.Record) (*table.Router, error) {
		if r.Offset == 0 {
			return overwritten.Router(), nil
		}
		return summed.Router(), nil
	}
	db := newFakeDatabase()
	db.mustRun(t, job)
	assert.Equal(t, map[int64]int64{1: 32}, db.column(columnN))
}
