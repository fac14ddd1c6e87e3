package main

import (
	"context"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"mergeq/client"
	"mergeq/internal/crashpoint"
	"mergeq/test/chaos/stack"
	"mergeq/test/harness"
)

// TestCluster's cases take turns on one stack, since Kafka is slow to start.
func TestCluster(t *testing.T) {
	t.Parallel()
	st := start(t, stack.Cluster)
	runTrials(t, st, []trialCase{
		{"crash before the commit", crashBeforeCommit},
		{"crash between the commit and Redis", crashAfterCommit},
		{"wiped Redis", wipedRedis},
		{"racing servers", racingServers},
		{"database down", databaseDown},
		{"Redis down", redisDown},
		{"brokers down", brokersDown},
	})
	t.Run("seeded run", func(t *testing.T) {
		require.NoError(t, st.Revive(t.Context()))
		// These are slow, and have tests of their own.
		shortRun(t, st, without(faultsFor(st), "evicted", "all brokers"))
	})
}

func crashBeforeCommit(t *trial) {
	crashInSecondUpdate(t, crashpoint.BeforeCommit)
	require.Equal(t, 1, t.update(t.Servers[1]), "the record is still to be applied")
}

func crashAfterCommit(t *trial) {
	crashInSecondUpdate(t, crashpoint.AfterCommit)
	require.Zero(t, t.update(t.Servers[1]), "the record has been applied")
	t.requireDepth(t.Servers[1], 0)
}

func crashInSecondUpdate(t *trial, point string) {
	victim := t.Servers[0]
	t.write(victim)
	t.update(victim)
	t.write(victim)
	require.NoError(t, victim.KillAt(point))
	require.Error(t, <-t.updateInBackground(victim))
	require.NoError(t, harness.Until(t.Context(), "the crash", func() bool { return !victim.Alive() }))
}

func wipedRedis(t *trial) {
	t.write(t.Servers[0])
	t.update(t.Servers[0])
	t.write(t.Servers[0])
	require.NoError(t, t.Redis.Wipe(t.Context()))
	t.requireDepth(t.Servers[1], 1)
	require.Equal(t, 1, t.update(t.Servers[1]))
}

// racingServers starts the second update while the first has loaded its rows and not stored them.
func racingServers(t *trial) {
	first, second := t.Servers[0], t.Servers[1]
	t.write(first)
	firstEnded := freezeInUpdate(t, first, crashpoint.AfterLoad)
	t.write(second)
	secondEnded := t.updateInBackground(second)
	require.NoError(t, t.AwaitLockWaiter(t.Context()))
	require.NoError(t, first.Thaw())
	require.NoError(t, <-firstEnded)
	require.NoError(t, <-secondEnded)
}

func freezeInUpdate(t *trial, server *stack.Server, point string) <-chan error {
	require.NoError(t, server.FreezeAt(point))
	ended := t.updateInBackground(server)
	require.NoError(t, harness.Until(t.Context(), point, server.Frozen))
	return ended
}

func databaseDown(t *trial) {
	running, restarted := t.Servers[0], t.Servers[1]
	t.write(running)
	t.update(running)
	require.NoError(t, t.AwaitCatalogCopy(t.Context(), string(t.table)))
	t.DatabaseServer.Crash()
	t.write(running)
	require.NoError(t, restarted.Restart(t.Context()))
	t.write(restarted)
	t.requireDepth(running, 2)
	t.requireDepth(restarted, 2)
}

func redisDown(t *trial) {
	server := t.Servers[0]
	t.Redis.Kill()
	t.write(server)
	require.Equal(t, 1, t.update(server))
	t.write(server)
	t.requireDepth(server, 1)

	t.DatabaseServer.Crash()
	t.write(server)
	t.requireUnknownDepth(server)
}

func brokersDown(t *trial) {
	t.write(t.Servers[0])
	t.update(t.Servers[0])
	t.Kafka.Kill()
	// The first server has written to the topic, and the second has not.
	for _, server := range t.Servers[:2] {
		started := time.Now()
		var problem *client.Problem
		require.ErrorAs(t, writeWithKey(t, server), &problem)
		require.Equal(t, http.StatusServiceUnavailable, problem.Status)
		require.Contains(t, []string{"no", "unknown"}, string(problem.Queued))
		require.Less(t, time.Since(started), 30*time.Second)
	}
	t.revive()
	require.NoError(t, harness.Await(t.Context(), "a retry", func(context.Context) error { return writeWithKey(t, t.Servers[0]) }))
	t.want++
}

func writeWithKey(t *trial, server *stack.Server) error {
	_, err := server.Client().Write(t.Context(), string(t.table), increments(rows, 1), client.WriteOptions{IdempotencyKey: "the-key"})
	return err
}
