package merging_test

import (
	"fmt"
	"net/http"
	"net/url"
	"testing"

	"github.com/stretchr/testify/require"

	"mergeq/database"
	"mergeq/test/apptest"
	"mergeq/test/testenv"
)

const sumOfN = `{"all_columns": true, "columns": [{"name": "n", "merge": "sum"}]}`

func TestCitextOutsideTheSearchPath(t *testing.T) {
	in := onPostgres(t)
	in.Exec(`CREATE SCHEMA "Ext"; CREATE EXTENSION citext SCHEMA "Ext";
		CREATE TABLE t (site int, k "Ext".citext, n int, PRIMARY KEY (site, k));
		INSERT INTO t VALUES (1, 'a', 1), (1, 'B', 2), (1, 'c', 3), (1, 'D', 4)`)
	table := in.Start().Declare("t", sumOfN)
	table.Write(`{"site": 1, "k": "b", "n": 10} {"site": 1, "k": "d", "$op": "delete"}`)
	table.Update()

	cursor := ""
	for _, want := range []string{`{"k": "a"}`, `{"k": "B", "n": 12}`, `{"k": "c"}`} {
		page := table.Get("/rows?limit=1&cursor=" + cursor)
		counts(t, `{"rows": [`+want+`]}`, page)
		cursor = page.Get("next").String()
	}
	require.Empty(t, cursor)
}

func TestSettingsChangeNoValue(t *testing.T) {
	for _, pooled := range []bool{false, true} {
		t.Run(fmt.Sprint("pooled=", pooled), func(t *testing.T) {
			in := onPostgres(t)
			name := query(t, in, "SELECT current_database()")
			for _, setting := range []string{
				"DateStyle = 'SQL, DMY'", "IntervalStyle = sql_standard", "extra_float_digits = -3",
				"bytea_output = escape", "TimeZone = 'Asia/Kolkata'", "array_nulls = off",
			} {
				in.Exec("ALTER DATABASE " + name + " SET " + setting)
			}
			in.Exec(`CREATE TABLE t (k int PRIMARY KEY, n int CHECK (n >= 0), f float8[], b bytea[], at timestamptz[],
				span interval, during tstzrange, zone text DEFAULT current_setting('TimeZone'))`)
			if pooled {
				in.Database = startPgBouncer(t, in.Database)
			}
			table := in.Start().Declare("t", `{"all_columns": true, "columns": [{"name": "f", "merge": "append"}]}`)
			table.Write(`{"k": 1, "f": [0.30000000000000004, null], "b": ["AAE="], "at": ["1800-01-02T00:00:00Z"],
				"span": "1 day 2 hours", "during": "[2024-01-02 00:00Z,)"}`)
			table.Update()
			table.Write(`{"k": 1, "f": [1]} {"k": 2, "n": -1}`)
			table.Update()

			const want = `{"rows": [{"f": [0.30000000000000004, null, 1], "b": ["AAE="], "at": ["1800-01-02T00:00:00Z"],
				"span": "1 day 02:00:00", "during": "[\"2024-01-02 00:00:00+00\",)", "zone": "Asia/Kolkata"}]}`
			counts(t, want, table.Get("/rows"))
			counts(t, want, table.Get("/rows?key=1"))
			counts(t, want, table.Get("/rows?key=1&pending=true"))
			counts(t, `{"rejects": [{"write": {"k": 2, "n": -1}}]}`, table.Get("/rejects"))
		})
	}
}

// inEncoding returns an installation whose servers use a database of that encoding.
func inEncoding(t *testing.T, encoding string) *apptest.Install {
	in, name := onPostgres(t), testenv.Name()
	in.Exec("CREATE DATABASE " + name + " ENCODING '" + encoding + "' LOCALE 'C' TEMPLATE template0")
	t.Cleanup(func() {
		_, err := in.SQL.Exec("DROP DATABASE " + name + " WITH (FORCE)") //nolint:noctx // The test's context has ended.
		require.NoError(t, err)
	})
	address, err := url.Parse(in.Database)
	require.NoError(t, err)
	address.Path = name
	in.Database = address.String()
	return in
}

const textsByKey = `{"key": ["k"], "columns": [{"name": "k", "type": "text"}, {"name": "a", "type": "text"},
	{"name": "j", "type": "json", "merge": "sum"}]}`

func TestSQLASCIIHoldsAnyText(t *testing.T) {
	table := inEncoding(t, "SQL_ASCII").Start().Declare("t", textsByKey)
	table.Write(`{"k": "я😀", "a": "é", "j": {"日": 1}}`)
	table.Update()
	counts(t, `{"rows": [{"k": "я😀", "a": "é", "j": {"日": 1}}]}`, table.Get("/rows"))
}

