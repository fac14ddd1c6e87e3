package streams_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"mergeq/test/apptest"
)

// modelQuota is the total at which the CHECK of the table quota refuses a write. Its sum only grows, so a merged row
// breaks the CHECK exactly when some write would have broken it alone.
const modelQuota = 600

var modelTables = map[string]string{
	"hourly": `{"stream": "s", "where": {"type": ["call", "job"]}, "key": ["who", "hour"], "columns": [
		{"name": "who", "type": "text", "from": "subject"},
		{"name": "hour", "type": "timestamp", "from": "time", "bucket": "hour", "time_zone": "America/New_York"},
		{"name": "n", "type": "int", "merge": "count"},
		{"name": "tokens", "type": "int", "from": "data.tokens", "merge": "sum", "required": true, "at_least": 0},
		{"name": "serials", "type": "json", "from": "/data/serial", "merge": "append"}]}`,
	"daily": `{"stream": "s", "where": {"type": "call"}, "key": ["who", "day"], "columns": [
		{"name": "who", "type": "text", "from": "subject"},
		{"name": "day", "type": "date", "from": "time", "bucket": "day", "time_zone": "America/New_York", "close_after": "72h"},
		{"name": "users", "type": "int", "from": "data.user", "merge": "distinct", "default": "nobody"},
		{"name": "mean", "type": "float", "from": "data.tokens", "merge": "avg"}]}`,
	"quota": `{"stream": "s", "where": {"type": "call", "data.paid": true}, "columns": [
		{"name": "who", "from": "subject"}, {"name": "total", "from": "data.tokens", "merge": "sum"}]}`,
}

// modelLateTable joins in the middle of a run, and must end as if it had been there from the start.
const modelLateTable = `{"stream": "s", "start": "earliest", "where": {"type": ["call", "job"]}, "key": ["who"], "columns": [
	{"name": "who", "type": "text", "from": "subject"}, {"name": "serials", "type": "json", "from": "data.serial", "merge": "append"}]}`

// A modelEvent is a write. Its zero fields are left out of the JSON.
type modelEvent struct {
	ID      string    `json:"id,omitzero"`
	Type    string    `json:"type"`
	Subject string    `json:"subject"`
	Time    time.Time `json:"time"`
	Data    struct {
		Tokens *int   `json:"tokens,omitzero"`
		User   string `json:"user,omitzero"`
		Paid   bool   `json:"paid"`
		// Serial differs between the copies of an id, so the rows show which copy counted, and in what order.
		Serial [1]int `json:"serial"`
	} `json:"data"`
}

// modelStart is in a period that is still open, on the night when New York repeats an hour.
var modelStart = time.Date(2099, 11, 1, 2, 0, 0, 0, time.UTC)

func randomModelEvent(random *rand.Rand, serial int) modelEvent {
	e := modelEvent{
		ID:      fmt.Sprint("e", serial),
		Type:    []string{"call", "call", "call", "job", "ping"}[random.IntN(5)],
		Subject: fmt.Sprint("customer-", random.IntN(5)),
		Time:    modelStart.Add(time.Duration(random.IntN(6*60)) * time.Minute),
	}
	e.Data.Tokens = new(random.IntN(60))
	e.Data.User = []string{"", "ann", "bob", "cy", "di"}[random.IntN(5)]
	e.Data.Paid = random.IntN(2) == 0
	e.Data.Serial[0] = serial
	if random.IntN(4) == 0 {
		e.ID = fmt.Sprint("e", random.IntN(serial+1))
	}
	switch random.IntN(80) {
	case 0:
		e.ID = ""
	case 1:
		e.Data.Tokens = nil
	case 2:
		e.Data.Tokens = new(-5)
	case 3, 4:
		e.Time = e.Time.AddDate(-80, 0, 0)
	}
	return e
}

// invalid reports whether the write is wrong in itself. Only the tables that it matches have a say.
func (e modelEvent) invalid() bool {
	return e.ID == "" || e.Type != "ping" && (e.Data.Tokens == nil || *e.Data.Tokens < 0)
}

type modelCounts struct{ Duplicates, Ignored, Rejected int }

// A streamModel takes one write at a time, and keeps those that count. It shares no code with the server.
type streamModel struct {
	modelCounts
	partitioned bool
	seen        map[string]bool
	quota       map[string]int
	overQuota   int
	applied     []modelEvent
}

