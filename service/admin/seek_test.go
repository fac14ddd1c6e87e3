package admin_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mergeq/client"
	"mergeq/service/admin"
	"mergeq/service/checkpoint"
	"mergeq/service/fault"
	"mergeq/service/servicetest"
)

// refusedSeek requires that a seek needs force, and returns what the refusal shows.
func (f fixture) refusedSeek(seek admin.Seek) client.Problem {
	f.t.Helper()
	_, err := f.Admin.Seek(f.t.Context(), "t", seek)
	return servicetest.RequireFault(f.t, err, fault.NeedsForce)
}

func (f fixture) seek(seek admin.Seek) client.SeekResult {
	f.t.Helper()
	result, err := f.Admin.Seek(f.t.Context(), "t", seek)
	require.NoError(f.t, err)
	return result
}

func TestASeekThatSkipsOrRepeatsNeedsForce(t *testing.T) {
	withCounter(t, func(t *testing.T, f fixture) {
		f.queue(2)
		f.Update("t")
		f.queue(3)

		assert.EqualValues(t, 3, *f.refusedSeek(admin.Seek{To: checkpoint.Latest}).Skipped)
		back := f.refusedSeek(admin.Seek{To: checkpoint.Earliest})
		assert.EqualValues(t, 2, *back.Repeated)
		assert.EqualValues(t, []string{"n"}, back.CountsTwice)
		f.seek(admin.Seek{To: checkpoint.Stored})

		f.Update("t")
		assert.EqualValues(t, 5, f.sum())
	})
}

func TestARefusedSeekAgreesInNumberWithItsRecords(t *testing.T) {
	withCounter(t, func(t *testing.T, f fixture) {
		for _, want := range []string{`repeat 1 record and count it twice in ["n"]`, `repeat 2 records and count them twice in ["n"]`} {
			f.queue(1)
			f.Update("t")
			_, err := f.Admin.Seek(t.Context(), "t", admin.Seek{To: checkpoint.Earliest})
			assert.ErrorContains(t, err, want)
		}
	})
}

func TestAnExpectationSkipsOnlyWhatWasShown(t *testing.T) {
	withCounter(t, func(t *testing.T, f fixture) {
		f.queue(2)
		shown := f.refusedSeek(admin.Seek{To: checkpoint.Latest})
		f.queue(3)

		f.seek(admin.Seek{To: checkpoint.Latest, Force: true, Expect: shown.Expect, Note: "bad import"})
		assert.JSONEq(t, `{"kind": "seek", "partitions": [{"partition": 0, "from": 0, "to": 2}],
			"skipped": 2, "repeated": 0, "counts_twice": [], "note": "bad import"}`, f.lastEvent())
		f.Update("t")
		assert.EqualValues(t, 3, f.sum())
	})
}

func TestAnExpectationLapsesWhenTheOffsetMoves(t *testing.T) {
	withCounter(t, func(t *testing.T, f fixture) {
		f.queue(1)
		f.Update("t")
		shown := f.refusedSeek(admin.Seek{To: checkpoint.Earliest})
		f.queue(1)
		f.Update("t")

		again := f.refusedSeek(admin.Seek{To: checkpoint.Earliest, Force: true, Expect: shown.Expect})
		assert.EqualValues(t, 2, *again.Repeated)
	})
}

func TestAReplayThatIsSentTwiceHappensOnce(t *testing.T) {
	withCounter(t, func(t *testing.T, f fixture) {
		f.queue(2)
		f.Update("t")
		replay := admin.Seek{To: checkpoint.Earliest, Force: true, Expect: f.refusedSeek(admin.Seek{To: checkpoint.Earliest}).Expect}
		f.seek(replay)
		f.Update("t")

		// The offsets are now as they were when the expectation was shown.
		f.refusedSeek(replay)
		assert.EqualValues(t, 4, f.sum())
	})
}

func TestOnlyAForcedSeekPassesAGap(t *testing.T) {
	withCounter(t, func(t *testing.T, f fixture) {
		f.queue(3)
		require.NoError(t, f.in.Queue.Trim(t.Context(), "test.t", 0, 2))

		shown := f.refusedSeek(admin.Seek{To: checkpoint.Earliest})
		assert.EqualValues(t, "expired", shown.Expect.Gap)
		assert.EqualValues(t, 2, f.seek(admin.Seek{To: checkpoint.Earliest, Force: true, Expect: shown.Expect}).Skipped)
		f.Update("t")
		assert.EqualValues(t, 1, f.sum())
	})
}