func TestACharacterThatTheEncodingLacksIsAReject(t *testing.T) {
	table := inEncoding(t, "WIN1251").Start().Declare("t", textsByKey)
	table.Write(`{"k": "я", "a": "да", "j": {"ю": 1}} {"k": "é", "j": {"x": 1}} {"k": "b", "a": "😀"}`)
	counts(t, `{"rejected": 2}`, table.Update())
	counts(t, `{"rows": [{"k": "я", "a": "да"}]}`, table.Get("/rows"))
	counts(t, `{"rows": []}`, table.Get("/rows?key="+url.QueryEscape("é")))
}

func TestOwnTextMayHaveCharactersThatTheEncodingLacks(t *testing.T) {
	db := inEncoding(t, "WIN1251").OpenDB()
	defer func() { require.NoError(t, db.Close()) }()
	tx, err := db.Begin(t.Context(), "t")
	require.NoError(t, err)
	defer tx.Release()
	tx.Checkpoint.Failure.Message = "я😀"
	require.NoError(t, tx.AddRejects(t.Context(), []database.Reject{{Write: "я😀", Error: "я😀"}}))
	require.NoError(t, tx.Commit(t.Context()))

	rejects, err := db.Rejects(t.Context(), "t", database.RejectRange{First: 1, Last: 1}, 1, func(int) error { return nil })
	require.NoError(t, err)
	require.Equal(t, "я😀", rejects[0].Write)
	require.Equal(t, `я\ud83d\ude00`, rejects[0].Error)
	entry, err := db.Entry(t.Context(), "t")
	require.NoError(t, err)
	require.Equal(t, "я😀", entry.Checkpoint.Failure.Message)
}

func TestARaiseIsTheRowsFaultWhateverItsCode(t *testing.T) {
	in := onPostgres(t)
	in.Exec(`CREATE TABLE t (k text PRIMARY KEY, n int);
		CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
			IF new.n < 0 THEN RAISE 'no' USING errcode = new.k; END IF;
			IF new.n = 0 THEN PERFORM missing(); END IF;
			RETURN new;
		EXCEPTION WHEN undefined_function THEN RAISE;
		END $$;
		CREATE TRIGGER refuse BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION refuse()`)
	table := in.Start().Declare("t", sumOfN)
	for _, code := range []string{"PT402", "42501", "40001", "55P03", "42P01", "25006", "XX000"} {
		table.Write(fmt.Sprintf(`{"k": "good", "n": 1} {"k": %q, "n": -1}`, code))
	}
	counts(t, `{"rejected": 7}`, table.Update())
	counts(t, `{"rows": [{"k": "good", "n": 7}]}`, table.Get("/rows"))

	table.Write(`{"k": "broken", "n": 0}`)
	table.Do(http.StatusServiceUnavailable, http.MethodPost, "/update", "")
	counts(t, `{"depth": 1, "rejects": 7}`, table.Get("/depth"))
}

func TestConnectionsRecoverFromAReadOnlySpell(t *testing.T) {
	in := onPostgres(t)
	migrated := in.OpenDB()
	_, _, err := migrated.Pairing(t.Context())
	require.NoError(t, err)
	require.NoError(t, migrated.Close())

	in.SQL.SetMaxOpenConns(1) // This connection is from before the spell, so it can end it.
	alter := "ALTER DATABASE " + query(t, in, "SELECT current_database()")
	in.Exec(alter + " SET default_transaction_read_only = on")
	updating, pairing := in.OpenDB(), in.OpenDB()
	defer func() { require.NoError(t, updating.Close()) }()
	defer func() { require.NoError(t, pairing.Close()) }()
	_, err = updating.Begin(t.Context(), "t")
	require.ErrorContains(t, err, "25006")
	_, err = pairing.SwapPairing(t.Context(), "", "{}")
	require.ErrorContains(t, err, "25006")
	// Reads leave read-only connections in both pools.
	_, err = updating.Entries(t.Context())
	require.NoError(t, err)
	_, err = pairing.Entries(t.Context())
	require.NoError(t, err)

	in.Exec(alter + " RESET default_transaction_read_only")
	tx, err := updating.Begin(t.Context(), "t")
	require.NoError(t, err)
	tx.Release()
	swapped, err := pairing.SwapPairing(t.Context(), "", "{}")
	require.NoError(t, err)
	require.True(t, swapped)
}