func (m *streamModel) apply(e modelEvent) {
	id := e.ID
	if m.partitioned {
		id += " of " + e.Subject
	}
	repeated := e.ID != "" && m.seen[id]
	m.seen[id] = true
	paid := e.Type == "call" && e.Data.Paid
	switch {
	case repeated:
		m.Duplicates++
	case e.invalid(), e.Type == "call" && e.Time.Before(modelStart):
		m.Rejected++
	case e.Type == "ping":
		m.Ignored++
	case paid && m.quota[e.Subject]+*e.Data.Tokens >= modelQuota:
		m.Rejected++
		m.overQuota++
	default:
		m.applied = append(m.applied, e)
		if paid {
			m.quota[e.Subject] += *e.Data.Tokens
		}
	}
}

// A modelGroup is the writes of one row.
type modelGroup struct {
	who, period string
	tokens      int
	serials     []int
	users       map[string]bool
}

// groups returns the applied writes by customer and period, in that order. It leaves out those that have no period.
func (m *streamModel) groups(periodOf func(modelEvent) string) []*modelGroup {
	var groups []*modelGroup
	for _, e := range m.applied {
		period := periodOf(e)
		if period == "" {
			continue
		}
		i := slices.IndexFunc(groups, func(g *modelGroup) bool { return g.who == e.Subject && g.period == period })
		if i < 0 {
			i = len(groups)
			groups = append(groups, &modelGroup{who: e.Subject, period: period, users: map[string]bool{}})
		}
		groups[i].tokens += *e.Data.Tokens
		groups[i].serials = append(groups[i].serials, e.Data.Serial[0])
		groups[i].users[e.Data.User] = true
	}
	slices.SortFunc(groups, func(a, b *modelGroup) int { return strings.Compare(a.who+a.period, b.who+b.period) })
	return groups
}

// tables returns the rows of each table.
func (m *streamModel) tables(zone *time.Location) map[string][]map[string]any {
	tables := map[string][]map[string]any{"hourly": {}, "daily": {}, "quota": {}, "late": {}}
	add := func(table string, row map[string]any) { tables[table] = append(tables[table], row) }
	when := func(matches bool, period string) string {
		if !matches {
			return ""
		}
		return period
	}
	for _, g := range m.groups(func(e modelEvent) string { return e.Time.Truncate(time.Hour).Format(time.RFC3339) }) {
		add("hourly", map[string]any{"who": g.who, "hour": g.period, "n": len(g.serials), "tokens": g.tokens, "serials": g.serials})
	}
	for _, g := range m.groups(func(e modelEvent) string { return when(e.Type == "call", e.Time.In(zone).Format(time.DateOnly)) }) {
		mean := float64(g.tokens) / float64(len(g.serials))
		add("daily", map[string]any{"who": g.who, "day": g.period, "users": len(g.users), "mean": mean})
	}
	for _, g := range m.groups(func(e modelEvent) string { return when(e.Type == "call" && e.Data.Paid, "ever") }) {
		add("quota", map[string]any{"who": g.who, "total": g.tokens})
	}
	for _, g := range m.groups(func(modelEvent) string { return "ever" }) {
		add("late", map[string]any{"who": g.who, "serials": g.serials})
	}
	return tables
}

// A modelRun sends the same writes to a server and to the model.
type modelRun struct {
	*testing.T
	modelScenario
	server   *apptest.Server
	random   *rand.Rand
	model    streamModel
	sent     int
	reported modelCounts
}

// A modelScenario is the choices of one run.
type modelScenario struct {
	seed uint64
	// refusing is for a stream that refuses invalid writes, and does not make rejects of them.
	refusing    bool
	partitioned bool
	// filling has the late table join in the middle, and not before the first update. A fill reports
	// duplicates and ignored writes a second time, so only the runs without one can compare those counts.
	filling bool
}

func TestStreamsAgreeWithTheModel(t *testing.T) {
	for name, scenario := range map[string]modelScenario{
		"rejecting, with a fill":             {seed: 0, filling: true},
		"refusing":                           {seed: 1, refusing: true},
		"rejecting, partitioned":             {seed: 2, partitioned: true},
		"refusing, partitioned, with a fill": {seed: 3, refusing: true, partitioned: true, filling: true},
	} {
		t.Run(name, func(t *testing.T) {
			apptest.EachStack(t, func(t *testing.T, in *apptest.Install) { runAgainstModel(t, in, scenario) })
		})
	}
}

