package postgres_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mergeq/table"
	"mergeq/test/apptest"
)

func TestAConstraintCheckAsksOnlyWhatARowAloneDecides(t *testing.T) {
	in := apptest.New(t, apptest.Postgres)
	in.Exec(`CREATE TABLE plain (k int PRIMARY KEY, i int NOT NULL, "p1" text CHECK ("p1" <> 'no'), hidden int,
			CONSTRAINT "100%" CHECK (i < 100), CHECK (i < hidden));
		ALTER TABLE plain ADD CHECK (i > 5) NOT VALID;
		CREATE TABLE mended (LIKE plain INCLUDING ALL);
		CREATE FUNCTION mend() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.i = 7; RETURN NEW; END';
		CREATE TRIGGER mend BEFORE INSERT ON mended FOR EACH ROW EXECUTE FUNCTION mend()`)
	server := in.Start()
	for _, name := range []string{"plain", "mended"} {
		server.Declare(name, `{"columns": [{"name": "i"}, {"name": "p1"}]}`)
	}
	db := in.OpenDB()
	defer func() { require.NoError(t, db.Close()) }()
	tx, err := db.Begin(t.Context(), "plain")
	require.NoError(t, err)
	defer tx.Release()

	check, err := tx.ConstraintCheck(t.Context(), server.Service.Catalog.Cached("mended").Router.Tables[0])
	require.NoError(t, err)
	assert.Nil(t, check, "a trigger may mend the row")

	check, err = tx.ConstraintCheck(t.Context(), server.Service.Catalog.Cached("plain").Router.Tables[0])
	require.NoError(t, err)
	reasons := make([]string, 4)
	require.NoError(t, check.Ask(t.Context(), []table.Row{
		{table.N(1), table.N(1), table.NullValue},
		{table.N(2), table.N(100), table.S("yes")},
		{table.N(3), table.NullValue, table.S("no")},
		{table.N(4), table.N(9), table.S("no")},
	}, func(i int, reason string) { reasons[i] = reason }))
	assert.Equal(t, []string{
		"",
		`new row for relation "plain" violates check constraint "100%" (SQLSTATE 23514)`,
		`null value in column "i" of relation "plain" violates not-null constraint (SQLSTATE 23502)`,
		`new row for relation "plain" violates check constraint "plain_p1_check" (SQLSTATE 23514)`,
	}, reasons)
}
