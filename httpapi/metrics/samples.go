package metrics

import "github.com/prometheus/client_golang/prometheus"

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

// Describe is silent, because the series depend on the tables.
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
