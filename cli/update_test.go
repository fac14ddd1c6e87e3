package cli_test

import (
	"log/slog"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"mergeq/test/apptest"
)

func TestRejectingEverythingDoesNotReadLikeASuccess(t *testing.T) {
	var logged strings.Builder
	log := slog.New(slog.NewTextHandler(&logged, &slog.HandlerOptions{Level: slog.LevelWarn}))
	server := apptest.New(t, apptest.Embedded).Start(func(o *apptest.Options) { o.Service.Log, o.API.Log = log, log })
	counter := server.Declare("counter", apptest.Counter)
	sh := shell{t: t, url: server.URL}

	counter.Write(`{"k": "a", "n": 9223372036854775807} {"k": "a", "n": 1}`)
	assert.Contains(t, sh.run(0, "update", "--dry-run"), "\ncounter: would reject 1 of 2 writes\n")
	assert.Contains(t, sh.run(0, "update"), "\ncounter: rejected 1 of 2 writes: see mergeq rejects counter\n")

	counter.Write(`{"k": "a", "n": 2} {"k": "a", "n": 3}`)
	assert.Contains(t, sh.run(0, "update", "--dry-run"), "\ncounter: would apply nothing, and reject 2 of 2 writes\n")
	counter.Write(`{"k": "a", "n": -1}`)
	assert.Contains(t, sh.run(0, "update", "counter", "--max-records", "1"), "\ncounter: applied nothing, and rejected 2 of 2 writes: see")
	assert.Contains(t, sh.run(3, "rejects", "retry", "counter", "--all"), "Retried 3 rejects, and none succeeded.")

	assert.NotContains(t, sh.run(0, "update"), "counter:")
	assert.Contains(t, sh.run(3, "rejects", "retry", "counter", "--all"), "Retried 3 rejects, and 1 write succeeded.")

	server.Stop()
	assert.Contains(t, logged.String(), `level=WARN msg="writes rejected" table=counter rejected=2 merged=0`)
	assert.Contains(t, logged.String(), `level=WARN msg="writes rejected again" table=counter rejected=3 retried=3`)
}
