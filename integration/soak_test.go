//go:build cgo && unix

package integration_test

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"testing"
	"time"

	"penstock/integration/proxy"
	"penstock/integration/service"
	"penstock/integration/site"
)

const (
	// soakRound is how long one site and one history last, which bounds the test's memory.
	soakRound = 3 * time.Minute
	// linkTimeout is more than a node takes to give up a silent link.
	linkTimeout = 25 * time.Second
)

// TestSoak runs real processes under load and faults for PENSTOCK_SOAK. Each
// round's seed, from PENSTOCK_SOAK_SEED on, fixes its faults but not their timing.
func TestSoak(t *testing.T) {
	t.Parallel()
	left, err := time.ParseDuration(cmp.Or(os.Getenv("PENSTOCK_SOAK"), "4s"))
	must(t, err)
	seed, err := strconv.ParseUint(cmp.Or(os.Getenv("PENSTOCK_SOAK_SEED"), "1"), 10, 64)
	must(t, err)
	for ; left > 0 && !t.Failed(); left, seed = left-soakRound, seed+1 {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { startSoak(t, seed).run(min(left, soakRound)) })
	}
}

// soak is a plant with a store on each core and a proxy on each link.
type soak struct {
	*watched
	random *rand.Rand
	// links has each child's way to its parent.
	links map[*site.Node]*proxy.Proxy
	// kills counts by component.
	kills map[string]int
}

func startSoak(t *testing.T, seed uint64) *soak {
	broker := service.StartMosquitto(t)
	near, far := mqttOutlet(corePath, broker, "near"), mqttOutlet(site.MasterPath, broker, "far")
	p := startMaster(t, near.buffer, far.buffer).watch(near, far).inBulk()
	upper := p.startProxy(p.Master)
	p.joinCore("--parent", upper.Address())
	lower := p.startProxy(p.core)
	p.joinConnector("--parent", lower.Address())
	p.must(p.Ctl("set", connectorPath, "journal.max_size=4MiB")) // so that segments come and go
	return &soak{p, rand.New(rand.NewPCG(seed, 0)), map[*site.Node]*proxy.Proxy{p.core: upper, p.connector: lower}, map[string]int{}}
}

func (s *soak) run(duration time.Duration) {
	load := s.StartLoad(s.client(), s.target, 8)
	s.catchUp(load)
	faults := []func(*site.Node) (mend func(waitedOut bool)){s.kill, s.pause, s.swallow}
	// However slow the machine, each kind of fault has a turn.
	for turn, end := 0, time.Now().Add(duration); turn < len(faults) || time.Now().Before(end); turn++ {
		// Up to three nodes suffer at once.
		nodes := s.Nodes()
		s.random.Shuffle(len(nodes), func(i, j int) { nodes[i], nodes[j] = nodes[j], nodes[i] })
		var mends []func(bool)
		for i, n := range nodes[:1+s.random.IntN(len(nodes))] {
			kind := s.random.IntN(len(faults))
			if i == 0 {
				kind = turn % len(faults)
			}
			mends = append(mends, faults[kind](n))
		}
		lasting := time.Duration(s.random.Int64N(int64(500 * time.Millisecond)))
		long := s.random.IntN(20) == 0 && duration > 2*linkTimeout
		if long {
			lasting += linkTimeout
		}
		s.t.Log("  for", lasting.Round(time.Millisecond))
		<-time.After(lasting)
		for _, mend := range mends {
			mend(long)
		}
		// Otherwise the next fault hits a system that is still recovering.
		if s.random.IntN(2) == 0 || long {
			s.catchUp(load)
		}
	}
	load.Stop()
	for _, host := range []string{corePath, site.MasterPath} {
		store, allow := host+"/ToMQTT", crashes(s.kills[host])
		ledger := s.Verify(store, allow)
		s.t.Logf("%s got %d points, and %d repeats from %d kills", store, ledger.Delivered, s.SoFar(store, allow).Repeats, s.kills[host])
	}
}

func (s *soak) kill(n *site.Node) func(bool) {
	s.t.Log("kill", n.Path)
	s.kills[n.Path]++
	n.Kill()
	return func(bool) { must(s.t, n.Start()) }
}

func (s *soak) pause(n *site.Node) func(bool) {
	s.t.Log("pause", n.Path)
	must(s.t, n.Pause())
	return func(bool) { must(s.t, n.Resume()) }
}

// swallow cuts a node's link to its parent, or the master's to its child.
func (s *soak) swallow(n *site.Node) func(bool) {
	s.t.Log("cut off", n.Path)
	link := cmp.Or(s.links[n], s.links[s.core])
	link.Swallow()
	return func(waitedOut bool) {
		if link.Open(); !waitedOut {
			link.Reset()
		}
	}
}
