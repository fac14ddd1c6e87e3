package cli_test

import (
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mergeq/test/apptest"
)

func TestHistoryIsPagedAndFilteredByKind(t *testing.T) {
	counter := apptest.New(t, apptest.Embedded).Start().Declare("counter", apptest.Counter)
	sh := shell{t: t, url: counter.Server.URL}
	assert.Equal(t, "There are no events.\n", sh.run(0, "history", "counter"))
	counter.Write(`{"k": "a", "n": 1}`)
	sh.run(0, "seek", "counter", "--to", "latest", "--force", "--note", "a load test")
	sh.run(0, "pause", "counter")
	sh.run(0, "resume", "counter")

	first := sh.run(0, "history", "counter", "--kind", "seek,pause", "--limit", "1")
	cursor := regexp.MustCompile(`Z +pause +Paused partition 0\.\nThere are more: give --cursor (\w+)\.\n$`).FindStringSubmatch(first)
	require.NotNil(t, cursor, first)
	assert.Regexp(t, `DETAILS\n\S+ +seek +Moved partition 0 from 0 to 1: 1 record skipped\. Note: "a load test"\n$`, sh.run(0, "history", "counter", "--cursor", cursor[1]))
	sh.run(3, "history", "counter", "--kind", "skip")
}
