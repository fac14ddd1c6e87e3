package cli_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"mergeq/queue"
	"mergeq/test/apptest"
	"mergeq/test/testenv"
)

func TestPurgeErasesAllButTheRows(t *testing.T) {
	testenv.Slow(t)
	apptest.EachStack(t, func(t *testing.T, in *apptest.Install) {
		server := in.Start()
		counter := server.Declare("counter", apptest.Counter)
		sh := shell{t: t, url: server.URL}
		reject(counter, "a", 2)
		rows := counter.Rows()
		sh.run(0, "pause", "counter")
		counter.Write(`{"k": "b", "n": 1}`)

		sh.run(2, "tables", "withdraw", "counter", "--force")
		assert.Contains(t, sh.run(6, "tables", "withdraw", "counter", "--purge"), "--force")
		assert.Contains(t, sh.run(0, "tables", "withdraw", "counter", "--purge", "--force"), "erased its queue")

		server.Declare("counter", apptest.Counter)
		assert.Equal(t, "There are no rejects.\n", sh.run(0, "rejects", "counter"))
		assert.Zero(t, counter.Update().Get("records").Int())
		assert.Equal(t, rows, counter.Rows())
	})
}

func TestAWithdrawnTableIsShownAndSettled(t *testing.T) {
	testenv.Slow(t)
	apptest.EachStack(t, func(t *testing.T, in *apptest.Install) {
		counter := in.Start().Declare("counter", apptest.Counter)
		sh := shell{t: t, url: counter.Server.URL}
		reject(counter, "a", 2)
		reject(counter, "b", 1)
		sh.run(0, "pause", "counter")
		sh.run(0, "tables", "withdraw", "counter")

		assert.Contains(t, sh.run(0, "rejects", "counter"), "3 rejects in all")
		sh.run(4, "rejects", "retry", "counter", "--all")
		assert.Equal(t, "Discarded 2 rejects.\n", sh.run(0, "rejects", "discard", "counter", "--key", "a"))
		assert.Equal(t, "Discarded 1 reject.\n", sh.run(0, "rejects", "discard", "counter", "--all"))

		// A server that has not heard of the withdrawal yet would queue this.
		assert.NoError(t, in.Queue.Append(t.Context(), in.Namespace+".counter", []queue.Record{{Value: []byte(addOne)}}))
		assert.Regexp(t, `counter +paused, withdrawn +1 `, sh.run(0, "depth"))
		sh.run(0, "tables", "withdraw", "counter", "--purge", "--force")
		assert.NotContains(t, sh.run(0, "depth"), "counter")
	})
}
