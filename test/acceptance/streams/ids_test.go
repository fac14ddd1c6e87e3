package streams_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mergeq/test/apptest"
	"mergeq/test/testenv"
)

const idTotals = `"key": ["k"], "columns": [{"name": "k", "type": "text"}, {"name": "n", "type": "int", "merge": "sum"}]`

// eventsWithIDs returns a write that adds 1 to the row "a" for each of the ids [from, to).
func eventsWithIDs(from, to int) string {
	var body strings.Builder
	for id := from; id < to; id++ {
		fmt.Fprintf(&body, `{"id":%d,"k":"a","n":1}`, id)
	}
	return body.String()
}

func TestAnIDCountsOnceAcrossServersReadsAndReplays(t *testing.T) {
	apptest.EachStack(t, func(t *testing.T, in *apptest.Install) {
		first, second := in.Start(), in.Start()
		stream := first.DeclareStream("s", `{"id": "id"}`)
		table := first.Declare("t", `{"stream": "s", `+idTotals+`}`)
		stream.Write(eventsWithIDs(0, 3))
		stream.Update()
		stream.Write(eventsWithIDs(2, 5))
		assert.EqualValues(t, 1, second.Stream("s").Update().Get("duplicates").Int())

		stream.Write(eventsWithIDs(4, 6) + `{"id":9,"k":"other","n":1}{"id":9,"k":"a","n":100}`)
		assert.Contains(t, table.Get("/rows?key=a&pending=true").Get("@ugly").Raw, `"n":6`)
		assert.EqualValues(t, 2, stream.Update().Get("duplicates").Int())
		require.JSONEq(t, `[{"k":"a","n":6},{"k":"other","n":1}]`, table.Rows())

		stream.Do(200, http.MethodPost, "/seek", `{"to": "earliest", "force": true}`)
		assert.EqualValues(t, 3, stream.Update().Get("duplicates").Int())
		require.JSONEq(t, `[{"k":"a","n":12},{"k":"other","n":2}]`, table.Rows())
	})
}

func TestARejectKeepsItsID(t *testing.T) {
	for _, mode := range []string{"queue", "direct"} {
		t.Run(mode, func(t *testing.T) {
			apptest.EachDatabase(t, func(t *testing.T, in *apptest.Install) {
				in.Exec("CREATE TABLE t (k varchar(20) PRIMARY KEY, n bigint CHECK (n >= 0))")
				table := in.Start().Declare("t", `{"id": "id", "unknown_fields": "ignore", "mode": "`+mode+`", `+idTotals+`}`)
				for _, body := range []string{`{"id":1,"k":"a","n":-1}`, `{"id":2,"k":"a","n":10}{"id":1,"k":"a","n":-1}`} {
					_, err := table.Server.Try(http.MethodPost, table.Path("/writes"), body)
					require.NoError(t, err)
					table.Update()
				}
				require.JSONEq(t, `[{"k":"a","n":10}]`, table.Rows())

				table.Do(200, http.MethodPost, "/rejects/retry", "")
				require.JSONEq(t, `[{"k":"a","n":9}]`, table.Rows())
			})
		})
	}
}

// Once a SQLite database has any trigger, mergeq looks up those of each target. Its own tables cannot be looked up so.
func TestIDsAreStoredBesideAnApplicationsTrigger(t *testing.T) {
	in := apptest.New(t, apptest.Embedded)
	in.Exec("CREATE TABLE other (n integer); CREATE TRIGGER noop AFTER INSERT ON other BEGIN SELECT 1; END")
	table := in.Start().Declare("t", `{"id": "id", "unknown_fields": "ignore", `+idTotals+`}`)
	table.Write(eventsWithIDs(0, 3))
	table.Update()
	table.Write(eventsWithIDs(2, 5))
	assert.EqualValues(t, 1, table.Update().Get("duplicates").Int())
	require.JSONEq(t, `[{"k":"a","n":5}]`, table.Rows())
}

func TestSealedIDsAreStillFound(t *testing.T) {
	testenv.Slow(t)
	const batches, size = 16, 9000 // The merged run takes more than one transaction.
	apptest.EachDatabase(t, func(t *testing.T, in *apptest.Install) {
		server := in.Start()
		table := server.Declare("t", `{"id": "id", "unknown_fields": "ignore", `+idTotals+`}`)
		for i := range batches {
			table.Write(eventsWithIDs(i*size, (i+1)*size))
			table.Update()
		}
		require.NoError(t, server.Service.Admin.ExpireDedupEntries(t.Context(), server.Service.Catalog.Cached("t")))

		// A new server has no filter in its cache.
		table = in.Start().Table("t")
		table.Write(eventsWithIDs(0, batches*size+1))
		assert.EqualValues(t, batches*size, table.Update().Get("duplicates").Int())
		require.EventuallyWithT(t, func(c *assert.CollectT) {
			runs, err := server.DB.DedupRuns(t.Context(), "t")
			require.NoError(c, err)
			assert.Len(c, runs, 2)
		}, 20*time.Second, 50*time.Millisecond)
	})
}
