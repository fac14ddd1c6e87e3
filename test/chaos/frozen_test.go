package main

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"mergeq/internal/crashpoint"
	"mergeq/test/chaos/stack"
)

func TestFrozenServers(t *testing.T) {
	t.Parallel()
	frozenServers(t, start(t, stack.Layout{Servers: 3, Brokers: 1, Database: stack.Postgres}))
}

// frozenServers freezes two servers at once, each holding a table, so that their waits overlap.
func frozenServers(t *testing.T, st *stack.Stack) {
	idle, inserting := newTrial(t, st), newTrial(t, st)
	idle.write(st.Servers[0])
	inserting.write(st.Servers[1])

	idleEnded := freezeInUpdate(idle, st.Servers[0], crashpoint.BeforeCommit)
	breakpoint := st.Proxy.BreakAt(stack.InsideInsert)
	insertingEnded := inserting.updateInBackground(st.Servers[1])
	held, err := breakpoint.Wait(t.Context())
	require.NoError(t, err)
	require.NoError(t, st.Servers[1].Freeze())
	require.NoError(t, st.AwaitStalledInsert(t.Context()))

	started := time.Now()
	require.NoError(t, takeOver(t.Context(), st.Servers[2], string(inserting.table), string(idle.table)))
	t.Log("taken over in", time.Since(started))

	held.Release()
	require.NoError(t, st.Servers[0].Thaw())
	require.NoError(t, st.Servers[1].Thaw())
	require.Error(t, <-idleEnded, "an evicted update must not report success")
	// This batch is also past its time limit. If it notices that first, it starts again and finds nothing left to do.
	t.Log("the update that was frozen in its insert ended with:", <-insertingEnded)
	idle.requireExact()
	inserting.requireExact()
}
