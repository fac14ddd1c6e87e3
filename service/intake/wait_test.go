package intake_test

import (
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mergeq/service/admin"
	"mergeq/service/checkpoint"
	"mergeq/service/intake"
	"mergeq/service/servicetest"
)

func TestARequestThatWaitsGetsOnlyItsOwnRejects(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in := servicetest.New(t)
		in.Exec(servicetest.CheckedCounter)
		server := in.Start()
		server.Declare("t", servicetest.Counter)
		server.Write("t", `{"k": "another's", "n": -1}`)

		receipt := send(t, server, intake.Request{Body: []byte(addOne + negative), Wait: true})
		assert.True(t, receipt.Applied)
		assert.EqualValues(t, 1, receipt.Rejected)
		require.Len(t, receipt.Rejects, 1)
		assert.JSONEq(t, negative, receipt.Rejects[0].Write)
		assert.EqualValues(t, 1, in.Number("SELECT sum(n) FROM t"))
	})
}

func TestARequestThatWaitsOnAPausedTableIsOnlyQueued(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := servicetest.New(t).Start()
		server.Declare("t", servicetest.Counter)
		server.Pause("t")

		receipt := send(t, server, intake.Request{Body: []byte(addOne), Wait: true})
		assert.False(t, receipt.Applied)
		assert.Len(t, receipt.Offsets, 1)
		assert.EqualValues(t, 1, *server.Depth("t").Depth)
	})
}

func TestADirectRequestIsAppliedOnceAndNeverQueued(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in := servicetest.New(t)
		in.Exec(servicetest.CheckedCounter)
		server := in.Start()
		server.Declare("t", directMode)

		for range 2 {
			receipt := send(t, server, intake.Request{Body: []byte(addOne + negative), IdempotencyKey: "once"})
			assert.True(t, receipt.Applied)
			assert.Equal(t, 2, receipt.Accepted)
			assert.EqualValues(t, 1, receipt.Rejected, "a retry gets the first answer")
			assert.EqualValues(t, 1, in.Number("SELECT sum(n) FROM t"))
		}
		assert.Zero(t, server.Depth("t").Partitions[0].High)
	})
}

func TestADirectRequestDoesNotPassAPauseOrEarlierWrites(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in := servicetest.New(t)
		server := in.Start()
		server.Declare("t", `"key": ["k"], "columns": [{"name": "k", "type": "text"}, {"name": "n", "type": "int"}], "mode": "direct"`)

		server.Pause("t")
		assert.False(t, server.Write("t", `{"k": "a", "n": 1}`).Applied)
		assert.Zero(t, in.Number("SELECT count(*) FROM t"))

		server.Resume("t")
		assert.True(t, server.Write("t", `{"k": "a", "n": 2}`).Applied)
		assert.Zero(t, *server.Depth("t").Depth)
		assert.EqualValues(t, 2, in.Number("SELECT n FROM t"))
	})
}

func TestARequestThatASeekSkipsIsNotAnsweredAsApplied(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in := servicetest.New(t)
		server, q := startWithTestQueue(in)
		server.Declare("t", servicetest.Counter)
		request := intake.Request{Body: []byte(addOne), Wait: true}

		q.afterAppend = func() {
			_, err := server.Admin.Seek(t.Context(), "t", admin.Seek{To: checkpoint.Latest, Force: true})
			require.NoError(t, err)
		}
		assert.False(t, send(t, server, request).Applied)

		q.afterAppend = func() { server.Update("t") }
		assert.True(t, send(t, server, request).Applied, "another update may apply it first")
		assert.EqualValues(t, 1, in.Number("SELECT n FROM t"))
	})
}
