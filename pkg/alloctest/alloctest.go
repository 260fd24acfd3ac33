// Package alloctest lets a test bound what a piece of code allocates.
package alloctest

import (
	"runtime/metrics"
	"testing"
)

// slack covers the runtime's counting small objects a span at a time, and caches that fill on first use.
const slack = 4 << 20

// AtMost fails the test if run allocates more bytes than limit, garbage included. No test may run beside it.
func AtMost(tb testing.TB, limit int, run func()) {
	tb.Helper()
	before := allocated()
	run()
	if took := allocated() - before; took > uint64(limit)+slack {
		tb.Fatalf("allocated %d bytes, want at most %d", took, limit)
	}
}

func allocated() uint64 {
	sample := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}
