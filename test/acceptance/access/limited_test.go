package access_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mergeq/httpapi/access"
	"mergeq/test/apptest"
	"mergeq/test/testenv"
)

// withLimited starts a server, and returns it as an admin sees it, and as one who is limited to some tables does.
func withLimited(t *testing.T, in *apptest.Install, tables string) (admin, limited *apptest.Server) {
	t.Helper()
	tokens, err := access.Parse(secret("admin") + " admin\n" + secret("limited") + " admin " + tables)
	require.NoError(t, err)
	admin = in.Start(func(o *apptest.Options) { o.API.Tokens = tokens })
	limited = new(*admin)
	admin.Token, limited.Token = secret("admin"), secret("limited")
	return admin, limited
}

func TestALimitedTokenOpensNoMoreOfATarget(t *testing.T) {
	testenv.Slow(t)
	apptest.EachDatabase(t, func(t *testing.T, in *apptest.Install) {
		const narrow = `{"target": "users", "ops": ["update"], "columns": [{"name": "seen", "merge": "max"}]}`
		in.Exec("CREATE TABLE users (id integer PRIMARY KEY, password_hash varchar(60) UNIQUE, seen integer)")
		admin, limited := withLimited(t, in, "seen,users,own")
		admin.Declare("seen", narrow)
		seen := limited.Table("seen")
		refuseAll := func() {
			for _, wider := range []string{
				`{"target": "users", "ops": ["update"], "all_columns": true}`,
				`{"target": "users", "ops": ["update"], "columns": [{"name": "password_hash"}]}`,
				`{"target": "users", "ops": ["update"], "columns": [{"name": "no_such_column"}]}`,
				`{"target": "users", "ops": ["update", "delete"]}`,
				`{"target": "users", "ops": ["merge"]}`,
				`{"target": "users", "ops": ["update"], "columns": [{"name": "seen", "merge": "last"}]}`,
				`{"target": "users"}`,
			} {
				assert.NotContains(t, seen.Do(403, put, "", wider).Body, "password_hash", wider)
			}
		}
		refuseAll()
		seen.Do(200, put, "", apptest.With(narrow, `"max_depth": 5`))
		seen.Do(204, del, "", "")
		refuseAll()
		seen.Do(403, put, "", `{"target": "users", "ops": ["update"], "key": ["password_hash"]}`)
		seen.Do(201, put, "", narrow)
		limited.Table("users").Do(403, put, "", `{}`)

		own := limited.Declare("own", apptest.Counter)
		in.Exec("ALTER TABLE own ADD COLUMN private text")
		own.Do(200, put, "", `{"columns": [{"name": "n", "merge": "sum"}, {"name": "added", "type": "int"}]}`)
		own.Do(403, put, "", `{"columns": [{"name": "private"}]}`)
		own.Do(204, del, "?purge=true", "")
		own.Do(403, put, "", `{"all_columns": true}`)
	})
}

func TestALimitedTokenDoesNotReachThroughAForeignKey(t *testing.T) {
	apptest.EachDatabase(t, func(t *testing.T, in *apptest.Install) {
		in.Exec(`CREATE TABLE parent (id integer PRIMARY KEY, salary integer);
			CREATE TABLE child (id integer PRIMARY KEY, parent integer, FOREIGN KEY (parent) REFERENCES parent (id))`)
		admin, limited := withLimited(t, in, "child")
		clock := func(later time.Duration) string { return time.Now().UTC().Add(later).Format("15:04") }
		parent := admin.Declare("parent", fmt.Sprintf(`{"all_columns": true, "auto_update": {"every": "1s", "windows": [{"from": %q, "to": %q}]}}`, clock(2*time.Hour), clock(3*time.Hour)))
		admin.Declare("child", `{"all_columns": true}`)
		child := limited.Table("child")

		parent.Write(`{"id": 1}`)
		child.Do(202, post, "/writes?wait=true", `{"id": 1, "parent": 1}`)
		assert.Equal(t, `[false,0]`, child.Update().Get("[complete,rejected]").Raw)
		assert.Equal(t, `[]`, parent.Rows())
		assert.Equal(t, `[true,1,0]`, admin.Table("child").Update().Get("[complete,writes,rejected]").Raw)

		parent.Do(200, put, "", `{"all_columns": true}`)
		parent.Write(`{"id": 2}`)
		child.Write(`{"id": 2, "parent": 2}`)
		in.Exec("ALTER TABLE parent DROP COLUMN salary")
		assert.NotContains(t, child.Do(409, post, "/update", "").Body, "salary")
		assert.NotContains(t, child.Get("/depth").Body, "salary")
		assert.Contains(t, parent.Get("/depth").Body, "salary")
	})
}
