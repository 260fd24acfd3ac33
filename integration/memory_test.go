//go:build cgo && linux

package integration_test

import (
	"fmt"
	"testing"

	"penstock/integration/history"
	"penstock/integration/service"
	"penstock/integration/site"
	"penstock/integration/witness"
)

func TestABacklogTenTimesTheMemoryBudgetDrainsWithinIt(t *testing.T) {
	t.Parallel()
	const (
		budget      = 4 << 20
		size, batch = 16 << 10, 32
		backlog     = 10 * budget / size
		// overhead is what a busy node needs whatever its budget: buffers of links and codecs, a script, a sink.
		overhead = 20 << 20
	)
	out := mqttOutlet(corePath, service.StartMosquitto(t), "plant")
	p := startPlant(t, out.buffer).watch(out)
	// Only the budget holds the source back. Small calls keep the script's own memory out of the figures.
	p.must(p.Ctl("set", out.path, "enabled=false", "limits.max_items=1000000", "limits.max_size=1GiB", "limits.call_items=16"))
	nodes := []*site.Node{p.connector, p.core}
	peak := func(n *site.Node) int64 {
		bytes, err := site.PeakMemory(n.PID())
		must(t, err)
		return bytes
	}
	idle := map[*site.Node]int64{}
	for _, n := range nodes {
		p.must(p.Ctl("set", n.Path, fmt.Sprint("memory_budget=", budget)))
		idle[n] = peak(n)
	}
	for first := 0; first < backlog; first += batch {
		p.push(witness.Noise(first, first+batch, size)...)
	}
	if held := journalBytes(t, p.connector); held < 10*budget {
		t.Fatalf("the backlog takes only %d bytes", held)
	}
	for _, n := range nodes {
		n.Kill()
		n.Env = []string{"GOGC=10"} // or garbage, which a core lets grow by 50 MiB, would hide what is held
		must(t, n.Start())
	}

	p.must(p.Ctl("enable", out.path))
	meanwhile := 0
	p.await(out.path, "the backlog to drain", func(s site.Status) bool {
		if s.Ledger.Delivered >= backlog {
			return true
		}
		p.push(witness.Readings(meanwhile, meanwhile+1)...)
		meanwhile++
		return false
	})
	p.Verify(out.path, history.Allow{})
	if meanwhile == 0 {
		t.Error("no point was accepted during the drain")
	}
	for _, n := range nodes {
		grown := peak(n) - idle[n]
		if t.Logf("%s grew by %d MiB from %d MiB", n.Path, grown>>20, idle[n]>>20); grown > budget+overhead {
			t.Errorf("that is more than %d MiB", (budget+overhead)>>20)
		}
	}
}
