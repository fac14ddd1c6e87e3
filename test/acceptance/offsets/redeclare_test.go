package offsets

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mergeq/queue"
	"mergeq/service/admin"
	"mergeq/service/catalog"
	"mergeq/service/checkpoint"
	"mergeq/service/mempool"
	"mergeq/table"
	"mergeq/test/apptest"
	"mergeq/test/testenv"
)

func TestTheDatabaseOverrulesACopyOfTheCatalog(t *testing.T) {
	for name, edit := range map[string]struct{ from, to string }{
		"of format 1":           {`"hash":"\d+",`, ``},
		"from before a restore": {`"merge":"sum"`, `"merge":"last"`},
	} {
		t.Run(name, func(t *testing.T) {
			table := apptest.New(t, apptest.Embedded).Start().Declare("t", apptest.Counter)
			add(table, 1)
			add(table, 2)

			// This is the cache of a server that started while the database was down.
			tables, file := table.Server.Service.Catalog, catalog.File(filepath.Join(t.TempDir(), "catalog.json"))
			require.NoError(t, tables.Save(t.Context(), file))
			saved, err := file.LoadCatalog(t.Context())
			require.NoError(t, err)
			edited := regexp.MustCompile(edit.from).ReplaceAll(saved, []byte(edit.to))
			require.NotEqual(t, saved, edited)
			require.NoError(t, file.SaveCatalog(t.Context(), edited))
			require.NoError(t, tables.Restore(t.Context(), file))

			table.Update()
			assert.EqualValues(t, 3, total(table))
		})
	}
}

func TestLiftingAStopKeepsTheMeaningOfRecordsWithoutARevision(t *testing.T) {
	apptest.EachStack(t, func(t *testing.T, in *apptest.Install) {
		const definition = `{"columns": [{"name": "n", "merge": %q}%s]}`
		in.Exec("CREATE TABLE t (k " + keyType(in) + " PRIMARY KEY, n integer, unused integer); INSERT INTO t VALUES ('a', 10, 0)")
		table := in.Start().Declare("t", fmt.Sprintf(definition, "sum", `, {"name": "unused"}`))
		require.NoError(t, in.Queue.Append(t.Context(), topic(table), []queue.Record{{Value: []byte(`{"k":"a","n":1}`)}}))
		in.Exec("ALTER TABLE t DROP COLUMN unused")

		assert.Equal(t, "needs_force", table.Do(409, put, "", fmt.Sprintf(definition, "last", "")).Get("code").String())
		table.Do(409, put, "", `{"columns": []}`)
		table.Do(200, put, "", fmt.Sprintf(definition, "sum", ""))
		table.Update()
		assert.EqualValues(t, 11, total(table))
	})
}

func TestANewTableDoesNotInheritAFailure(t *testing.T) {
	apptest.EachStack(t, func(t *testing.T, in *apptest.Install) {
		server := in.Start()
		table := server.Declare("t", apptest.Counter)
		in.Exec("ALTER TABLE t RENAME COLUMN n TO m")
		table.Do(409, post, "/update", "")
		table.Do(204, http.MethodDelete, "", "")

		server.Declare("t", `{"all_columns": true}`)
		publisher := checkpoint.NewPublisher(checkpoint.PublisherConfig{
			DB: server.DB, Offsets: in.Offsets, Queue: in.Queue, Catalog: server.Service.Catalog, Log: slog.Default(),
		})
		require.NoError(t, publisher.Repair(t.Context()))
		assert.Equal(t, "ok 0", state(table))
	})
}

func TestMetricsShowAWithdrawnTableWhileItHasRecords(t *testing.T) {
	apptest.EachStack(t, func(t *testing.T, in *apptest.Install) {
		server := in.Start()
		table := server.Declare("t", apptest.Counter)
		addLate := lagging(t, table)
		table.Do(200, post, "/pause", "")
		table.Do(204, http.MethodDelete, "", "")
		assert.NotContains(t, server.Do(200, get, "/metrics", "").Body, `table="t"`)

		addLate(`{"k":"a","n":1}`)
		assert.Contains(t, server.Do(200, get, "/metrics", "").Body, `mergeq_queue_depth{table="t"} 1`)
		assert.Equal(t, `[]`, server.Do(200, get, "/v1/tables", "").Get("tables").Raw)
	})
}

