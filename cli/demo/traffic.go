package demo

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"time"

	"mergeq/client"
)

// A source is a table and the made-up writes to it.
type source struct {
	table, definition string
	// write spells one write as JSON.
	write func(*rand.Rand) string
}

var pages = []string{"/", "/pricing", "/docs", "/blog", "/login", "/docs/install", "/about", "/status"}

var pageStats = source{"page_stats", `"key": ["page"], "columns": [
	{"name": "page", "type": "text"},
	{"name": "views", "type": "int", "merge": "sum"},
	{"name": "slowest_ms", "type": "int", "merge": "max"},
	{"name": "last_seen", "type": "timestamp", "merge": "max"}]`,
	func(r *rand.Rand) string {
		return fmt.Sprintf(`{"page":%q,"views":1,"slowest_ms":%d,"last_seen":%q}`, pages[popular(r, len(pages))], 20+int(40*r.ExpFloat64()), now())
	}}

var devices = source{"devices", `"key": ["device"], "partitions": 4, "columns": [
	{"name": "device", "type": "text"},
	{"name": "online", "type": "bool"},
	{"name": "celsius", "type": "float"},
	{"name": "first_seen", "type": "timestamp", "merge": "first"},
	{"name": "alarms", "type": "json", "merge": "union"}]`,
	func(r *rand.Rand) string {
		alarms := []string{`[]`, `[]`, `[]`, `["battery"]`, `["door"]`}[popular(r, 5)]
		return fmt.Sprintf(`{"device":"sensor-%03d","online":%t,"celsius":%.1f,"first_seen":%q,"alarms":%s}`,
			r.IntN(200), r.IntN(20) > 0, 21+3*r.NormFloat64(), now(), alarms)
	}}

var usage = source{"usage", `"key": ["account", "meter"], "columns": [
	{"name": "account", "type": "int"},
	{"name": "meter", "type": "text"},
	{"name": "units", "type": "int", "merge": "sum"},
	{"name": "cost", "type": "decimal", "merge": "sum"}]`,
	func(r *rand.Rand) string {
		units := 1 + r.IntN(50)
		return fmt.Sprintf(`{"account":%d,"meter":%q,"units":%d,"cost":"0.%04d"}`,
			1000+popular(r, 40), []string{"requests", "storage", "egress"}[r.IntN(3)], units, 2*units)
	}}

// popular picks below n, and favours the low numbers as real traffic favours some keys.
func popular(r *rand.Rand, n int) int { return int(float64(n) * r.Float64() * r.Float64()) }

func now() string { return time.Now().UTC().Format(time.RFC3339) }

// newRand is seeded, so that every run shows the same counts.
func newRand() *rand.Rand { return rand.New(rand.NewPCG(1, 2)) }

// declare takes more of the definition's fields, each with a comma before it.
func (s *source) declare(ctx context.Context, c *client.Client, more string) error {
	_, err := c.Call(ctx, client.To(http.MethodPut, s.table, "").With([]byte("{"+s.definition+more+"}")), nil)
	return err
}

func (s *source) batch(r *rand.Rand, writes int) []byte {
	var body bytes.Buffer
	for range writes {
		fmt.Fprintln(&body, s.write(r))
	}
	return body.Bytes()
}

func (s *source) send(ctx context.Context, c *client.Client, body []byte) error {
	_, err := c.Call(ctx, client.To(http.MethodPost, s.table, "/writes").With(body), nil)
	return err
}
