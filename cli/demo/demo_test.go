package demo_test

import (
	"context"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mergeq/cli/demo"
	"mergeq/client"
	"mergeq/test/apptest"
	"mergeq/test/testenv"
)

func TestTourTellsWhatHappened(t *testing.T) {
	testenv.Slow(t)
	server := apptest.New(t, apptest.Embedded).Start()
	var out strings.Builder
	require.NoError(t, demo.Tour(t.Context(), &client.Client{URL: server.URL}, &out))
	assert.Regexp(t, `(?s)depth is 100 records.*depth is 0 records.*stored \d+ rows for 100,000 writes`, out.String())
	var views int64
	for _, row := range server.Table("page_stats").Get("/rows").Get("rows").Array() {
		assert.Regexp(t, row.Get("page").String()+" +"+row.Get("views").String()+" ", out.String())
		views += row.Get("views").Int()
	}
	assert.EqualValues(t, 100_000, views)

	// Both roll-ups, and then the events themselves, must come to the same totals.
	assert.Contains(t, out.String(), "Dropped 1,650 repeats")
	totals := regexp.MustCompile(`6,000 calls with [\d,]+ tokens`).FindAllString(out.String(), -1)
	require.Len(t, totals, 3)
	assert.Equal(t, []string{totals[2], totals[2]}, totals[:2])
}

func TestLiveFeedsEveryTableAndOneReject(t *testing.T) {
	server := apptest.New(t, apptest.Embedded).Start()
	ctx, stop := context.WithCancel(t.Context())
	var out strings.Builder
	ended := make(chan error)
	go func() { ended <- demo.Live(ctx, &client.Client{URL: server.URL}, &out) }()
	accepted := server.Service.Intake.Accepted
	require.Eventually(t, func() bool {
		return min(accepted("page_stats"), accepted("devices"), accepted("usage"), accepted("calls")) > 0
	}, time.Minute, 10*time.Millisecond)
	stop()
	require.NoError(t, <-ended)
	assert.Contains(t, out.String(), "Dashboard: "+server.URL)
	usage := server.Table("usage")
	usage.Update()
	assert.NotEmpty(t, usage.Get("/rejects").Get("rejects").Array())
}
