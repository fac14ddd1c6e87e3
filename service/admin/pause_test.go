package admin_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mergeq/service/fault"
	"mergeq/service/servicetest"
)

func TestAPauseHoldsWritesUntilItIsLifted(t *testing.T) {
	withCounter(t, func(t *testing.T, f fixture) {
		f.Pause("t")
		assert.JSONEq(t, `{"kind": "pause", "changed": [0], "paused": [0]}`, f.lastEvent())
		f.Pause("t")
		assert.JSONEq(t, `{"kind": "pause", "changed": [], "paused": [0]}`, f.lastEvent())
		f.queue(2)
		assert.False(t, f.Update("t").Complete)
		assert.Zero(t, f.sum())

		f.Resume("t")
		assert.JSONEq(t, `{"kind": "resume", "changed": [0], "paused": []}`, f.lastEvent())
		assert.True(t, f.Update("t").Complete)
		assert.EqualValues(t, 2, f.sum())
	})
}

func TestPartitionsArePausedOneByOne(t *testing.T) {
	withCounter(t, func(t *testing.T, f fixture) {
		f.Declare("wide", servicetest.Counter+`, "partitions": 3`)
		f.Pause("wide", 2)
		paused, err := f.Admin.SetPaused(t.Context(), "wide", []int{0}, true)
		require.NoError(t, err)
		assert.Equal(t, []int{0, 2}, paused)
		_, err = f.Admin.SetPaused(t.Context(), "wide", []int{3}, true)
		servicetest.RequireFault(t, err, fault.InvalidParameter)

		for i := range 20 {
			f.Write("wide", fmt.Sprintf(`{"k": "%d", "n": 1}`, i))
		}
		f.Update("wide")
		for _, p := range f.Depth("wide").Partitions {
			assert.Equal(t, p.Partition == 1, *p.Depth == 0, "partition %d", p.Partition)
		}
	})
}
