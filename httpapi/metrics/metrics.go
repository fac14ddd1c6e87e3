// Package metrics counts what one server does, and reports that and the state of the tables to Prometheus.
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
	// Server tells these counts from those of other servers, and of this one before a restart.
	Server string

	mu      sync.Mutex
	tallies map[string]*Tally
}

// A Tally is what this server has done for one table since it started.
type Tally struct {
	apply.Counts
	Succeeded, Failed int64
	// Refused counts requests to write.
	Refused map[fault.Code]int64

	durations prometheus.Histogram
}

// Merged returns how many writes took effect.
func (t *Tally) Merged() int64 { return t.Writes - t.Duplicates - t.Ignored - t.Rejected }

// New returns Metrics that have counted nothing.
func New() *Metrics { return &Metrics{Server: rand.Text(), tallies: map[string]*Tally{}} }

// Observe counts an update. It is for service.Config.
func (m *Metrics) Observe(report update.Report, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	t := m.tally(report.Table)
	t.Add(report.Counts)
	t.durations.Observe(report.DurationMS / 1000)
	if err != nil {
		t.Failed++
	} else {
		t.Succeeded++
	}
}

// Refuse counts a request to write that was answered with an error. The table is a declared one, or NoTable.
func (m *Metrics) Refuse(table string, code fault.Code) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.tally(table).Refused[code]++
}

// Tally returns a copy of a declared table's counts.
func (m *Metrics) Tally(table string) Tally {
	m.mu.Lock()
	defer m.mu.Unlock()
	t := *m.tally(table)
	t.Refused = maps.Clone(t.Refused)
	return t
}

func (m *Metrics) tally(table string) *Tally {
	if m.tallies[table] == nil {
		m.tallies[table] = &Tally{Refused: map[fault.Code]int64{}, durations: prometheus.NewHistogram(prometheus.HistogramOpts{
			Name: "mergeq_update_duration_seconds", Help: "Time that this server's updates and direct writes took.",
			ConstLabels: prometheus.Labels{"table": table}, Buckets: updateBuckets,
		})}
	}
	return m.tallies[table]
}
