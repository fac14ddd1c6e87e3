package admin_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mergeq/service/servicetest"
)

func TestDedupEntriesAgeByAppendTimes(t *testing.T) {
	withCounter(t, func(t *testing.T, f fixture) {
		stream := f.Declare("t", servicetest.Counter+`, "dedup_window": "5s"`)
		expire := func() (anyLeft bool) {
			require.NoError(t, f.Admin.ExpireDedupEntries(t.Context(), stream))
			anyLeft, err := f.DB.HasDedupEntries(t.Context(), "t", time.Now().Add(time.Hour))
			require.NoError(t, err)
			return anyLeft
		}
		f.writeOnce()
		f.Update("t")
		f.writeOnce()
		time.Sleep(20 * time.Second)
		assert.True(t, expire(), "the retry is still queued")
		assert.EqualValues(t, 1, f.Update("t").Duplicates)

		f.queue(1)
		f.Update("t")
		assert.False(t, expire())
	})
}
