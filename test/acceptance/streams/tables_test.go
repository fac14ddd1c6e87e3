package streams_test

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"

	"mergeq/test/apptest"
)

// summing is a table of the stream s, with the sum n under a key that it takes from a field.
func summing(keyField, fields string) string {
	return fmt.Sprintf(`{"stream": "s", %s "key": ["k"], "columns": [
		{"name": "k", "type": "text", "from": %q}, {"name": "n", "type": "int", "merge": "sum"}]}`, fields, keyField)
}

func TestAConstraintOfOneTableKeepsAWriteFromAll(t *testing.T) {
	apptest.EachStack(t, func(t *testing.T, in *apptest.Install) {
		in.Exec("CREATE TABLE b (k varchar(20) PRIMARY KEY, n bigint CHECK (n < 100))")
		server := in.Start()
		stream := server.DeclareStream("s", `{}`)
		a, b := server.Declare("a", summing("x", "")), server.Declare("b", summing("y", ""))
		stream.Write(`{"x":"p","y":"q","n":5} {"x":"p","y":"q","n":500} {"x":"p","y":"q","n":7}`)

		assert.Contains(t, stream.Update().Body, `"rejected":1`)
		assert.JSONEq(t, `[{"k":"p","n":12}]`, a.Rows())
		assert.JSONEq(t, `[{"k":"q","n":12}]`, b.Rows())
		assert.Contains(t, stream.Get("/rejects").Body, `table \"b\": `)
	})
}

func TestAChildTableMayComeBeforeItsParent(t *testing.T) {
	apptest.EachDatabase(t, func(t *testing.T, in *apptest.Install) {
		in.Exec(`CREATE TABLE parent (k varchar(20) PRIMARY KEY, n bigint);
			CREATE TABLE child (k varchar(20) PRIMARY KEY, n bigint, FOREIGN KEY (k) REFERENCES parent (k))`)
		server := in.Start()
		stream := server.DeclareStream("s", `{}`)
		child, parent := server.Declare("child", summing("x", "")), server.Declare("parent", summing("y", ""))
		stream.Write(`{"x":"p","y":"p","n":1} {"x":"orphan","y":"q","n":10} {"x":"p","y":"p","n":100}`)

		assert.Contains(t, stream.Update().Body, `"rejected":1`)
		assert.JSONEq(t, `[{"k":"p","n":101}]`, child.Rows())
		assert.JSONEq(t, `[{"k":"p","n":101}]`, parent.Rows())
	})
}

func TestAnyTableOfAStreamMayWaitForAnotherStream(t *testing.T) {
	apptest.EachDatabase(t, func(t *testing.T, in *apptest.Install) {
		in.Exec(`CREATE TABLE parent (k varchar(20) PRIMARY KEY, n bigint);
			CREATE TABLE child (k varchar(20) PRIMARY KEY, n bigint, FOREIGN KEY (k) REFERENCES parent (k))`)
		server := in.Start()
		stream := server.DeclareStream("s", `{}`)
		server.Declare("a", summing("x", ""))
		child := server.Declare("child", summing("x", ""))
		stream.Write(`{"x":"p","n":1}`)
		server.Declare("parent", `{"columns": [{"name": "n"}]}`).Write(`{"k":"p"}`)

		assert.Contains(t, stream.Update().Body, `"rejected":0`)
		assert.JSONEq(t, `[{"k":"p","n":1}]`, child.Rows())
	})
}

func TestAnUpdateOfAStreamWithNoTableMovesNothing(t *testing.T) {
	apptest.EachStack(t, func(t *testing.T, in *apptest.Install) {
		server := in.Start()
		stream := server.DeclareStream("s", `{}`)
		stream.Write(`{"x":"p","n":1}`)
		assert.Contains(t, stream.Update().Body, `"writes":0`)

		a := server.Declare("a", summing("x", ""))
		stream.Update()
		assert.JSONEq(t, `[{"k":"p","n":1}]`, a.Rows())
	})
}

func TestPendingAndMergedShowOneTableOfAStream(t *testing.T) {
	apptest.EachStack(t, func(t *testing.T, in *apptest.Install) {
		server := in.Start()
		stream := server.DeclareStream("s", `{"id": "id", "on_invalid": "reject"}`)
		server.Declare("a", summing("x", ""))
		b := server.Declare("b", summing("y", ""))
		stream.Write(`{"id":1,"x":"p","y":"q","n":1}`)
		stream.Update()
		// The first is a copy of an applied write, the third one of a queued write to another row, and the fourth is invalid for a.
		stream.Write(`{"id":1,"x":"p","y":"q","n":10} {"id":2,"x":"q","y":"r","n":100} {"id":2,"x":"p","y":"q","n":1000}
			{"id":3,"y":"q","n":10000} {"id":4,"x":"p","y":"q","n":100000}`)

		assert.Contains(t, b.Get("/rows?key=q&pending=true").Body, `[{"k":"q","n":100001}]`)
		merged := b.Get("/merged?from=earliest")
		assert.Contains(t, merged.Body, `[{"k":"q","n":100001},{"k":"r","n":100}]`)
	})
}

func TestReadsOfQueuedWritesKnowWhereEachTableStarts(t *testing.T) {
	apptest.EachDatabase(t, func(t *testing.T, in *apptest.Install) {
		server := in.Start()
		stream := server.DeclareStream("s", `{}`)
		a := server.Declare("a", summing("x", ""))
		stream.Write(`{"x":"p","n":1}`) // It lacks the key of b, which starts after it.
		b := server.Declare("b", summing("y", `"start": "latest",`))
		stream.Write(`{"x":"p","y":"p","n":10}`)

		assert.Contains(t, a.Get("/rows?key=p&pending=true").Body, `"n":11}`)
		assert.Contains(t, b.Get("/rows?key=p&pending=true").Body, `"n":10}`)
		stream.Update()
		assert.Contains(t, a.Get("/merged?from=earliest").Body, `"n":11}`)

		late := server.Declare("late", summing("x", `"start": "earliest",`))
		late.Do(http.StatusConflict, http.MethodGet, "/rows?key=p&pending=true", "")
	})
}
