package workload

import (
	"context"
	"database/sql"
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/google/uuid"
)

const (
	eventCustomers   = 10_000
	usersPerCustomer = 1_000
	// One event in repeatEvery is a copy of one of the repeatReach before it.
	repeatEvery = 50
	repeatReach = 50_000
	// The events' times rise evenly over eventSpan, which crosses the end of a month.
	eventSpan = 4 * time.Hour
)

var (
	eventStart  = time.Date(2026, 3, 31, 22, 0, 0, 0, time.UTC)
	eventModels = []string{"small", "medium", "large", "embedding"}
)

// EventStream declares the stream named llm, and EventTables the tables that it feeds. SketchTable is the one with sketches.
const (
	EventStream = `{"id": ["source", "id"]}`
	SketchTable = "usage_daily"
)

// EventTables are the definitions, by name.
var EventTables = map[string]string{
	"usage_hourly": `{"stream": "llm", "where": {"type": "llm.call"}, "key": ["customer", "model", "hour"], "columns": [
		{"name": "customer", "type": "text", "from": "subject"},
		{"name": "model", "type": "text", "from": "data.model"},
		{"name": "hour", "type": "timestamp", "from": "time", "bucket": "hour"},
		{"name": "calls", "type": "int", "merge": "count"},
		{"name": "input", "type": "int", "from": "data.usage.input", "merge": "sum"},
		{"name": "output", "type": "int", "from": "data.usage.output", "merge": "sum"}]}`,
	SketchTable: `{"stream": "llm", "where": {"type": "llm.call"}, "key": ["customer", "day"], "columns": [
		{"name": "customer", "type": "text", "from": "subject"},
		{"name": "day", "type": "date", "from": "time", "bucket": "day"},
		{"name": "users", "type": "int", "from": "data.user", "merge": "distinct"},
		{"name": "p95_ms", "type": "float", "from": "data.ms", "merge": "quantile", "quantile": 0.95}]}`,
	"usage_monthly": `{"stream": "llm", "where": {"type": "llm.call"}, "key": ["customer", "month"], "columns": [
		{"name": "customer", "type": "text", "from": "subject"},
		{"name": "month", "type": "date", "from": "time", "bucket": "month"},
		{"name": "input", "type": "int", "from": "data.usage.input", "merge": "sum"}]}`,
}

// An Event is a call of a language model, about 220 bytes long as JSON.
type Event struct {
	ID                      uuid.UUID
	Customer, Model         string
	Time                    time.Time
	User, MS, Input, Output int
	// repeat marks a copy of an earlier event.
	repeat bool
}

// Events are in the order in which they are sent.
type Events []Event

// RandomID returns a UUID that depends only on a number, and follows no order.
func RandomID(n int) (id uuid.UUID) {
	random := rand.NewPCG(1, uint64(n))
	binary.BigEndian.PutUint64(id[:8], random.Uint64())
	binary.BigEndian.PutUint64(id[8:], random.Uint64())
	return id
}

// NewEvents returns events from customers that follow Zipf's law. Equal counts give equal events.
func NewEvents(count int) Events {
	random := rand.New(rand.NewPCG(1, 1))
	zipf := rand.NewZipf(random, 1.01, 1, eventCustomers-1)
	customers := make([]string, eventCustomers)
	for i := range customers {
		customers[i] = fmt.Sprintf("customer-%05d", i)
	}
	events := make(Events, count)
	for i := range events {
		if i%repeatEvery == repeatEvery-1 {
			events[i] = events[i-1-random.IntN(min(i, repeatReach))]
			events[i].repeat = true
			continue
		}
		events[i] = Event{
			ID: RandomID(i), Customer: customers[zipf.Uint64()], Model: eventModels[random.IntN(len(eventModels))],
			Time: eventStart.Add(eventSpan / time.Duration(count) * time.Duration(i)).Truncate(time.Millisecond),
			User: random.IntN(usersPerCustomer), MS: 20 + int(400*random.ExpFloat64()), Input: random.IntN(4000), Output: random.IntN(1000),
		}
	}
	return events
}

// Repeats counts the copies.
func (events Events) Repeats() int { return len(events) / repeatEvery }

// JSON returns the events as NDJSON.
func (events Events) JSON() (body []byte) {
	for _, e := range events {
		body = fmt.Appendf(body, `{"source":"gw","id":"%s","type":"llm.call","subject":%q,"time":%q,`+
			`"data":{"model":%q,"user":"u%d","ms":%d,"usage":{"input":%d,"output":%d}}}`+"\n",
			e.ID, e.Customer, e.Time.Format(time.RFC3339Nano), e.Model, e.User, e.MS, e.Input, e.Output)
	}
	return body
}