func runAgainstModel(t *testing.T, in *apptest.Install, scenario modelScenario) {
	const requests = 60
	r := &modelRun{
		T: t, modelScenario: scenario, server: in.Start(), random: rand.New(rand.NewPCG(scenario.seed, 0)),
		model: streamModel{partitioned: scenario.partitioned, seen: map[string]bool{}, quota: map[string]int{}},
	}
	// A stream with partitions needs keys that have one spelling each.
	key := in.Pick(apptest.ByDatabase{
		"sqlite": "text", "postgres": "text",
		"oracle-mysql": "varchar(20) COLLATE utf8mb4_0900_bin", "mariadb": "varchar(20) COLLATE utf8mb4_nopad_bin",
	})
	in.Exec(fmt.Sprintf("CREATE TABLE quota (who %s PRIMARY KEY, total bigint CHECK (total < %d))", key, modelQuota))
	r.declare()
	lateJoinsAt := requests/3 + r.random.IntN(requests/2)
	if !r.filling {
		lateJoinsAt = 0
	}
	for request := range requests {
		r.send()
		if request == lateJoinsAt {
			r.server.Declare("late", modelLateTable)
		}
		switch r.random.IntN(12) {
		case 0, 1:
			r.update("")
		case 2, 3:
			r.update(fmt.Sprint("?max_records=", 1+r.random.IntN(4)))
		case 4:
			// The new server knows the ids only from the database.
			r.server.Stop()
			r.server = in.Start()
		}
	}
	r.update("")
	r.compare()
	history := r.server.Do(http.StatusOK, http.MethodGet, "/v1/streams/s/updates?limit=1000", "")
	require.Equal(t, r.filling, history.Get(`updates.#(kind=="fill")`).Exists(), "whether the run had a fill")
	if !r.filling {
		require.Equal(t, r.model.modelCounts, r.reported)
	}
}

func (r *modelRun) declare() {
	stream := `{"id": "id"}`
	if !r.refusing {
		stream = apptest.With(stream, `"on_invalid": "reject"`)
	}
	if r.partitioned {
		stream = apptest.With(stream, `"partitions": 3, "partition_by": "subject"`)
	}
	r.server.Do(http.StatusCreated, http.MethodPut, "/v1/streams/s", stream)
	for _, name := range []string{"hourly", "quota", "daily"} {
		r.server.Declare(name, modelTables[name])
	}
}

func (r *modelRun) send() {
	events := make([]modelEvent, 1+r.random.IntN(1+r.random.IntN(60)))
	for i := range events {
		events[i] = randomModelEvent(r.random, r.sent)
		r.sent++
	}
	body, err := json.Marshal(events)
	require.NoError(r, err)
	if r.refusing && slices.ContainsFunc(events, modelEvent.invalid) {
		r.server.Do(http.StatusUnprocessableEntity, http.MethodPost, "/v1/streams/s/writes", string(body))
		return
	}
	r.server.Do(http.StatusAccepted, http.MethodPost, "/v1/streams/s/writes", string(body))
	for _, e := range events {
		r.model.apply(e)
	}
}

func (r *modelRun) update(query string) {
	var report modelCounts
	require.NoError(r, r.server.Do(http.StatusOK, http.MethodPost, "/v1/streams/s/update"+query, "").Decode(&report))
	r.reported.Duplicates += report.Duplicates
	r.reported.Ignored += report.Ignored
	r.reported.Rejected += report.Rejected
}

func (r *modelRun) compare() {
	require.Positive(r, min(r.model.Duplicates, r.model.Ignored, r.model.overQuota), "the run is too short to prove much")
	zone, err := time.LoadLocation("America/New_York")
	require.NoError(r, err)
	for name, rows := range r.model.tables(zone) {
		want, err := json.Marshal(rows)
		require.NoError(r, err)
		require.JSONEq(r, string(want), r.server.Table(name).Rows(), name)
	}
	require.Equal(r, r.model.Rejected, r.reported.Rejected)
	rejects := r.server.Do(http.StatusOK, http.MethodGet, "/v1/streams/s/rejects", "")
	require.EqualValues(r, r.model.Rejected, rejects.Get("count").Int())
}
