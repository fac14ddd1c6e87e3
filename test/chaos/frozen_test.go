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
	st := start(t, stack.Layout{Servers: 3, Brokers: 1, Postgres: true})
	idle, copying := newTrial(t, st), newTrial(t, st)
	idle.write(st.Servers[0])
	copying.write(st.Servers[1])

	idleEnded := freezeInUpdate(idle, st.Servers[0], crashpoint.BeforeCommit)
	breakpoint := st.Proxy.BreakAt(stack.InsideCopy)
	copyingEnded := copying.updateInBackground(st.Servers[1])
	held, err := breakpoint.Wait(t.Context())
	require.NoError(t, err)
	require.NoError(t, st.Servers[1].Freeze())
	require.NoError(t, st.AwaitStalledCopy(t.Context()))

	started := time.Now()
	require.NoError(t, takeOver(t.Context(), st.Servers[2], string(copying.table), string(idle.table)))
	t.Log("taken over in", time.Since(started))

	held.Release()
	require.NoError(t, st.Servers[0].Thaw())
	require.NoError(t, st.Servers[1].Thaw())
	require.Error(t, <-idleEnded, "an evicted update must not report success")
	// This batch is also past its time limit. If it notices that first, it starts again and finds nothing left to do.
	t.Log("the update that was frozen in COPY ended with:", <-copyingEnded)
	idle.requireExact()
	copying.requireExact()
}
