package httpapi_test

import (
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mergeq/test/apptest"
)

// readWhileLocked keeps many reads of the table "locked" going, has lock block them, and
// requires that a read of another table is answered before the lock is released.
func readWhileLocked(t *testing.T, in *apptest.Install, server *apptest.Server, lock string) {
	free := server.Declare("free", apptest.Counter)
	tx, err := in.SQL.BeginTx(t.Context(), nil)
	require.NoError(t, err)
	_, err = tx.ExecContext(t.Context(), lock)
	require.NoError(t, err)

	var readers sync.WaitGroup
	defer readers.Wait()
	defer func() { assert.NoError(t, tx.Commit()) }()
	for range 16 {
		for _, route := range []string{"/rows", "/rows?key=a", "/rows?key=a&pending=true"} {
			readers.Go(func() {
				reply, err := server.Try(http.MethodGet, "/v1/tables/locked"+route, "")
				assert.NoError(t, err)
				assert.EqualValues(t, 1, reply.Get("rows.#").Int(), reply.Body)
			})
		}
	}
	require.Eventually(t, func() bool {
		const query = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'"
		var waiting int
		return in.SQL.QueryRowContext(t.Context(), query).Scan(&waiting) == nil && waiting >= 2
	}, time.Minute, 50*time.Millisecond)
	assert.JSONEq(t, `[]`, free.Rows())
}

func TestALockedTableHoldsUpOnlyItsOwnReads(t *testing.T) {
	// A lock on the partition is met only by the query for the rows.
	for _, locked := range []string{"locked", "part"} {
		t.Run(locked, func(t *testing.T) {
			in := apptest.New(t, apptest.Postgres)
			in.Exec(`CREATE TABLE locked (k text PRIMARY KEY, n bigint, a text) PARTITION BY LIST (k);
				CREATE TABLE part PARTITION OF locked DEFAULT; INSERT INTO locked VALUES ('a', 1)`)
			server := in.Start()
			server.Declare("locked", apptest.Counter)
			readWhileLocked(t, in, server, "LOCK TABLE "+locked)
		})
	}
}

func TestATailHoldsUpNoExport(t *testing.T) {
	table := apptest.New(t, apptest.Embedded).Start().Declare("t", apptest.Counter)
	table.Do(http.StatusOK, http.MethodPost, "/writes?wait=true", `{"k":"a","n":1}`)
	for range 32 {
		startReading(t, table, "/records?follow=true")
	}
	assert.Equal(t, 1, strings.Count(table.Get("/rows?format=ndjson").Body, "\n"))
}
