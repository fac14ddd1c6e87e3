package main

import (
	"io"
	"testing"

	"github.com/stretchr/testify/require"

	"mergeq/test/chaos/stack"
)

func TestJudgeGrowth(t *testing.T) {
	judge := func(at func(sample int) stack.Usage) error {
		samples := make([]stack.Usage, soakSamples)
		for i := range samples {
			samples[i] = at(i)
		}
		return judgeGrowth("server", samples, io.Discard)
	}
	require.NoError(t, judge(func(i int) stack.Usage { return stack.Usage{ResidentMiB: min(3*i, 60) + i%5*10} }), "warming up and wavering")
	require.ErrorContains(t, judge(func(i int) stack.Usage { return stack.Usage{ResidentMiB: 60 + i/2} }), "resident MiB grew")
	require.ErrorContains(t, judge(func(i int) stack.Usage { return stack.Usage{Goroutines: 30 + i/4} }), "goroutines grew")
	require.ErrorContains(t, judge(func(i int) stack.Usage { return stack.Usage{Files: 30 + i/4} }), "open files grew")
}
