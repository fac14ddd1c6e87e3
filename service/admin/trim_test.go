package admin_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mergeq/service/checkpoint"
)

func TestATrimNeverPassesTheCheckpoint(t *testing.T) {
	withCounter(t, func(t *testing.T, f fixture) {
		f.queue(2)
		f.Update("t")
		f.queue(3)

		for _, want := range []int{2, 0} {
			trimmed, err := f.Admin.Trim(t.Context(), "t", checkpoint.Latest)
			require.NoError(t, err)
			assert.EqualValues(t, want, trimmed.Records)
		}
		assert.EqualValues(t, 2, f.Depth("t").Partitions[0].Low)
		f.Update("t")
		assert.EqualValues(t, 5, f.sum())
	})
}

func TestATrimKeepsTheRecordsFromItsTimeOn(t *testing.T) {
	withCounter(t, func(t *testing.T, f fixture) {
		f.queue(2)
		time.Sleep(time.Second)
		cut := time.Now()
		f.queue(3)
		f.Update("t")

		trimmed, err := f.Admin.Trim(t.Context(), "t", checkpoint.At(cut))
		require.NoError(t, err)
		assert.EqualValues(t, 2, trimmed.Records)
	})
}
