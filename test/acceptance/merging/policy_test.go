package merging_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAPolicyHidesNoWriteSilently(t *testing.T) {
	in := onPostgres(t)
	role := newRole(t, in)
	server := in.Start()
	const (
		read, change = "FOR SELECT USING (true)", "FOR UPDATE USING (true)"
		update       = `{"k": 1, "n": 1, "$op": "update"}`
		remove       = `{"k": 1, "$op": "delete"}`
	)
	for i, test := range []struct {
		policies           []string
		writes, want, rows string
	}{
		{nil, update, `{"rejected": 1, "ignored": 0}`, "10"},
		{[]string{read}, update, `{"rejected": 1, "ignored": 0}`, "10"},
		{[]string{read}, `{"k": 1, "n": 1}`, `{"rejected": 1}`, "10"},
		{[]string{read, change}, remove, `{"rejected": 1, "rows": {"deleted": 0}}`, "10"},
		{[]string{read, change}, update + `{"k": 2, "n": 1, "$op": "update"}`, `{"rejected": 0, "ignored": 1}`, "11"},
		{[]string{"USING (k > 1)"}, `{"k": 1, "n": 1}` + remove, `{"rejected": 2}`, "10"},
		{[]string{"USING (k > 1)"}, `{"k": 2, "n": 1} {"k": 2, "n": 1, "$op": "update"}`, `{"rejected": 0}`, "12"},
		{[]string{"USING (true)", "AS RESTRICTIVE USING (k > 1)"}, remove, `{"rejected": 1}`, "10"},
		{[]string{"TO CURRENT_USER USING (true)"}, update, `{"rejected": 1}`, "10"},
		{[]string{"TO " + role + " USING (true)"}, remove + remove, `{"rejected": 0, "ignored": 1}`, "0"},
	} {
		name := fmt.Sprint("t", i)
		in.Exec(fmt.Sprintf(`CREATE TABLE %[1]s (k integer PRIMARY KEY, n integer); INSERT INTO %[1]s VALUES (1, 10);
			GRANT ALL ON %[1]s TO %[2]s; ALTER TABLE %[1]s ENABLE ROW LEVEL SECURITY`, name, role))
		table := server.Declare(name, `{"columns": [{"name": "n", "merge": "sum"}]}`)
		for j, policy := range test.policies {
			in.Exec(fmt.Sprintf("CREATE POLICY p%d ON %s %s", j, name, policy))
		}
		table.Write(test.writes)
		assert.NoError(t, holds(table.Update().Body, test.want), name)
		assert.Equal(t, test.rows, query(t, in, "SELECT coalesce(sum(n), 0) FROM "+name), name)
	}
}

func TestHiddenRowsAreRejectsBehindACheckAndLeaveNoTombstone(t *testing.T) {
	in := onPostgres(t)
	role := newRole(t, in)
	server := in.Start()
	in.Exec(`CREATE TABLE t (k integer PRIMARY KEY, v integer, n integer CHECK (n < 100));
		INSERT INTO t VALUES (1, 1, 10), (2, 1, 10), (3, 1, 10); GRANT ALL ON t TO ` + role + `;
		ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY some_rows ON t USING (k > 1)`)
	table := server.Declare("t", `{"version": "v", "columns": [{"name": "v"}, {"name": "n", "merge": "sum"}]}`)
	table.Write(`{"k": 2, "v": 2, "n": 500} {"k": 1, "v": 2, "n": 1, "$op": "update"} {"k": 1, "v": 9, "$op": "delete"}
		{"k": 4, "v": 2, "n": 1} {"k": 4, "v": 3, "n": 1, "$op": "update"} {"k": 3, "v": 2, "n": 1, "$op": "update"}`)
	assert.NoError(t, holds(table.Update().Body, `{"rejected": 3, "ignored": 0}`))

	in.Exec("CREATE POLICY all_rows ON t USING (true)")
	table.Write(`{"k": 1, "v": 5, "n": 100, "$op": "update"} {"k": 1, "v": 5, "n": 7}`)
	assert.NoError(t, holds(table.Update().Body, `{"rejected": 1, "ignored": 0}`))
	assert.Equal(t, "17 10 11 2", query(t, in, "SELECT string_agg(n::text, ' ' ORDER BY k) FROM t"))
}

func TestAHotKeyUnderASkippingTriggerLosesOnlyTheSkippedWrites(t *testing.T) {
	in := onPostgres(t)
	in.Exec(`CREATE TABLE t (k integer PRIMARY KEY, n integer); INSERT INTO t VALUES (1, 0);
		CREATE FUNCTION cap() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN CASE WHEN NEW.n <= 100 THEN NEW END; END';
		CREATE TRIGGER cap BEFORE UPDATE ON t FOR EACH ROW EXECUTE FUNCTION cap()`)
	table := in.Start().Declare("t", `{"columns": [{"name": "n", "merge": "sum"}]}`)
	table.Write(strings.Repeat(`{"k": 1, "n": 1}`, 500))
	assert.NoError(t, holds(table.Update().Body, `{"rejected": 0, "ignored": 400}`))
	assert.Equal(t, "100", query(t, in, "SELECT n FROM t"))
}
