package main

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"mergeq/test/chaos/stack"
	"mergeq/test/harness"
	"mergeq/test/testenv"
)

// TestMySQL has the faults in which the database takes part. Its cases take turns on one stack for each server.
func TestMySQL(t *testing.T) {
	t.Parallel()
	testenv.EachFlavor(t, func(t *testing.T, flavor harness.Flavor) {
		t.Parallel()
		testenv.FlavorServer(t, flavor)
		st := start(t, stack.Layout{Servers: 3, Brokers: 1, Database: stack.Engine(flavor)})
		runTrials(t, st, []trialCase{
			{"cut before COMMIT", func(t *trial) { cutInUpdate(t, stack.BeforeCommit, 0) }},
			{"cut after COMMIT", func(t *trial) { cutInUpdate(t, stack.AfterCommit, rows) }},
			{"racing servers", racingServers},
		})
		t.Run("frozen servers", func(t *testing.T) { frozenServers(t, st) })
		t.Run("seeded run", func(t *testing.T) {
			require.NoError(t, st.Revive(t.Context()))
			shortRun(t, st, named(t, faultsFor(st),
				"cut before COMMIT", "cut after COMMIT", "kill before-commit", "kill after-commit", "freeze before-commit",
				"crash the database", "shut down the database", "restore an older backup"))
		})
	})
}

// cutInUpdate shows that a cut falls where it says, by the rows that are committed while the update waits for its answer.
func cutInUpdate(t *trial, marker stack.Marker, wantCommitted int) {
	server := t.Servers[0]
	t.write(server)
	breakpoint := t.Proxy.BreakAt(marker)
	ended := t.updateInBackground(server)
	held, err := breakpoint.Wait(t.Context())
	require.NoError(t, err)

	var committed int
	err = t.Database().QueryRow(t.Context(), "SELECT count(*) FROM "+string(t.table), &committed)
	endedEarly := len(ended) > 0
	held.Cut()
	require.NoError(t, err)
	require.Equal(t, wantCommitted, committed)
	require.False(t, endedEarly, "the connection that was held is not the update's")
	t.Log("the update ended with:", <-ended)
}

// named picks faults by their names.
func named(t *testing.T, faults []fault, names ...string) []fault {
	t.Helper()
	picked := slices.DeleteFunc(faults, func(f fault) bool { return !slices.Contains(names, f.name) })
	require.Len(t, picked, len(names))
	return picked
}
