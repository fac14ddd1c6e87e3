// Package metrics counts what one server does, and reports that and the state of the tables to Prometheus.
//
// There are two kinds of figure. The counts of updates and refusals are kept in [Metrics] as they happen
// (metrics.go). The depths and the health of the back ends are measured anew for each scrape, which builds
// a registry of its own from both kinds (scrape.go). So a token sees only the series of its tables.
package metrics

import (
	"crypto/rand"
	"maps"
	"sync"

	"github.com/prometheus/client_golang/prometheus"

	"mergeq/service/apply"
	"mergeq/service/fault"
	"mergeq/service/update"
)

// NoTable stands for every name that is not declared, so that callers cannot invent labels.
const NoTable = ""

var updateBuckets = []float64{0.005, 0.025, 0.1, 0.25, 1, 2.5, 10, 60}

// Metrics is safe for concurrent use. An accepted write never comes here: the intake counts those.
type Metrics struct {
	// ServerID tells these counts from those of other servers, and of this one before a restart.
	ServerID string

	// mu guards byTable and all that it points to.
	mu      sync.Mutex
	byTable map[string]*Totals
}

// Totals are what this server has done for one table since it started.
type Totals struct {
	apply.Counts
	// Succeeded and Failed count updates and direct writes.
	Succeeded, Failed int64
	// Refused counts the requests to write that were answered with an error, by its code.
	Refused map[fault.Code]int64

	durations prometheus.Histogram
}

// New returns Metrics that have counted nothing.
func New() *Metrics { return &Metrics{ServerID: rand.Text(), byTable: map[string]*Totals{}} }

// Observe counts an update. It is for service.Config.
func (m *Metrics) Observe(report update.Report, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	t := m.totalsOf(report.Table)
	t.Add(report.WithoutRereads())
	t.durations.Observe(report.DurationMS / 1000)
	if err != nil {
		t.Failed++
	} else {
		t.Succeeded++
	}
}

// CountRefusal counts a request to write that was answered with an error. The table is a declared one, or NoTable.
func (m *Metrics) CountRefusal(table string, code fault.Code) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.totalsOf(table).Refused[code]++
}

// Totals returns a copy of a declared table's counts.
func (m *Metrics) Totals(table string) Totals {
	m.mu.Lock()
	defer m.mu.Unlock()
	t := *m.totalsOf(table)
	t.Refused = maps.Clone(t.Refused)
	return t
}

// totalsOf returns a table's counts, which it starts if there are none. The caller holds m.mu.
func (m *Metrics) totalsOf(table string) *Totals {
	if totals, ok := m.byTable[table]; ok {
		return totals
	}
	totals := &Totals{
		Refused: map[fault.Code]int64{},
		durations: prometheus.NewHistogram(prometheus.HistogramOpts{
			Name:        "mergeq_update_duration_seconds",
			Help:        "Time that this server's updates and direct writes took.",
			ConstLabels: prometheus.Labels{"table": table},
			Buckets:     updateBuckets,
		}),
	}
	m.byTable[table] = totals
	return totals
}
