package admin_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mergeq/service/fault"
	"mergeq/service/mempool"
	"mergeq/service/servicetest"
)

func TestDiscardsRemoveOnlyWhatTheyName(t *testing.T) {
	withCounter(t, func(t *testing.T, f fixture) {
		stream := f.Catalog.Cached("t")
		f.reject("x", "y", "x", "y", "x", "y")

		count, err := f.Admin.DiscardKey(t.Context(), stream, []string{"x"}, 4, new(mempool.Reservation))
		require.NoError(t, err)
		assert.EqualValues(t, 2, count)
		assert.Equal(t, []int64{2, 4, 5, 6}, f.rejectIDs())
		assert.JSONEq(t, `{"kind": "discard", "discarded": 2}`, f.lastEvent())

		require.NoError(t, f.Admin.Discard(t.Context(), "t", 4))
		servicetest.RequireFault(t, f.Admin.Discard(t.Context(), "t", 4), fault.NotFound)

		count, err = f.Admin.DiscardAll(t.Context(), stream, 5)
		require.NoError(t, err)
		assert.EqualValues(t, 2, count)
		assert.Equal(t, []int64{6}, f.rejectIDs())
		assert.EqualValues(t, 1, *f.Depth("t").Rejects)
	})
}
