package cli_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"mergeq/test/apptest"
)

// overflowing has more rejects than an answer lists.
var overflowing = `{"$op": "set", "k": "a", "n": 9223372036854775807}` + strings.Repeat(addOne, 1500)

func TestWriteWaitsAndCountsEveryReject(t *testing.T) {
	counter := apptest.New(t, apptest.Embedded).Start().Declare("counter", apptest.Counter)
	sh := shell{t: t, url: counter.Server.URL}
	assert.Regexp(t, `Applied 1 write\.\nRejected 1,500 writes: see mergeq rejects counter\n$`, sh.fed(overflowing).run(0, "write", "counter", "--wait"))

	sh.run(0, "pause", "counter")
	assert.Contains(t, sh.fed(addOne).run(0, "write", "counter", "--wait"), "Applied 0 writes. The server answered before it could apply 1 write.")
}

func TestWriteCountsTheRejectsOfDirectMode(t *testing.T) {
	counter := apptest.New(t, apptest.Embedded).Start().Declare("counter", apptest.With(apptest.Counter, `"mode": "direct"`))
	sh := shell{t: t, url: counter.Server.URL}
	assert.JSONEq(t, `{"table": "counter", "queued": 1501, "in_doubt": 0, "applied": 1, "rejected": 1500}`,
		sh.fed(overflowing).run(0, "write", "counter", "--json"))
}
