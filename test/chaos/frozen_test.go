package main

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"mergeq/internal/crashpoint"
	"mergeq/test/chaos/stack"
)

// TestFrozenServers freezes two servers at once, each holding a table, so that their waits overlap.
func TestFrozenServers(t *testing.T) {
	t.Parallel()
	on := start(t, stack.Layout{Servers: 3, Brokers: 1, Postgres: true})
	idle, copying := newTrial(t, on), newTrial(t, on)
	idle.write(on.Servers[0])
	copying.write(on.Servers[1])

	idleEnded := freezeInUpdate(idle, on.Servers[0], crashpoint.BeforeCommit)
	trap := on.Wire.Arm(stack.InsideCopy)
	copyingEnded := copying.updateInBackground(on.Servers[1])
	catch, err := trap.Wait(t.Context())
	require.NoError(t, err)
	require.NoError(t, on.Servers[1].Freeze())
	require.NoError(t, on.Postgres.AwaitStalledCopy(t.Context()))

	started := time.Now()
	require.NoError(t, takeOver(t.Context(), on.Servers[2], string(copying.table), string(idle.table)))
	t.Log("taken over in", time.Since(started))

	catch.Release()
	require.NoError(t, on.Servers[0].Thaw())
	require.NoError(t, on.Servers[1].Thaw())
	require.Error(t, <-idleEnded, "an evicted update must not report success")
	// This batch is also past its time limit. If it notices that first, it starts again and finds nothing left to do.
	t.Log("the update that was frozen in COPY ended with:", <-copyingEnded)
	idle.requireExact()
	copying.requireExact()
}
