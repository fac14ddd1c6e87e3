package main

import (
	"context"
	"errors"
	"log"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"mergeq/test/chaos/stack"
	"mergeq/test/harness"
	"mergeq/test/testenv"
)

func TestMain(m *testing.M) {
	if err := testenv.RunWithMergeq(m, harness.CrashPointBuild); err != nil {
		log.Fatal(err)
	}
}

// start runs a stack for the length of a test. Where the shared services are not
// configured their programs may be missing, so a test that needs one is skipped.
func start(t *testing.T, layout stack.Layout) *stack.Stack {
	t.Helper()
	if layout.Database != "" {
		testenv.Kafka(t)
	}
	st, err := stack.Start(t.Context(), testenv.Mergeq(t), t.TempDir(), layout)
	if errors.Is(err, stack.ErrNoMount) {
		t.Skipf("a full disk is NOT tested: %v", err)
	}
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, st.Close()) })
	return st
}

// rows are enough for an update on PostgreSQL to insert them with COPY.
const rows = 200

// A trial is a counter that knows what its sums must be.
type trial struct {
	*testing.T
	*stack.Stack
	table counter
	want  int
}

func newTrial(t *testing.T, st *stack.Stack) *trial {
	t.Helper()
	tr := &trial{T: t, Stack: st, table: counter(testenv.Name())}
	tr.revive()
	require.NoError(t, tr.table.declare(t.Context(), st))
	return tr
}

// A trialCase does something to a new trial, after which the sums must be exact.
type trialCase struct {
	name string
	run  func(*trial)
}

func runTrials(t *testing.T, st *stack.Stack, cases []trialCase) {
	t.Helper()
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			trial := newTrial(t, st)
			c.run(trial)
			trial.requireExact()
		})
	}
}

func (t *trial) revive() {
	t.Helper()
	require.NoError(t, t.Revive(t.Context()))
}

// write queues one record. It has no idempotency key, which would hide its being applied twice.
func (t *trial) write(server *stack.Server) {
	t.Helper()
	require.NoError(t, t.table.write(t.Context(), server.Client(), increments(rows, 1)))
	t.want++
}

// update returns the number of records applied.
func (t *trial) update(server *stack.Server) int {
	t.Helper()
	report, err := t.table.update(t.Context(), server.Client())
	require.NoError(t, err)
	return int(report.Writes / rows)
}

// updateInBackground is for an update that a fault will stop. Its error arrives when it ends.
func (t *trial) updateInBackground(server *stack.Server) <-chan error {
	ended := make(chan error, 1)
	go func() {
		_, err := t.table.update(t.Context(), server.Client())
		ended <- err
	}()
	return ended
}

func (t *trial) requireDepth(server *stack.Server, want int64) {
	t.Helper()
	depth, err := server.Client().Depth(t.Context(), string(t.table))
	require.NoError(t, err)
	require.Equal(t, &want, depth.Value.Depth, "the state is %s", depth.Value.State)
}

func (t *trial) requireUnknownDepth(server *stack.Server) {
	t.Helper()
	depth, err := server.Client().Depth(t.Context(), string(t.table))
	require.NoError(t, err)
	require.EqualValues(t, "unknown", depth.Value.State)
	require.Nil(t, depth.Value.Depth)
}

// requireExact repairs the stack, has every server update, and checks every sum.
func (t *trial) requireExact() {
	t.Helper()
	t.revive()
	for _, server := range t.Servers {
		require.NoError(t, harness.Await(t.Context(), "an update", func(context.Context) error { return <-t.updateInBackground(server) }))
	}
	sums, err := t.table.sums(t.Context(), t.Servers[0].Client())
	require.NoError(t, err)
	require.Equal(t, slices.Repeat([]int{t.want}, rows), sums)
}

// without leaves out the faults whose names hold any of some words.
func without(faults []fault, words ...string) []fault {
	return slices.DeleteFunc(faults, func(f fault) bool {
		return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(f.name, word) })
	})
}
