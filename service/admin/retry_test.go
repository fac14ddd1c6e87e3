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
