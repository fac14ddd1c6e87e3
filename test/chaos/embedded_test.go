package main

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"mergeq/test/chaos/audit"
	"mergeq/test/chaos/stack"
	"mergeq/test/chaos/traffic"
	"mergeq/test/harness"
)

// shortRun injects each fault once.
func shortRun(t *testing.T, st *stack.Stack, faults []fault) {
	t.Helper()
	run := runCommand{Seed: 1, Faults: len(faults), Writes: 20_000, Rate: 3000, Limit: 15 * time.Minute}
	require.NoError(t, run.run(t.Context(), st, faults, t.Output()))
}

func TestEmbeddedSurvivesKills(t *testing.T) {
	t.Parallel()
	st := start(t, stack.Embedded)
	shortRun(t, st, faultsFor(st))
}

func TestEmbeddedSurvivesAFullDisk(t *testing.T) {
	t.Parallel()
	st := start(t, stack.Layout{Servers: 1, Tmpfs: true})
	shortRun(t, st, diskFaults)
}

func TestServerStartsFromTheCatalogInItsFolder(t *testing.T) {
	t.Parallel()
	trial := newTrial(t, start(t, stack.Layout{Servers: 1, Database: stack.Postgres}))
	server := trial.Servers[0]
	trial.write(server)
	require.NoError(t, trial.AwaitCatalogCopy(t.Context(), string(trial.table)))
	trial.DatabaseServer.Crash()
	trial.write(server)
	require.NoError(t, server.Restart(t.Context()))
	trial.write(server)
	trial.requireUnknownDepth(server)
	trial.requireExact()
}

func TestOverloadIsRefused(t *testing.T) {
	t.Parallel()
	overload := overloadCommand{Clients: 40, Rounds: 1, MaxMemory: 1024, MaxRefusal: time.Minute}
	require.NoError(t, overload.overload(t.Context(), start(t, stack.Embedded), t.Output()))
}

// plant runs one fault that breaks a promise, and returns what the audit says.
func plant(t *testing.T, inject func(context.Context, *testbed) error) error {
	t.Helper()
	run := runCommand{Seed: 1, Faults: 1, Writes: 20_000, Rate: 5000, Limit: 15 * time.Minute}
	return run.run(t.Context(), start(t, stack.Embedded), []fault{{name: "planted", weight: 1, inject: inject}}, t.Output())
}

// The planted bug is an offset that moves without its records being applied.
func TestAuditCatchesSkippedRecordsInARealRun(t *testing.T) {
	t.Parallel()
	err := plant(t, func(ctx context.Context, s *testbed) error {
		post := func(route, body string) error {
			_, err := s.Servers[0].Call(ctx, http.MethodPost, "/v1/tables/"+traffic.Tables[0]+route, json.RawMessage(body))
			return err
		}
		return errors.Join(
			post("/pause", `{}`),
			s.traffic.AwaitWrites(ctx, s.traffic.Acknowledged.Load()+10_000),
			post("/seek", `{"to": "latest", "force": true}`),
			post("/resume", `{}`))
	})
	require.ErrorIs(t, err, audit.Lost)
}

// The planted bug is events that count a second time, in both tables alike.
func TestAuditCatchesRepeatedEventsInARealRun(t *testing.T) {
	t.Parallel()
	err := plant(t, func(ctx context.Context, s *testbed) error {
		stream := "/v1/streams/" + audit.EventStream
		_, updateErr := s.Servers[0].Call(ctx, http.MethodPost, stream+"/update", nil)
		_, seekErr := s.Servers[0].Call(ctx, http.MethodPost, stream+"/seek", json.RawMessage(`{"to": "earliest", "force": true}`))
		return errors.Join(updateErr, seekErr)
	})
	require.ErrorIs(t, err, audit.Repeated)
}

// The planted bug is a table that differs from the other for a moment, and is right in the end.
func TestAuditCatchesTablesThatDisagreeForAMoment(t *testing.T) {
	t.Parallel()
	err := plant(t, func(ctx context.Context, s *testbed) error {
		if err := s.Database().Exec(ctx, `INSERT INTO event_totals ("key", half, "sum") VALUES (-1, 0, 1)`); err != nil {
			return err
		}
		// The next comparison to end may have begun before the insert.
		enough := s.traffic.Comparisons.Load() + 2
		err := harness.Until(ctx, "a comparison", func() bool { return s.traffic.Comparisons.Load() >= enough })
		return errors.Join(err, s.Database().Exec(ctx, `DELETE FROM event_totals WHERE "key" = -1`))
	})
	require.ErrorIs(t, err, audit.Disagreed)
}
