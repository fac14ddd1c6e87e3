package postgres_test

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mergeq/database"
	"mergeq/database/databasetest"
	"mergeq/database/postgres"
	"mergeq/test/apptest"
)

// The checkpoint and the COMMIT are sent together, so only the kind of error tells whether the COMMIT can have run.
func TestAFailedCheckpointIsNoUnknownCommit(t *testing.T) {
	for _, test := range []struct {
		name, trigger string
		unknown       bool
	}{
		{"the statement fails", "RAISE 'no'", false},
		{"a pooler says that it lost the server", "RAISE SQLSTATE '08P01'", true},
		{"the connection ends", "PERFORM pg_terminate_backend(pg_backend_pid()), pg_sleep(10)", true},
	} {
		t.Run(test.name, func(t *testing.T) {
			in := apptest.New(t, apptest.Postgres)
			engine, err := postgres.Open(in.Database, "own")
			require.NoError(t, err)
			db := database.New(engine)
			t.Cleanup(func() { require.NoError(t, db.Close()) })
			require.NoError(t, engine.Migrate(t.Context()))
			in.Exec(`CREATE FUNCTION fail() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN ` + test.trigger + `; RETURN NEW; END $$`)
			in.Exec(`CREATE TRIGGER fail BEFORE INSERT ON own.partition_checkpoints FOR EACH ROW EXECUTE FUNCTION fail()`)

			tx, err := db.Begin(t.Context(), "s")
			require.NoError(t, err)
			require.NoError(t, tx.AddEvent(databasetest.Event{Kind: "lost"}))
			tx.Checkpoint.Cover(1)
			err = tx.Commit(t.Context())
			tx.Release()

			require.Error(t, err)
			assert.Equal(t, test.unknown, errors.Is(err, database.ErrCommitUnknown), err)
			history, err := db.History(t.Context(), "s", database.HistoryQuery{Limit: 1})
			require.NoError(t, err)
			assert.Empty(t, history.Events)
		})
	}
}
