// Package timing counts how long things took, in a form that travels with a status.
package timing

import (
	"slices"
	"sync"
	"time"

	api "penstock/proto/penstock/v1"
)

// Histogram is ready as its zero value, and safe for concurrent use.
type Histogram struct {
	mu      sync.Mutex
	counts  [buckets + 1]uint64
	seconds float64
}

const buckets = 10

func bounds() [buckets]float64 {
	return [...]float64{0.00025, 0.001, 0.0025, 0.01, 0.025, 0.1, 0.25, 1, 5, 30}
}

// Since counts the time from start until now.
func (h *Histogram) Since(start time.Time) {
	seconds, bounds := time.Since(start).Seconds(), bounds()
	bucket, _ := slices.BinarySearch(bounds[:], seconds)
	h.mu.Lock()
	defer h.mu.Unlock()
	h.counts[bucket]++
	h.seconds += seconds
}

// Proto gives the counts so far.
func (h *Histogram) Proto() *api.Timing {
	h.mu.Lock()
	defer h.mu.Unlock()
	bounds := bounds()
	timing := &api.Timing{Seconds: h.seconds, Bounds: bounds[:]}
	for i, count := range h.counts {
		if timing.Count += count; i < buckets {
			timing.Within = append(timing.Within, timing.Count)
		}
	}
	return timing
}
