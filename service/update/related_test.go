package update_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mergeq/service/servicetest"
	"mergeq/service/update"
)

const allColumns = `"all_columns": true`

// startRelated declares three tables, each with a foreign key to the one before.
func startRelated(t *testing.T, parentFields string) (*servicetest.Install, *servicetest.Server) {
	in := servicetest.New(t)
	in.Exec(`CREATE TABLE parent (id INTEGER PRIMARY KEY);
		CREATE TABLE child (id INTEGER PRIMARY KEY, parent INTEGER REFERENCES parent);
		CREATE TABLE grandchild (id INTEGER PRIMARY KEY, child INTEGER REFERENCES child)`)
	server := in.Start()
	server.Declare("parent", parentFields)
	server.Declare("child", allColumns)
	server.Declare("grandchild", allColumns)
	return in, server
}

func TestAWriteWaitsForItsQueuedAncestors(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in, server := startRelated(t, allColumns)
		server.Write("grandchild", `{"id": 1, "child": 1}`)
		server.Write("child", `{"id": 1, "parent": 1}`)
		server.Write("parent", `{"id": 1}`)

		report := server.Update("grandchild")
		assert.Zero(t, report.Rejected)
		assert.True(t, report.Complete)
		assert.EqualValues(t, 1, in.Number("SELECT count(*) FROM grandchild"))
	})
}

func TestADeleteWaitsForItsChildrenToGo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in, server := startRelated(t, allColumns)
		in.Exec("INSERT INTO parent VALUES (1); INSERT INTO child VALUES (1, 1)")
		server.Write("parent", `{"$op": "delete", "id": 1}`)
		server.Write("child", `{"$op": "delete", "id": 1}`)

		assert.Zero(t, server.Update("parent").Rejected)
		assert.Zero(t, in.Number("SELECT count(*) FROM parent"))
	})
}

func TestOnlyTheTrueOrphanIsRejected(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in, server := startRelated(t, allColumns)
		// The grandchild is the earliest, and its child is stuck behind an orphan.
		server.Write("grandchild", `{"id": 1, "child": 2}`)
		time.Sleep(time.Second)
		server.Write("child", `{"id": 1, "parent": 404}`)
		server.Write("child", `{"id": 2, "parent": null}`)

		assert.Zero(t, server.Update("grandchild").Rejected)
		assert.EqualValues(t, 1, in.Number("SELECT count(*) FROM grandchild"))
		assert.EqualValues(t, 2, in.Number("SELECT sum(id) FROM child"))
	})
}

func TestAParentsWindowHoldsBackOnlyThoseWhoMustRespectIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in, server := startRelated(t, allColumns+`, "auto_update": {"every": "1s", "windows": [{"from": "03:00", "to": "04:00"}]}`)
		server.Write("parent", `{"id": 1}`)
		server.Write("child", `{"id": 1, "parent": 1}`)

		report, err := server.Updater.Update(update.RespectWindows(t.Context()), "child", update.Options{})
		require.NoError(t, err)
		assert.False(t, report.Complete)
		assert.Zero(t, report.Writes)
		assert.Zero(t, in.Number("SELECT count(*) FROM parent"))

		assert.True(t, server.Update("child").Complete)
		assert.EqualValues(t, 1, in.Number("SELECT count(*) FROM child"))
	})
}

func TestARelatedTablesErrorIsNotShown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in, server := startRelated(t, allColumns)
		server.Write("parent", `{"id": 1}`)
		server.Write("child", `{"id": 1, "parent": 1}`)
		in.Exec("ALTER TABLE parent RENAME COLUMN id TO secret")

		report, err := server.Updater.Update(t.Context(), "child", update.Options{})
		require.EqualError(t, err, "parent, which a foreign key involves, cannot be updated: see the last_error of its depth")
		assert.Zero(t, report.Rejected)
	})
}
