package main

import (
	"errors"
	"io"
	"net/http"
	"os"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"

	"mergeq/cli"
	"mergeq/client"
	"mergeq/test/testenv"
)

func TestDemoIgnoresSettingsAndCleansUp(t *testing.T) {
	testenv.Slow(t)
	temporary := t.TempDir()
	t.Setenv("TMPDIR", temporary)
	t.Setenv("MERGEQ_TOKENS", "not a token")
	require.NoError(t, new(demoCommand).Run(t.Context(), &cli.Console{Out: io.Discard, Err: t.Output()}))
	left, err := os.ReadDir(temporary)
	require.NoError(t, err)
	require.Empty(t, left)
}

// startLiveDemo runs a demo until the test ends, and returns a client with the URL and any token that it prints.
func startLiveDemo(t *testing.T, address string) *client.Client {
	printed, out := io.Pipe()
	ended := make(chan error, 1)
	go func() {
		err := (&demoCommand{Live: true, Listen: address}).Run(t.Context(), &cli.Console{Out: out, Err: t.Output()})
		ended <- errors.Join(err, out.CloseWithError(err))
	}()
	t.Cleanup(func() { require.NoError(t, <-ended) })
	welcome := make([]byte, 4096)
	n, err := printed.Read(welcome)
	require.NoError(t, err)
	match := regexp.MustCompile(`^Dashboard: (http://127\.0\.0\.1:\d+)/\n(?:Sign in with this token: (\S+))?`).FindStringSubmatch(string(welcome[:n]))
	require.NotNil(t, match, "%s", welcome[:n])
	return &client.Client{URL: match[1], Token: match[2]}
}

func TestALiveDemoNeedsATokenExceptOnLoopback(t *testing.T) {
	t.Setenv("MERGEQ_TOKENS", "") // The demo unsets it, and this restores it.
	local := startLiveDemo(t, "127.0.0.1:0")
	require.Empty(t, local.Token)
	_, err := local.Table(t.Context(), "page_stats")
	require.NoError(t, err)

	shared := startLiveDemo(t, ":0")
	_, err = shared.Table(t.Context(), "page_stats")
	require.NoError(t, err)
	shared.Token = ""
	_, err = shared.Table(t.Context(), "page_stats")
	var refusal *client.Problem
	require.ErrorAs(t, err, &refusal)
	require.Equal(t, http.StatusUnauthorized, refusal.Status)
}