func TestADiscardRefusesLimitsInItsBody(t *testing.T) {
	table := apptest.New(t, apptest.Embedded).Start().Declare("t", apptest.Counter)
	table.Write(overflow + overflow + overflow)
	table.Update()
	table.Do(422, http.MethodDelete, "/rejects", `{"through": 1}`)
	assert.EqualValues(t, 2, table.Get("/rejects").Get("count").Int())
}

func TestAStartKeepsAStopThatItsDefinitionIgnores(t *testing.T) {
	apptest.EachStack(t, func(t *testing.T, in *apptest.Install) {
		in.Exec("CREATE TABLE t (k " + keyType(in) + " PRIMARY KEY, n integer, old integer)")
		server := in.Start()
		changed := server.Declare("t", `{"ops": ["merge"], "columns": [{"name": "n"}, {"name": "old"}]}`)
		in.Exec("DROP TABLE t; CREATE TABLE t (k " + keyType(in) + " PRIMARY KEY, n integer, needed integer NOT NULL)")
		start := func(columns ...string) error {
			d := table.Definition{Name: "t"}
			for _, name := range columns {
				d.Columns = append(d.Columns, table.ColumnDefinition{Name: name})
			}
			_, _, err := server.Service.Admin.Declare(t.Context(), d, admin.DeclareOptions{Routine: true})
			return err
		}

		require.ErrorIs(t, start("n"), table.ErrSchemaChanged)
		changed.Do(409, post, "/update", "")

		// A start must not fail for want of force, which only a running server can be given.
		changed.Write(`{"k":"a","old":1}`)
		require.ErrorIs(t, start("n", "needed"), table.ErrSchemaChanged)
		changed.Do(200, post, "/seek", `{"to": "latest", "force": true}`)
		require.NoError(t, start("n", "needed"))
		assert.Equal(t, "ok 0", state(changed))
	})
}

// An interruptedQueue runs a function once, when it next describes a topic for a marked context.
type interruptedQueue struct {
	queue.Queue
	// before runs before the topic is described, and after when it has been.
	before, after func()
}

type markKey struct{}

func (q *interruptedQueue) Describe(ctx context.Context, topics ...string) []queue.Log {
	if ctx.Value(markKey{}) == nil {
		return q.Queue.Describe(ctx, topics...)
	}
	before, after := q.before, q.after
	q.before, q.after = nil, nil
	if before != nil {
		before()
	}
	logs := q.Queue.Describe(ctx, topics...)
	if after != nil {
		after()
	}
	return logs
}

// startInterrupted returns a server, its queue, and the context whose work that interrupts.
func startInterrupted(t *testing.T, in *apptest.Install) (*apptest.Server, *interruptedQueue, context.Context) {
	q := &interruptedQueue{Queue: in.Queue}
	server := in.Start(func(o *apptest.Options) { o.Service.Queue = q })
	return server, q, context.WithValue(t.Context(), markKey{}, true)
}

func TestADeclarationThatAPurgeOvertakesGetsANewTopic(t *testing.T) {
	testenv.Slow(t)
	apptest.EachStack(t, func(t *testing.T, in *apptest.Install) {
		server, q, ctx := startInterrupted(t, in)
		counter := server.Declare("t", apptest.Counter)
		definition := server.Service.Catalog.Cached("t").Own().Definition
		counter.Do(204, http.MethodDelete, "", "")

		q.after = func() { counter.Do(204, http.MethodDelete, "?purge=true", "") }
		_, _, err := server.Service.Admin.Declare(ctx, definition, admin.DeclareOptions{})
		require.NoError(t, err)
		add(counter, 1)
		counter.Update()
		assert.EqualValues(t, 1, total(counter))
	})
}

func TestAPendingReadFollowsAChangeThatOvertakesIt(t *testing.T) {
	apptest.EachStack(t, func(t *testing.T, in *apptest.Install) {
		server, q, ctx := startInterrupted(t, in)
		counter := server.Declare("t", apptest.Counter)
		q.before = func() {
			counter.Do(200, put, "", lastValue)
			add(counter, 7)
		}
		memory := mempool.New(64 << 20).Reserve()
		defer memory.Release()
		page, err := server.Service.Inspect.Pending(ctx, "t", []string{"a"}, &memory)
		require.NoError(t, err)
		assert.Equal(t, []table.Row{{table.S("a"), table.N(7)}}, page.Rows)
	})
}
