package admin_test

import (
	"fmt"
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mergeq/service/fault"
	"mergeq/service/inspect"
	"mergeq/service/mempool"
	"mergeq/service/servicetest"
)

// reject makes a reject for each key, of a write that subtracts one.
func (f fixture) reject(keys ...string) {
	f.t.Helper()
	for _, key := range keys {
		f.Write("t", fmt.Sprintf(`{"k": %q, "n": -1}`, key))
	}
	require.EqualValues(f.t, len(keys), f.Update("t").Rejected)
}

func (f fixture) rejectIDs() []int64 {
	f.t.Helper()
	page, err := f.Inspect.Rejects(f.t.Context(), f.Catalog.Cached("t"), inspect.RejectQuery{Limit: 100}, new(mempool.Reservation))
	require.NoError(f.t, err)
	var ids []int64
	for _, reject := range page.Rejects {
		ids = append(ids, reject.ID)
	}
	return ids
}

func TestARejectStaysUntilARetrySucceeds(t *testing.T) {
	withCounter(t, func(t *testing.T, f fixture) {
		f.reject("x")
		_, err := f.Admin.Retry(t.Context(), "t", 1, nil)
		servicetest.RequireFault(t, err, fault.InvalidWrite)
		assert.Equal(t, []int64{1}, f.rejectIDs())

		correction := []byte(`{"k": "x", "n": 5}`)
		_, err = f.Admin.Retry(t.Context(), "t", 1, correction)
		require.NoError(t, err)
		_, err = f.Admin.Retry(t.Context(), "t", 1, correction)
		servicetest.RequireFault(t, err, fault.NotFound)
		assert.EqualValues(t, 5, f.sum())
	})
}

func TestRetryAllKeepsTheIDsOfThoseThatFailAgain(t *testing.T) {
	withCounter(t, func(t *testing.T, f fixture) {
		f.reject("x", "y", "z")
		f.in.Exec("INSERT INTO t VALUES ('x', 10), ('z', 10)")

		result, err := f.Admin.RetryAll(t.Context(), "t", 2)
		require.NoError(t, err)
		assert.EqualValues(t, 2, result.Retried)
		assert.EqualValues(t, 1, result.Rejected)
		assert.Equal(t, []int64{2, 3}, f.rejectIDs())

		_, err = f.Admin.RetryAll(t.Context(), "t", math.MaxInt64)
		require.NoError(t, err)
		assert.Equal(t, []int64{2}, f.rejectIDs())
		assert.EqualValues(t, 18, f.sum())
	})
}

func TestRetryAllGoesThroughSeveralTransactions(t *testing.T) {
	withCounter(t, func(t *testing.T, f fixture) {
		const writes = 1001
		var body []byte
		for range writes {
			body = append(body, `{"k": "x", "n": -1}`...)
		}
		f.Write("t", string(body))
		require.EqualValues(t, writes, f.Update("t").Rejected)
		f.in.Exec("INSERT INTO t VALUES ('x', 2000)")

		result, err := f.Admin.RetryAll(t.Context(), "t", math.MaxInt64)
		require.NoError(t, err)
		assert.EqualValues(t, writes, result.Retried)
		assert.EqualValues(t, 2000-writes, f.sum())
	})
}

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
