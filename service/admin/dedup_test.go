package admin_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mergeq/service/checkpoint"
	"mergeq/service/servicetest"
)

func TestDedupEntriesAgeByAppendTimes(t *testing.T) {
	withCounter(t, func(t *testing.T, f fixture) {
		stream := f.Declare("t", servicetest.Counter+`, "dedup_window": "5s"`)
		expire := func() (anyLeft bool) {
			require.NoError(t, f.Admin.ExpireDedupEntries(t.Context(), stream))
			runs, err := f.DB.DedupRuns(t.Context(), "t")
			require.NoError(t, err)
			return len(runs) > 0
		}
		f.writeOnce()
		f.Update("t")
		f.writeOnce()
		time.Sleep(20 * time.Second)
		assert.True(t, expire(), "the retry is still queued")
		assert.EqualValues(t, 1, f.Update("t").Duplicates)

		f.queue(1)
		f.Update("t")
		assert.True(t, expire(), "a replay could still meet the key")
		_, err := f.Admin.Trim(t.Context(), "t", checkpoint.Stored)
		require.NoError(t, err)
		assert.False(t, expire())
	})
}
