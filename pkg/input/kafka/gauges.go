package kafka

import (
	"slices"
	"sync"
	"sync/atomic"

	api "penstock/proto/penstock/v1"
)

// gauges are what an input's status has beyond that of any input. They outlast its runs.
type gauges struct {
	tombstones, missed atomic.Uint64

	mu         sync.Mutex
	partitions []*partition
	stalled    error // why the next record cannot be decoded for now
}

func (g *gauges) add(partitions []*partition) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.partitions = append(slices.DeleteFunc(g.partitions, (*partition).isGone), partitions...)
}

func (g *gauges) stall(cause error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.stalled = cause
}

func (g *gauges) report() (status *api.KafkaInputStatus, stalled error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	status = &api.KafkaInputStatus{Tombstones: g.tombstones.Load(), Missed: g.missed.Load()}
	lag, known := uint64(0), true
	for _, p := range g.partitions {
		if end := p.end.Load(); !p.isGone() {
			status.Partitions = append(status.Partitions, p.id)
			lag, known = lag+uint64(max(0, end-p.synced.Load())), known && end != unknown
		}
	}
	if slices.Sort(status.Partitions); known {
		status.Lag = &lag
	}
	status.Partitions = slices.Compact(status.Partitions) // two clusters have the same numbers
	return status, g.stalled
}
