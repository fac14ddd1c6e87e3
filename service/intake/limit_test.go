package intake_test

import (
	"fmt"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mergeq/service/fault"
	"mergeq/service/servicetest"
)

const limitedToThree = servicetest.Counter + `, "max_depth": 3`

// fill queues three records, and requires that a fourth is refused.
func fill(t *testing.T, server *servicetest.Server) {
	t.Helper()
	for range 3 {
		server.Write("t", addOne)
	}
	_, err := server.TryWrite("t", addOne)
	servicetest.RequireFault(t, err, fault.TooDeep)
	require.ErrorContains(t, err, "3 records are queued")
}

func TestTheLimitRefusesUntilAnUpdate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in := servicetest.New(t)
		server := in.Start()
		server.Declare("t", limitedToThree)
		for range 2 {
			fill(t, server)
			server.Update("t")
		}
		assert.EqualValues(t, 6, in.Number("SELECT n FROM t"), "a refused write is not queued")
		assert.EqualValues(t, 6, server.Intake.Accepted("t"))
	})
}

func TestTheLimitSeesAnotherServersUpdateAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in := servicetest.New(t)
		server, other := in.Start(), in.Start()
		server.Declare("t", limitedToThree)
		fill(t, server)
		other.Update("t")
		fill(t, server)
	})
}

func TestTheLimitCountsAnotherServersRecords(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in := servicetest.New(t)
		server, other := in.Start(), in.Start()
		server.Declare("t", limitedToThree)
		other.Write("t", addOne)
		other.Write("t", addOne)
		server.Write("t", addOne)

		_, err := server.TryWrite("t", addOne)
		servicetest.RequireFault(t, err, fault.TooDeep)
	})
}

func TestTheLimitStartsAgainWithANewTopic(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := servicetest.New(t).Start()
		server.Declare("t", limitedToThree)
		fill(t, server)
		require.NoError(t, server.Admin.Purge(t.Context(), "t", true))
		server.Declare("t", limitedToThree)
		fill(t, server)
	})
}

func TestAnAdmittedWriteOnlyAppends(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server, q := startWithTestQueue(servicetest.New(t))
		server.Declare("t", limitedToThree)
		synctest.Wait()

		before := q.describes.Load()
		for range 3 {
			server.Write("t", addOne)
		}
		assert.Equal(t, before, q.describes.Load())
	})
}

func TestTheLimitIsNotRaisedByWhatOtherPartitionsHaveApplied(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in := servicetest.New(t)
		other := in.Start()
		other.Declare("t", limitedToThree+`, "partitions": 8`)
		for key := range 20 {
			other.Write("t", fmt.Sprintf(`{"k": "key %d", "n": 1}`, key))
			other.Update("t")
		}

		// This server only ever appends to the partition of one key.
		fill(t, in.Start())
	})
}
