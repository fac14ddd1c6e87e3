package main

import (
	"os"
	"testing"

	"mergeq/test/testenv"

	"github.com/stretchr/testify/require"
)

func TestDemoIgnoresSettingsAndCleansUp(t *testing.T) {
	testenv.Slow(t)
	temporary := t.TempDir()
	t.Setenv("TMPDIR", temporary)
	t.Setenv("MERGEQ_TOKENS", "not a token")
	require.NoError(t, new(demoCommand).Run(t.Context()))
	left, err := os.ReadDir(temporary)
	require.NoError(t, err)
	require.Empty(t, left)
}