// A rowKey names a row of any of the tables.
type rowKey struct {
	customer, model string
	period          int64
}

// group returns the first copies of the events, by the row that they belong to.
func (events Events) group(keyOf func(*Event) rowKey) map[rowKey][]*Event {
	groups := map[rowKey][]*Event{}
	for i := range events {
		if e := &events[i]; !e.repeat {
			key := keyOf(e)
			groups[key] = append(groups[key], e)
		}
	}
	return groups
}

// A rollUp says what a table must hold. Its query gives a row's key and three numbers, and holds checks those.
type rollUp struct {
	query string
	keyOf func(*Event) rowKey
	holds func(group []*Event, numbers [3]float64) bool
}

var rollUps = map[string]rollUp{
	"usage_hourly": {
		query: "SELECT customer, model, hour, calls, input, output FROM usage_hourly",
		keyOf: func(e *Event) rowKey { return rowKey{e.Customer, e.Model, e.Time.Truncate(time.Hour).Unix()} },
		holds: func(group []*Event, numbers [3]float64) bool {
			return totals(group) == usage{calls: numbers[0], input: numbers[1], output: numbers[2]}
		},
	},
	SketchTable: {
		query: "SELECT customer, '', day, users, p95_ms, 0 FROM usage_daily",
		keyOf: func(e *Event) rowKey { return rowKey{e.Customer, "", e.Time.Truncate(24 * time.Hour).Unix()} },
		holds: func(group []*Event, numbers [3]float64) bool {
			return nearDistinctUsers(group, numbers[0]) && nearP95(group, numbers[1])
		},
	},
	"usage_monthly": {
		query: "SELECT customer, '', month, input, 0, 0 FROM usage_monthly",
		keyOf: func(e *Event) rowKey {
			return rowKey{e.Customer, "", time.Date(e.Time.Year(), e.Time.Month(), 1, 0, 0, 0, 0, time.UTC).Unix()}
		},
		holds: func(group []*Event, numbers [3]float64) bool { return numbers[0] == totals(group).input },
	},
}

// A usage is the number of some events, and the sums of their input and their output.
type usage struct{ calls, input, output float64 }

func totals(group []*Event) (sums usage) {
	for _, e := range group {
		sums.calls++
		sums.input += float64(e.Input)
		sums.output += float64(e.Output)
	}
	return sums
}

// nearDistinctUsers wants an exact count up to 100, and above that allows five standard errors.
func nearDistinctUsers(group []*Event, estimate float64) bool {
	users := map[int]bool{}
	for _, e := range group {
		users[e.User] = true
	}
	exact := float64(len(users))
	return estimate == exact || exact > 100 && math.Abs(estimate-exact) <= 5*0.017*exact
}

// nearP95 allows 1% around the two values that the quantile lies between.
func nearP95(group []*Event, estimate float64) bool {
	var times []float64
	for _, e := range group {
		times = append(times, float64(e.MS))
	}
	slices.Sort(times)
	rank := 0.95 * float64(len(times)-1)
	const slack = 0.01 + 1e-9
	return estimate >= times[int(rank)]*(1-slack) && estimate <= times[int(math.Ceil(rank))]*(1+slack)
}

// Verify checks every row of some of EventTables.
func (events Events) Verify(ctx context.Context, db *sql.DB, tables []string) error {
	for _, table := range tables {
		if err := rollUps[table].verify(ctx, db, events); err != nil {
			return fmt.Errorf("verify %s: %w", table, err)
		}
	}
	return nil
}

func (r rollUp) verify(ctx context.Context, db *sql.DB, events Events) error {
	groups := events.group(r.keyOf)
	rows, err := db.QueryContext(ctx, r.query)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		var key rowKey
		var period string
		var numbers [3]float64
		if err := rows.Scan(&key.customer, &key.model, &period, &numbers[0], &numbers[1], &numbers[2]); err != nil {
			return err
		}
		if key.period, err = parsePeriod(period); err != nil {
			return err
		}
		if groups[key] == nil || !r.holds(groups[key], numbers) {
			return fmt.Errorf("the row %v holds %v, which its %d events do not give", key, numbers, len(groups[key]))
		}
		delete(groups, key)
	}
	if err := rows.Err(); err != nil {
		return err
	}
	if len(groups) > 0 {
		return fmt.Errorf("%d rows are missing", len(groups))
	}
	return nil
}

// parsePeriod reads a time or a date, as either database's driver gives it.
func parsePeriod(text string) (int64, error) {
	layout := time.RFC3339
	if len(text) == len(time.DateOnly) {
		layout = time.DateOnly
	}
	period, err := time.Parse(layout, text)
	return period.Unix(), err
}
