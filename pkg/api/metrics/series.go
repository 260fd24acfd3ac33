package metrics

import (
	"maps"

	"github.com/prometheus/client_golang/prometheus"

	api "penstock/proto/penstock/v1"
)

// series emits metrics with the same labels.
type series struct {
	out    chan<- prometheus.Metric
	labels prometheus.Labels
}

func (s series) with(label, value string) series {
	s.labels = maps.Clone(s.labels)
	s.labels[label] = value
	return s
}

func (s series) describe(name, help string) *prometheus.Desc {
	return prometheus.NewDesc("penstock_"+name, help, nil, s.labels)
}

func (s series) gauge(name, help string, value float64) {
	s.out <- prometheus.MustNewConstMetric(s.describe(name, help), prometheus.GaugeValue, value)
}

func (s series) flag(name, help string, set bool) {
	s.gauge(name, help, map[bool]float64{true: 1}[set])
}

func (s series) counter(name, help string, count uint64) {
	s.out <- prometheus.MustNewConstMetric(s.describe(name, help), prometheus.CounterValue, float64(count))
}

func (s series) timing(name, help string, t *api.Timing) {
	buckets := map[float64]uint64{}
	for i := range min(len(t.GetBounds()), len(t.GetWithin())) {
		buckets[t.Bounds[i]] = t.Within[i]
	}
	s.out <- prometheus.MustNewConstHistogram(s.describe(name, help), t.GetCount(), t.GetSeconds(), buckets)
}
