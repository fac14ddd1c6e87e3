package merging_test

import (
	"fmt"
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
