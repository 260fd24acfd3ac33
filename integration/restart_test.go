//go:build cgo

package integration_test

import (
	"errors"
	"path"
	"testing"

	"penstock/integration/history"
	"penstock/integration/service"
	"penstock/integration/site"
	"penstock/integration/witness"
)

func TestCrashesUnderLoadLoseNothing(t *testing.T) {
	t.Parallel()
	restartInTurn(t, window, func(_ *plant, n *site.Node) { n.Kill() })
}

func TestCleanRestartsUnderLoadRepeatNothing(t *testing.T) {
	t.Parallel()
	restartInTurn(t, 0, (*plant).stop)
}

// restartInTurn ends and starts each node under load. A buffer may repeat so
// many readings when its own host ends, and none when another node does.
func restartInTurn(t *testing.T, mayRepeat uint64, end func(*plant, *site.Node)) {
	kafka := cluster.Get(t)
	// With a buffer on each core, every node has a part in delivery.
	near, far := kafkaOutlet(corePath, kafka, kafka.NewTopic(1)), mqttOutlet(site.MasterPath, service.StartMosquitto(t), "plant")
	p := startPlant(t, near.buffer, far.buffer).watch(near, far)
	load := p.StartLoad(p.client(), p.target, 8)
	p.catchUp(load)

	repeats := map[string]uint64{}
	// A node's second turn starts from what its first recovery left.
	for _, n := range []*site.Node{p.connector, p.core, p.Master, p.core, p.connector, p.Master} {
		end(p.plant, n)
		awaitMore(t, load, 2*window)
		must(t, n.Start())
		p.catchUp(load)
		for _, store := range p.target.Stores {
			if path.Dir(store) == n.Path {
				repeats[store] = p.SoFar(store, history.Allow{Repeats: repeats[store] + mayRepeat, Window: window}).Repeats
			}
		}
	}
	load.Stop()
	for _, store := range p.target.Stores {
		t.Logf("%s repeated %d: %+v", store, repeats[store], p.Verify(store, history.Allow{Repeats: repeats[store]}))
	}
}

func TestACleanRestartRepeatsNothingAndAKillOnlyTheWindow(t *testing.T) {
	t.Parallel()
	const before, backlog = 100_000, 30_000
	out := mqttOutlet(corePath, service.StartMosquitto(t), "plant")
	p := startPlant(t, out.buffer).watch(out).inBulk()
	p.push(witness.Readings(0, before)...)
	p.Verify(out.path, history.Allow{})
	for _, n := range p.Nodes() {
		p.stop(n)
	}
	link := p.startProxy(p.core)
	p.connector.Flags = []string{"--parent", link.Address()}
	for _, n := range p.Nodes() {
		must(t, n.Start())
	}
	p.push(witness.Readings(before, before+1)...)
	p.Verify(out.path, history.Allow{})

	link.ShutAfter(backlog) // under half of what the readings take
	p.push(witness.Readings(before+1, before+backlog)...)
	awaitShut(t, link)
	p.core.Kill()
	p.connector.Kill()
	if got := p.SoFar(out.path, history.Allow{}).Distinct; got <= before+1 || got == before+backlog {
		t.Fatalf("the kill came after %d readings, which is not mid-stream", got)
	}
	link.Open()
	must(t, p.core.Start())
	must(t, p.connector.Start())
	p.Verify(out.path, crashes(1))
}

// catchUp waits until each store has acknowledged more than the load has sent by now.
func (w *watched) catchUp(load *witness.Load) {
	w.t.Helper()
	due := uint64(load.Sent())
	for _, store := range w.target.Stores {
		w.await(store, "delivery to go on", func(s site.Status) bool { return s.Ledger.Delivered > due })
	}
}

func awaitMore(t *testing.T, load *witness.Load, count int) {
	t.Helper()
	due := load.Sent() + count
	waitFor(t, "a backlog", func() error {
		if load.Sent() < due {
			return errors.New("the load has stalled")
		}
		return nil
	})
}
