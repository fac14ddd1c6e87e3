package metrics

import (
	"context"
	"strconv"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"

	"mergeq/client"
	"mergeq/service"
	"mergeq/service/catalog"
)

// scrapeTimeout is under Prometheus's own 10 seconds, so that a back end that hangs is reported.
const scrapeTimeout = 6 * time.Second

// What the back ends say. Every server reports the same.
var (
	queueDepth  = gauge("queue_depth", "Records that are queued and not yet applied. Absent if unknown.", "table")
	oldestAge   = gauge("queue_oldest_age_seconds", "Age of the oldest queued record, or 0 if there is none. Absent if unknown.", "table")
	tableState  = gauge("table_state", "1 for the state that the table is in.", "table", "state")
	rejects     = gauge("rejects", "Writes that are set aside, until they are retried or discarded.", "table")
	lastSuccess = gauge("last_success_timestamp_seconds", "When an update last succeeded.", "table")
	lowMark     = gauge("partition_low_watermark", "Offset of the oldest record that is kept.", "table", "partition")
	offset      = gauge("partition_offset", "Offset of the first record that is not applied.", "table", "partition")
	highMark    = gauge("partition_high_watermark", "Offset that the next record will get.", "table", "partition")
	paused      = gauge("partition_paused", "1 if updates leave the partition alone.", "table", "partition")
)

// What this server has seen and done.
var (
	backendUp = gauge("backend_up", "1 if the back end answers this server.", "backend")
	accepted  = counter("writes_accepted_total", "Writes that this server acknowledged.", "table")
	refused   = counter("write_requests_refused_total", "Requests to write that this server answered with an error.", "table", "code")
	updates   = counter("updates_total", "Updates and direct writes that this server ran.", "table", "result")
	records   = counter("records_applied_total", "Records that this server applied.", "table")
	writes    = counter("writes_total", "Writes in the records that this server applied, by what became of them.", "table", "outcome")
	rows      = counter("rows_total", "Rows that this server stored.", "table", "change")
)

var runtimeCollectors = []prometheus.Collector{
	collectors.NewGoCollector(),
	collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
}

// Scrape measures some streams and the back ends. With wholeServer, it adds what belongs to no table.
// Nothing is registered for longer than a scrape, so a withdrawn table and an unknown depth leave no series.
func (m *Metrics) Scrape(ctx context.Context, svc *service.Service, streams []*catalog.Stream, wholeServer bool) prometheus.Gatherer {
	depths, health := measure(ctx, svc, streams)
	var s samples
	for backend, err := range health {
		s.add(backendUp, oneIf(err == nil), backend)
	}
	for _, d := range depths {
		s.addDepth(&d)
		s.addTotals(d.Table, m.Totals(d.Table))
		s.add(accepted, svc.Intake.Accepted(d.Table), d.Table)
	}
	registry := prometheus.NewRegistry()
	if wholeServer {
		s.addRefused(NoTable, m.Totals(NoTable))
		registry.MustRegister(runtimeCollectors...)
	}
	registry.MustRegister(s)
	return registry
}

// measure returns the depths, and the error of each back end by its name. It gets both at once, since either may hang.
func measure(ctx context.Context, svc *service.Service, streams []*catalog.Stream) ([]client.Depth, map[string]error) {
	ctx, cancel := context.WithTimeout(ctx, scrapeTimeout)
	defer cancel()
	var health map[string]error
	var check sync.WaitGroup
	check.Go(func() { health = svc.Health(ctx) })
	depths := svc.Inspect.Depths(ctx, streams)
	check.Wait()
	return depths, health
}

func (s *samples) addDepth(d *client.Depth) {
	s.add(tableState, 1, d.Table, string(d.State))
	if d.Depth != nil {
		s.add(queueDepth, *d.Depth, d.Table)
	}
	if d.OldestAgeSeconds != nil {
		s.addFloat(oldestAge, *d.OldestAgeSeconds, d.Table)
	}
	if d.Rejects != nil {
		s.add(rejects, *d.Rejects, d.Table)
	}
	if d.LastSuccessAt != nil {
		s.add(lastSuccess, d.LastSuccessAt.Unix(), d.Table)
	}
	for _, p := range d.Partitions {
		labels := []string{d.Table, strconv.Itoa(p.Partition)}
		s.add(lowMark, p.Low, labels...)
		s.add(offset, p.Offset, labels...)
		s.add(highMark, p.High, labels...)
		s.add(paused, oneIf(p.Paused), labels...)
	}
}

func (s *samples) addTotals(table string, t Totals) {
	s.add(updates, t.Succeeded, table, "ok")
	s.add(updates, t.Failed, table, "failed")
	s.add(records, t.Records, table)
	s.add(writes, t.Merged(), table, "merged")
	s.add(writes, t.Duplicates, table, "duplicate")
	s.add(writes, t.Ignored, table, "ignored")
	s.add(writes, t.Rejected, table, "rejected")
	s.add(rows, t.Rows.Inserted, table, "inserted")
	s.add(rows, t.Rows.Changed, table, "changed")
	s.add(rows, t.Rows.Deleted, table, "deleted")
	s.addRefused(table, t)
	*s = append(*s, t.durations)
}

func (s *samples) addRefused(table string, t Totals) {
	for code, count := range t.Refused {
		s.add(refused, count, table, string(code))
	}
}

// A family is a metric's name, labels and type.
type family struct {
	desc *prometheus.Desc
	kind prometheus.ValueType
}

func gauge(name, help string, labels ...string) family {
	return family{prometheus.NewDesc("mergeq_"+name, help, labels, nil), prometheus.GaugeValue}
}

func counter(name, help string, labels ...string) family {
	return family{prometheus.NewDesc("mergeq_"+name, help, labels, nil), prometheus.CounterValue}
}

// samples is a prometheus.Collector of values that are already measured.
type samples []prometheus.Metric

func (s *samples) add(f family, value int64, labels ...string) {
	s.addFloat(f, float64(value), labels...)
}

func (s *samples) addFloat(f family, value float64, labels ...string) {
	*s = append(*s, prometheus.MustNewConstMetric(f.desc, f.kind, value, labels...))
}

// Describe announces no series, because they depend on the tables. The registry then takes whatever is collected.
func (samples) Describe(chan<- *prometheus.Desc) {}

func (s samples) Collect(to chan<- prometheus.Metric) {
	for _, sample := range s {
		to <- sample
	}
}

func oneIf(condition bool) int64 {
	if condition {
		return 1
	}
	return 0
}
