package demo

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/go-json-experiment/json"

	"mergeq/client"
)

// A source is a table, and a way to make up writes to it.
type source struct {
	definition client.Definition
	// newWrite returns one write as JSON.
	newWrite func(*rand.Rand) string
}

var pageStats = source{
	definition: client.Definition{Name: "page_stats", Key: []string{"page"}, Columns: []client.Column{
		{Name: "page", Type: "text"},
		{Name: "views", Type: "int", Merge: "sum"},
		{Name: "slowest_ms", Type: "int", Merge: "max"},
		{Name: "last_seen", Type: "timestamp", Merge: "max"},
	}},
	newWrite: func(r *rand.Rand) string {
		page := pages[skewedIndex(r, len(pages))]
		milliseconds := 20 + int(40*r.ExpFloat64())
		return fmt.Sprintf(`{"page":%q,"views":1,"slowest_ms":%d,"last_seen":%q}`, page, milliseconds, now())
	},
}

type pageStatsRow struct {
	Page      string `json:"page"`
	Views     int64  `json:"views"`
	SlowestMS int64  `json:"slowest_ms"`
	LastSeen  string `json:"last_seen"`
}

var devices = source{
	definition: client.Definition{Name: "devices", Key: []string{"device"}, Partitions: 4, Columns: []client.Column{
		{Name: "device", Type: "text"},
		{Name: "online", Type: "bool"},
		{Name: "celsius", Type: "float"},
		{Name: "first_seen", Type: "timestamp", Merge: "first"},
		{Name: "alarms", Type: "json", Merge: "union"},
	}},
	newWrite: func(r *rand.Rand) string {
		alarms := alarmLists[skewedIndex(r, len(alarmLists))]
		device := r.IntN(200)
		online := r.IntN(20) > 0
		celsius := 21 + 3*r.NormFloat64()
		return fmt.Sprintf(`{"device":"sensor-%03d","online":%t,"celsius":%.1f,"first_seen":%q,"alarms":%s}`,
			device, online, celsius, now(), alarms)
	},
}

var usage = source{
	definition: client.Definition{Name: "usage", Key: []string{"account", "meter"}, Columns: []client.Column{
		{Name: "account", Type: "int"},
		{Name: "meter", Type: "text"},
		{Name: "units", Type: "int", Merge: "sum"},
		{Name: "cost", Type: "decimal", Merge: "sum"},
	}},
	newWrite: func(r *rand.Rand) string {
		units := 1 + r.IntN(50)
		account := 1000 + skewedIndex(r, 40)
		meter := meters[r.IntN(len(meters))]
		return fmt.Sprintf(`{"account":%d,"meter":%q,"units":%d,"cost":"0.%04d"}`, account, meter, units, 2*units)
	},
}

var (
	pages      = []string{"/", "/pricing", "/docs", "/blog", "/login", "/docs/install", "/about", "/status"}
	alarmLists = []string{`[]`, `[]`, `[]`, `["battery"]`, `["door"]`}
	meters     = []string{"requests", "storage", "egress"}
)

// skewedIndex picks a number below n, and favours the low ones as real traffic favours some keys.
func skewedIndex(r *rand.Rand, n int) int { return int(float64(n) * r.Float64() * r.Float64()) }

func now() string { return time.Now().UTC().Format(time.RFC3339) }

// newRand is seeded, so that every run shows the same counts.
func newRand() *rand.Rand { return rand.New(rand.NewPCG(1, 2)) }

func declare(ctx context.Context, c *client.Client, definition client.Definition) error {
	text, err := json.Marshal(definition)
	if err != nil {
		return err
	}
	_, err = c.Declare(ctx, definition.Name, text, false)
	return err
}

// newWrites returns a number of writes as NDJSON.
func (s *source) newWrites(r *rand.Rand, count int) []byte {
	var body bytes.Buffer
	for range count {
		fmt.Fprintln(&body, s.newWrite(r))
	}
	return body.Bytes()
}

func (s *source) send(ctx context.Context, c *client.Client, writes []byte) error {
	_, err := c.Write(ctx, s.definition.Name, writes, client.WriteOptions{})
	return err
}
