package main

import (
	"bytes"
	"context"
	"database/sql"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"mergeq/bench/load"
	"mergeq/bench/rig"
	"mergeq/bench/workload"
)

// A feed is a stream, its tables, and the events to send to it.
type feed struct {
	stream   string
	settings map[string]any
	tables   []fedTable
	events   int
	// bodies are those of the requests. They are NDJSON unless contentType is set.
	bodies      [][]byte
	contentType string
}

// A fedTable is a table of a feed. Its verify checks every row of the table with a given name.
type fedTable struct {
	name       string
	definition map[string]any
	verify     func(ctx context.Context, db *sql.DB, name string) error
}

func (t fedTable) renamed(name string) fedTable {
	t.name = name
	return t
}

// named returns a copy whose stream has the given name, and whose tables are named after the stream.
func (f feed) named(stream string) feed {
	f.stream = stream
	f.tables = slices.Clone(f.tables)
	for i := range f.tables {
		f.tables[i].name = fmt.Sprint(stream, "_table_", i)
	}
	return f
}

func (f feed) path() string { return "/v1/streams/" + f.stream }

func (f feed) declare(ctx context.Context, server *rig.Server) error {
	if _, err := server.Call(ctx, http.MethodPut, f.path(), f.settings); err != nil {
		return err
	}
	for _, table := range f.tables {
		if err := server.DeclareOn(ctx, f.stream, table.name, table.definition); err != nil {
			return err
		}
	}
	return nil
}

// declareAndSend queues the events over HTTP, and returns the time of the sending alone.
func (f feed) declareAndSend(ctx context.Context, server *rig.Server) (time.Duration, error) {
	if err := f.declare(ctx, server); err != nil {
		return 0, err
	}
	var requests []load.Request
	for _, body := range f.bodies {
		requests = append(requests, load.Request{Path: "/writes", Body: body})
	}
	plan := load.Plan{URL: server.URL + f.path(), ContentType: f.contentType, Connections: min(eventSenders, len(requests))}
	sent, err := plan.Run(ctx, requests)
	return sent.Elapsed, err
}

func (f feed) update(ctx context.Context, server *rig.Server) (time.Duration, error) {
	return post(f.path()+"/update", nil, nil).run(ctx, server)
}

func (f feed) verify(ctx context.Context, db *sql.DB) error {
	for _, table := range f.tables {
		if err := table.verify(ctx, db, table.name); err != nil {
			return err
		}
	}
	return nil
}

// eventFeed has events with ids, which encode puts into bodies.
func eventFeed(events workload.Events, encode func(workload.Events) []byte, rollUps ...workload.RollUp) feed {
	f := feed{settings: map[string]any{"id": eventID}, events: len(events)}
	for batch := range slices.Chunk(events, batchSize) {
		f.bodies = append(f.bodies, encode(batch))
	}
	for _, rollUp := range rollUps {
		verify := func(ctx context.Context, db *sql.DB, name string) error {
			rollUp.Table = name
			return events.Verify(ctx, db, rollUp)
		}
		f.tables = append(f.tables, fedTable{definition: rollUp.Definition(), verify: verify})
	}
	return f
}

func plainFeed(count int) feed {
	return eventFeed(workload.NewEvents(count), workload.Events.JSON, workload.Hourly)
}

func tenTableFeed(count int) feed {
	rollUps := slices.Repeat([]workload.RollUp{workload.Hourly, workload.Monthly}, 5)
	return eventFeed(workload.NewEvents(count), workload.Events.JSON, rollUps...)
}

func timeZoneFeed(count int) feed {
	return eventFeed(workload.NewEvents(count), workload.Events.JSON, workload.HourlyInIndia)
}

func sketchFeed(count int) feed {
	return eventFeed(workload.NewEvents(count).WithOwnCustomers(), workload.Events.JSON, workload.Daily)
}

func envelopeFeed(count int) feed {
	wrap := func(batch workload.Events) []byte {
		items := bytes.ReplaceAll(bytes.TrimSpace(batch.JSON()), []byte("\n"), []byte(","))
		return fmt.Appendf(nil, `{"sender":"bench","batch":[%s]}`, items)
	}
	f := eventFeed(workload.NewEvents(count), wrap, workload.Hourly)
	f.settings["envelope"] = "batch"
	return f
}

// flatFeed has the writes of a workload as events without ids. Its table keeps the first few values of each.
func flatFeed(w workload.Workload, values int) feed {
	w.Racing = true
	f := feed{settings: map[string]any{}, events: w.Writes, bodies: load.Bodies(rig.Requests(w, batchSize))}
	w.Values = w.Values[:values]
	verify := func(ctx context.Context, db *sql.DB, name string) error {
		w.Table = name
		return w.Verify(ctx, db)
	}
	f.tables = []fedTable{{definition: w.Definition(), verify: verify}}
	return f
}

func hotFeed(count int) feed {
	shape := workload.Plain()
	return flatFeed(workload.Hot(shape, count, 1+count/20), len(shape.Values))
}

// csvFeed is flat, since a row of CSV cannot hold nested fields.
func csvFeed(count int) feed {
	f := hotFeed(count)
	f.contentType = "text/csv"
	for i, writes := range f.bodies {
		body := []byte("page,views,bytes,last_seen,referrer\n")
		for write := range bytes.Lines(writes) {
			var cells []string
			for _, value := range gjson.GetBytes(write, "@values").Array() {
				cells = append(cells, value.String())
			}
			body = fmt.Appendln(body, strings.Join(cells, ","))
		}
		f.bodies[i] = body
	}
	return f
}

func sparseFeed(count int) feed {
	shape := workload.Sparse()
	return flatFeed(workload.Hot(shape, count, 1+count/20), len(shape.Values))
}

func wideFeed(count int) feed {
	return flatFeed(workload.Hot(workload.Wide(100), count, 1+count/20), 4)
}

// tenantFeed has a row for each event, whose key begins with a tenant.
func tenantFeed(count int) feed {
	shape := workload.Composite()
	return flatFeed(workload.Distinct(shape, count), len(shape.Values))
}
