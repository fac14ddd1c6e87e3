package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"mergeq/test/chaos/stack"
	"mergeq/test/testenv"
)

// program is mergeq with its crash points.
var program string

func TestMain(m *testing.M) {
	if err := buildAndRun(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func buildAndRun(m *testing.M) error {
	dir, err := os.MkdirTemp("", "mergeq-chaos-")
	if err != nil {
		return err
	}
	if program, err = stack.Build(context.Background(), dir); err != nil {
		return err
	}
	m.Run()
	return os.RemoveAll(dir)
}

// start runs a stack for the length of a test. Where the shared services are not
// configured their programs may be missing, so a test that needs one is skipped.
func start(t *testing.T, layout stack.Layout) *stack.Stack {
	t.Helper()
	if layout.Postgres {
		testenv.Kafka(t)
	}
	on, err := stack.Start(t.Context(), program, t.TempDir(), layout)
	if errors.Is(err, stack.ErrNoMount) {
		t.Skipf("a full disk is NOT tested: %v", err)
	}
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, on.Close()) })
	return on
}

// rows are enough for an update to insert them with COPY.
const rows = 200

// A trial is a counter that knows what its sums must be.
type trial struct {
	*testing.T
	*stack.Stack
	table counter
	want  int
}

func newTrial(t *testing.T, on *stack.Stack) *trial {
	t.Helper()
	tr := &trial{T: t, Stack: on, table: counter(testenv.Name())}
	tr.revive()
	require.NoError(t, tr.table.declare(t.Context(), on))
	return tr
}

func (t *trial) revive() {
	t.Helper()
	require.NoError(t, t.Revive(t.Context()))
}

// write queues one record. It has no idempotency key, which would hide its being applied twice.
func (t *trial) write(server *stack.Server) {
	t.Helper()
	_, err := server.Write(t.Context(), string(t.table), "", increments(rows, 1))
	require.NoError(t, err)
	t.want++
}

// update returns the number of records applied.
func (t *trial) update(server *stack.Server) int {
	t.Helper()
	report, err := server.Update(t.Context(), string(t.table))
	require.NoError(t, err)
	return int(report.Writes / rows)
}

// updateInBackground is for an update that a fault will stop. Its error arrives when it ends.
func (t *trial) updateInBackground(server *stack.Server) <-chan error {
	ended := make(chan error, 1)
	go func() {
		_, err := server.Update(t.Context(), string(t.table))
		ended <- err
	}()
	return ended
}

func (t *trial) requireDepth(server *stack.Server, want int64) {
	t.Helper()
	depth, err := server.Depth(t.Context(), string(t.table))
	require.NoError(t, err)
	require.Equal(t, &want, depth.Depth, "the state is %s", depth.State)
}

func (t *trial) requireUnknownDepth(server *stack.Server) {
	t.Helper()
	depth, err := server.Depth(t.Context(), string(t.table))
	require.NoError(t, err)
	require.Equal(t, "unknown", depth.State)
	require.Nil(t, depth.Depth)
}

// requireExact repairs the stack, has every server update, and checks every sum.
func (t *trial) requireExact() {
	t.Helper()
	t.revive()
	for _, server := range t.Servers {
		require.NoError(t, stack.Await(t.Context(), "an update", func(context.Context) error { return <-t.updateInBackground(server) }))
	}
	sums, err := t.table.sums(t.Context(), t.Servers[0].API)
	require.NoError(t, err)
	require.Equal(t, slices.Repeat([]int{t.want}, rows), sums)
}

// without leaves out the faults whose names hold any of some words.
func without(faults []fault, words ...string) []fault {
	return slices.DeleteFunc(faults, func(f fault) bool {
		return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(f.name, word) })
	})
}
