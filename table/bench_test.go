package table_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"testing"

	"mergeq/table"
)

// BenchmarkDecode times one write, as the door reads it and as an update does.
func BenchmarkDecode(b *testing.B) {
	random := rand.New(rand.NewPCG(1, 1))
	var rows, events []byte
	for range 1000 {
		rows = fmt.Appendf(rows, `{"page":"/pages/%x","views":%d,"bytes":%d,"seen":"2025-01-%02dT10:11:12Z","referrer":"%x"}`+"\n",
			random.Uint32(), random.IntN(10), random.IntN(100_000), 1+random.IntN(28), random.Uint64())
		events = fmt.Appendf(events, `{"source":"gw","id":"%032x","type":"llm.call","subject":"customer-%05d",`+
			`"time":"2027-01-01T09:14:00.%03dZ","data":{"model":"small","user":"u%d","ms":%d,"usage":{"input":%d,"output":%d}}}`+"\n",
			random.Uint64(), random.IntN(10_000), random.IntN(1000), random.IntN(1000), random.IntN(2000), random.IntN(4000), random.IntN(1000))
	}
	var unread []byte
	for i := range 95 {
		unread = fmt.Appendf(unread, `"field_%d":"%x",`, i, random.Uint64()>>random.IntN(64))
	}
	wide := bytes.ReplaceAll(events, []byte(`"data":`), append(unread, `"data":`...))
	for name, test := range map[string]struct {
		router *table.Router
		record []byte
	}{
		"row":   {pageRouter(b), rows},
		"event": {usageRouter(b), events},
		"wide":  {usageRouter(b), wide},
	} {
		b.Run(name+"/incoming", func(b *testing.B) { decodeInLoop(b, test.router, test.record, true) })
		b.Run(name+"/queued", func(b *testing.B) { decodeInLoop(b, test.router, test.record, false) })
	}
}

func pageRouter(b *testing.B) *table.Router {
	return bind(b, `{"key": ["page"], "columns": [{"name": "page", "type": "text"}, {"name": "views", "type": "int", "merge": "sum"},
		{"name": "bytes", "type": "int", "merge": "sum"}, {"name": "seen", "type": "timestamp", "merge": "max"},
		{"name": "referrer", "type": "text"}]}`).Router()
}

func usageRouter(b *testing.B) *table.Router {
	const start = `{"where": {"type": "llm.call"}, "columns": [{"name": "customer", "type": "text", "from": "subject"},`
	return route(b, `{"id": ["source", "id"]}`,
		start+`{"name": "model", "type": "text", "from": "data.model"}, {"name": "at", "type": "timestamp", "from": "time", "bucket": "hour"},
			{"name": "calls", "type": "int", "merge": "count"}, {"name": "input", "type": "int", "from": "data.usage.input", "merge": "sum"},
			{"name": "output", "type": "int", "from": "data.usage.output", "merge": "sum"}], "key": ["customer", "model", "at"]}`,
		start+`{"name": "at", "type": "date", "from": "time", "bucket": "day"},
			{"name": "users", "type": "int", "from": "data.user", "merge": "distinct"},
			{"name": "p95", "type": "float", "from": "data.ms", "merge": "quantile", "quantile": 0.95}], "key": ["customer", "at"]}`,
		start+`{"name": "at", "type": "date", "from": "time", "bucket": "month"},
			{"name": "input", "type": "int", "from": "data.usage.input", "merge": "sum"}], "key": ["customer", "at"]}`)
}

func decodeInLoop(b *testing.B, router *table.Router, record []byte, incoming bool) {
	d := router.NewDecoder()
	defer d.Release()
	d.Incoming = incoming
	d.Validated = !incoming
	var w table.RoutedWrite
	for b.Loop() {
		if !d.More() {
			d.Start(record, queuedAt)
		}
		if err := d.Next(&w, nil); err != nil || w.Fault() != nil {
			b.Fatal(err, w.Fault())
		}
	}
}
