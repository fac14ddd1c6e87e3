package cli_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mergeq/test/apptest"
)

const addOne = `{"k": "a", "n": 1}`

func TestSeekPrintsTheFlagsThatAgreeToIt(t *testing.T) {
	counter := apptest.New(t, apptest.Embedded).Start().Declare("counter", apptest.Counter)
	sh := shell{t: t, url: counter.Server.URL}
	counter.Write(addOne)
	assert.Equal(t, "mergeq: this seek would skip 1 record: give --force and --expect to do it\n"+
		"To do exactly that, run the same command with --force --expect 0,0:0-1\n", sh.run(6, "seek", "counter", "--to", "latest"))

	counter.Write(addOne)
	agreed := strings.Fields("seek counter --to latest --force --expect 0,0:0-1")
	assert.Contains(t, sh.run(0, agreed...), "Skipped 1 record;")
	assert.Contains(t, sh.run(6, agreed...), "--expect 1,0:1-2")

	sh.run(2, "seek", "counter", "--to", "latest", "--expect", "1,0:1-2")
	for _, bad := range []string{"", "1", "x,0:1-2", "1,0:1", "1,0:1-2x", "1,expired,0:1-2"} {
		sh.run(2, "seek", "counter", "--to", "latest", "--force", "--expect", bad)
	}
	assert.EqualValues(t, 1, counter.Get("/depth").Get("depth").Int())
}

func TestSeekNoticesThatARecordWasBegun(t *testing.T) {
	apptest.EachStack(t, func(t *testing.T, in *apptest.Install) {
		counter := in.Start().Declare("counter", apptest.Counter)
		sh := shell{t: t, url: counter.Server.URL}
		counter.Write(strings.Repeat(addOne, 3))
		assert.Contains(t, sh.run(6, "seek", "counter", "--to", "latest"), "--expect 0,0:0-1\n")

		// This is the checkpoint after a batch that ended inside the record.
		tx, err := counter.Server.DB.Begin(t.Context(), "counter")
		require.NoError(t, err)
		tx.Checkpoint.Partitions[0].Partial.Writes = 2
		require.NoError(t, tx.Commit(t.Context()))
		tx.Release()
		assert.Contains(t, sh.run(6, "seek", "counter", "--to", "latest", "--force", "--expect", "0,0:0-1"), "--expect 0,0:0-1,+2\n")
		sh.run(0, "seek", "counter", "--to", "latest", "--force", "--expect", "0,0:0-1,+2")
	})
}

func TestSeekAgreesToAGap(t *testing.T) {
	in := apptest.New(t, apptest.Embedded)
	counter := in.Start().Declare("counter", apptest.Counter)
	sh := shell{t: t, url: counter.Server.URL}
	counter.Write(addOne)
	assert.NoError(t, in.Queue.Trim(t.Context(), in.Namespace+".counter", 0, 1))
	assert.Contains(t, sh.run(6, "seek", "counter", "--to", "earliest"), "--expect 0,0:0-1,expired\n")
	sh.run(0, "seek", "counter", "--to", "earliest", "--force", "--expect", "0,0:0-1,expired")
}

// interleaved returns a shell whose every request is followed by something else happening on the server.
func interleaved(t *testing.T, server *apptest.Server, after func()) shell {
	proxy := proxyTo(t, server)
	proxy.ModifyResponse = func(*http.Response) error {
		after()
		return nil
	}
	front := httptest.NewServer(proxy)
	t.Cleanup(front.Close)
	return shell{t: t, url: front.URL}
}

func TestBareForceWorksWhileUpdatesMoveTheOffset(t *testing.T) {
	counter := apptest.New(t, apptest.Embedded).Start().Declare("counter", apptest.Counter)
	for range 10 {
		counter.Write(addOne)
	}
	sh := interleaved(t, counter.Server, func() { counter.Do(200, http.MethodPost, "/update?max_records=1", "") })
	assert.Contains(t, sh.run(0, "seek", "counter", "--to", "latest", "--force"), "Skipped 6 records")
}

func TestBareForceStopsAtAnotherSeek(t *testing.T) {
	counter := apptest.New(t, apptest.Embedded).Start().Declare("counter", apptest.Counter)
	counter.Write(addOne)
	sh := interleaved(t, counter.Server, func() { counter.Do(200, http.MethodPost, "/seek", `{"to": "stored"}`) })
	assert.Contains(t, sh.run(6, "seek", "counter", "--to", "latest", "--force"), "nothing was done")
	assert.EqualValues(t, 1, counter.Get("/depth").Get("depth").Int())
}

func TestBareForceNeverTurnsASkipIntoAReplay(t *testing.T) {
	// The updates pass the first offset while the command sends figures back, and the second just after.
	for _, to := range []string{"1", "3"} {
		counter := apptest.New(t, apptest.Embedded).Start().Declare("counter", apptest.Counter)
		for range 10 {
			counter.Write(addOne)
		}
		sh := interleaved(t, counter.Server, func() { counter.Do(200, http.MethodPost, "/update?max_records=1", "") })
		assert.Contains(t, sh.run(6, "seek", "counter", "--to", to, "--force"), "nothing was done")
		counter.Update()
		assert.EqualValues(t, 10, counter.Get("/rows").Get("rows.0.n").Int(), to)
	}
}

func TestBareForceReplaysWhileUpdatesMoveTheOffset(t *testing.T) {
	counter := apptest.New(t, apptest.Embedded).Start().Declare("counter", apptest.Counter)
	for range 10 {
		counter.Write(addOne)
	}
	counter.Do(200, http.MethodPost, "/update?max_records=2", "")
	sh := interleaved(t, counter.Server, func() { counter.Do(200, http.MethodPost, "/update?max_records=1", "") })
	assert.Contains(t, sh.run(0, "seek", "counter", "--to", "1", "--force"), "repeats 5")
}
