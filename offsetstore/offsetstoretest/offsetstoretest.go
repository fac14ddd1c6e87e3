// Package offsetstoretest checks an offsetstore.Store against its contract.
package offsetstoretest

import (
	"fmt"
	"math"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mergeq/offsetstore"
)

// Run runs the suite. open returns an empty store, which the suite closes.
func Run(t *testing.T, open func(t *testing.T) offsetstore.Store) {
	for _, test := range []struct {
		name string
		run  func(*testing.T, offsetstore.Store)
	}{
		{"a missing table has no progress", testMissing},
		{"values are exact", testExact},
		{"times keep microseconds", testTimes},
		{"progress is replaced whole", testReplace},
		{"progress and failure are independent", testIndependent},
		{"many tables come back in order", testMany},
		{"callers share no memory with it", testCopies},
		{"readers never see a mixture", testAtomic},
	} {
		t.Run(test.name, func(t *testing.T) {
			store := open(t)
			t.Cleanup(func() { assert.NoError(t, store.Close()) })
			require.NoError(t, store.Ping(t.Context()))
			test.run(t, store)
		})
	}
}

func testMissing(t *testing.T, store offsetstore.Store) {
	assert.Zero(t, get(t, store))

	states, err := store.Get(t.Context())
	require.NoError(t, err)
	assert.Empty(t, states)

	assertKept(t, store, offsetstore.Progress{})
}

func testExact(t *testing.T, store offsetstore.Store) {
	progress := at(0, 300_000_000, 1<<53+1, math.MaxInt64)
	progress.LogID = "a+b/c= {é}\n"
	progress.Rejects = 1<<53 + 1
	progress.Partitions[2].Paused = true
	progress.Partitions[1].Fill = 7
	assertKept(t, store, progress)
}

func testTimes(t *testing.T, store offsetstore.Store) {
	progress := at(1)
	progress.LastSuccess = time.Date(2027, 1, 1, 4, 0, 0, 123_456_789, time.FixedZone("", -7*3600))
	require.NoError(t, store.SetProgress(t.Context(), table, progress))
	assert.WithinDuration(t, progress.LastSuccess.Truncate(time.Microsecond), get(t, store).Progress.LastSuccess, 0)
}

func testReplace(t *testing.T, store offsetstore.Store) {
	ahead := at(90, 91, 92)
	ahead.Partitions[0].Paused = true
	ahead.Rejects = 3
	ahead.LastSuccess = time.Unix(1_800_000_000, 0).UTC()
	assertKept(t, store, ahead)
	assertKept(t, store, at(5))
}

func testIndependent(t *testing.T, store offsetstore.Store) {
	gap, progress := offsetstore.Failure{Message: "the log starts at 9", Gap: true}, at(4)
	require.NoError(t, store.SetFailure(t.Context(), table, gap))
	assert.Equal(t, offsetstore.State{Failure: gap}, get(t, store))

	require.NoError(t, store.SetProgress(t.Context(), table, progress))
	assert.Equal(t, offsetstore.State{Progress: &progress, Failure: gap}, get(t, store))

	for _, failure := range []offsetstore.Failure{{Message: "the database is down"}, {Gap: true}, {}} {
		require.NoError(t, store.SetFailure(t.Context(), table, failure))
		assert.Equal(t, offsetstore.State{Progress: &progress, Failure: failure}, get(t, store))
	}
}

func testMany(t *testing.T, store offsetstore.Store) {
	tables, want := make([]string, 1000), make([]offsetstore.State, 1000)
	for i := range tables {
		tables[i] = fmt.Sprint("table_", i)
		if i%3 != 0 {
			want[i].Progress = new(at(int64(i)))
			require.NoError(t, store.SetProgress(t.Context(), tables[i], *want[i].Progress))
		}
	}
	states, err := store.Get(t.Context(), append(tables, tables[1])...)
	require.NoError(t, err)
	assert.Equal(t, append(want, want[1]), states)
}

func testCopies(t *testing.T, store offsetstore.Store) {
	progress := at(7)
	require.NoError(t, store.SetProgress(t.Context(), table, progress))
	progress.Partitions[0].Offset = 8
	get(t, store).Progress.Partitions[0].Offset = 9
	assert.Equal(t, at(7), *get(t, store).Progress)
}

func testAtomic(t *testing.T, store offsetstore.Store) {
	version := func(n int64) offsetstore.Progress { return at(slices.Repeat([]int64{n}, int(n))...) }
	assertKept(t, store, version(1))
	var writers sync.WaitGroup
	defer writers.Wait()
	for n := range int64(4) {
		writers.Go(func() {
			for range 100 {
				assert.NoError(t, store.SetProgress(t.Context(), table, version(n+1)))
			}
		})
	}
	for range 200 {
		progress := get(t, store).Progress
		require.NotNil(t, progress)
		require.Equal(t, version(progress.Partitions[0].Offset), *progress)
	}
}

const table = "page_stats"

func at(offsets ...int64) offsetstore.Progress {
	progress := offsetstore.Progress{LogID: "log"}
	for _, offset := range offsets {
		progress.Partitions = append(progress.Partitions, offsetstore.Partition{Offset: offset})
	}
	return progress
}

func get(t *testing.T, store offsetstore.Store) offsetstore.State {
	t.Helper()
	states, err := store.Get(t.Context(), table)
	require.NoError(t, err)
	require.Len(t, states, 1)
	return states[0]
}

func assertKept(t *testing.T, store offsetstore.Store, progress offsetstore.Progress) {
	t.Helper()
	require.NoError(t, store.SetProgress(t.Context(), table, progress))
	assert.Equal(t, &progress, get(t, store).Progress)
}
