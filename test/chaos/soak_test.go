package main

import (
	"io"
	"testing"

	"github.com/stretchr/testify/require"

	"mergeq/test/chaos/stack"
)

func TestCheckGrowth(t *testing.T) {
	check := func(at func(sample int) stack.Usage) error {
		samples := make([]stack.Usage, soakSamples)
		for i := range samples {
			samples[i] = at(i)
		}
		return checkGrowth("server", samples, io.Discard)
	}
	require.NoError(t, check(func(i int) stack.Usage { return stack.Usage{ResidentMiB: min(3*i, 60) + i%5*10} }), "warming up and wavering")
	require.ErrorContains(t, check(func(i int) stack.Usage { return stack.Usage{ResidentMiB: 60 + i/2} }), "resident MiB grew")
	require.ErrorContains(t, check(func(i int) stack.Usage { return stack.Usage{Goroutines: 30 + i/4} }), "goroutines grew")
	require.ErrorContains(t, check(func(i int) stack.Usage { return stack.Usage{Files: 30 + i/4} }), "open files grew")
}
