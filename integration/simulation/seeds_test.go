package simulation

import (
	"fmt"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"penstock/pkg/journal/crashfs"
	"penstock/pkg/model"
)

const leastSeeds = 1000

// mishap does something to a site, and may give what ends it.
type mishap func(w *world, n *node, s *store) (end func())

func crash(fault crashfs.Fault) mishap {
	return func(_ *world, n *node, _ *store) func() {
		n.crash(fault)
		return n.revive
	}
}

// spring has a fault strike within the node's next writes, which may be those of a recovery.
func spring(fault crashfs.Fault, match func(crashfs.Op) bool, within int) mishap {
	return func(w *world, n *node, _ *store) func() {
		n.setTrap(&trap{fault: fault, n: 1 + w.random.IntN(within), match: match})
		return n.revive
	}
}

func isSync(op crashfs.Op) bool { return op == crashfs.OpSync || op == crashfs.OpSyncFolder }

func mishaps() []mishap {
	return []mishap{
		func(w *world, n *node, _ *store) func() {
			if !n.linked() {
				return nil
			}
			w.say("%s is cut off", n.name)
			n.uplink.cut = true
			for side := range w.random.IntN(3) {
				n.uplink.notice(side)
			}
			return n.connect
		},
		func(_ *world, n *node, _ *store) func() {
			n.stop()
			return n.revive
		},
		func(_ *world, _ *node, s *store) func() {
			s.stall(nil)
			return s.resume
		},
		func(w *world, _ *node, _ *store) func() {
			c := pick(w, w.clients...)
			w.say("%s hangs up", c.session)
			c.hangUp()
			return c.send
		},

		crash(crashfs.Kill),
		crash(crashfs.PowerCut),
		func(w *world, _ *node, _ *store) func() {
			w.blackout()
			return w.reviveAll
		},
		spring(crashfs.Kill, crashfs.Op.Changes, 16),
		spring(crashfs.PowerCut, crashfs.Op.Changes, 16),
		spring(crashfs.IOError, isSync, 4),
		func(w *world, n *node, _ *store) func() {
			fault := pick(w, crashfs.IOError, crashfs.ShortWrite)
			if w.say("%s has its writes fail with %s", n.name, fault); fault == crashfs.ShortWrite {
				n.starve()
			}
			n.failWrites(fault)
			return n.repair
		},
		func(w *world, n *node, _ *store) func() {
			w.say("%s has its disk filled", n.name)
			n.starve()
			n.disk.SetFree(0)
			return n.repair
		},

		func(w *world, _ *node, s *store) func() {
			w.enable(s, false)
			return func() { w.enable(s, true) }
		},
		func(w *world, n *node, s *store) func() {
			w.move(s, n)
			return nil
		},
		func(w *world, n *node, s *store) func() {
			// Away from a host on which it hangs, and back. That host may never learn of it.
			o := w.tree.ByID(s.id)
			if o == nil {
				return nil
			}
			home := w.node(w.tree.Owner(o.Path).ID)
			s.stall(home)
			w.move(s, n)
			n.follow()
			return func() {
				w.move(s, home)
				n.follow()
				w.work(40)
				s.resume()
			}
		},
		func(w *world, _ *node, _ *store) func() {
			w.shuffleSets()
			return nil
		},
		func(w *world, _ *node, s *store) func() {
			// One at most, since two flows that discard side by side race for their commits.
			forced := slices.ContainsFunc(w.stores, func(s *store) bool { return w.tree.Dropped(s.id) })
			if !w.oneIn(2) {
				w.remove(s, !forced && w.oneIn(4))
			}
			return w.finishRemovals
		},
	}
}

// revive starts a node that is down, and its links.
func (n *node) revive() {
	n.start()
	for _, other := range n.world.nodes {
		if other == n || other.parent == n {
			other.connect()
		}
	}
}

func (n *node) repair() {
	n.world.say("%s has its disk mended", n.name)
	n.mend()
	n.revive()
}

func (w *world) reviveAll() {
	for _, n := range w.nodes {
		n.revive()
	}
}

// blackout cuts the power everywhere at once, and nothing unsynced is left.
func (w *world) blackout() {
	w.say("a blackout")
	for _, n := range w.nodes {
		n.disk.DropUnsynced()
		if n.process != nil {
			n.bury()
		}
	}
}

// wander is the script of a seed. Each draws a few kinds of mishap, so that the
// gentle ones often run alone, where the checker allows no repeat at all.
func wander(w *world) {
	const rounds = 40
	var kinds []mishap
	for range 1 + w.random.IntN(5) {
		kinds = append(kinds, pick(w, mishaps()...))
	}
	for range 1 + w.random.IntN(2) {
		n := pick(w, w.nodes...)
		w.addClient(n).text = w.oneIn(30)
		n.limit = pick[int64](w, 1<<10, 4<<10, 16<<10, 1<<30)
		if n.dropOldest = n.dropOldest || w.oneIn(10); n.dropOldest {
			for _, s := range w.stores {
				s.allowDrops()
			}
		}
	}
	w.reviveAll()
	ends := map[int][]func(){}
	for round := range rounds {
		switch c := pick(w, w.clients...); w.random.IntN(10) {
		case 0, 1:
			if end := pick(w, kinds...)(w, pick(w, c.node, pick(w, w.nodes...)), pick(w, w.stores...)); end != nil {
				at := round + pick(w, 0, 1, 3, 8, 20)
				ends[at] = append(ends[at], end)
			}
		case 2:
			if w.oneIn(4) {
				c.node.register()
			}
			w.sleep(pick(w, 120*time.Millisecond, 2*time.Second, 6*time.Second))
		default:
			if len(c.batches) < 3 {
				c.compose()
			}
			c.send()
		}
		for _, end := range ends[round] {
			end()
		}
		if w.oneIn(3) {
			pick(w, w.nodes...).follow()
		}
		w.work(pick(w, 0, 2, 8, 40))
		w.sleep(time.Duration(w.random.IntN(60)) * time.Millisecond)
	}
	w.heal()
	w.drain()
}

func playSeed(t *testing.T, site *model.Tree, seed uint64, detail detail) *world {
	return play(t, fmt.Sprint("PENSTOCK_SEED=", seed), seed, site, detail, wander)
}

func numberIn(t *testing.T, variable string) (number uint64, set bool) {
	text := os.Getenv(variable)
	number, err := strconv.ParseUint(text, 10, 64)
	if text != "" && err != nil {
		t.Fatalf("%s must be a whole number: %v", variable, err)
	}
	return number, text != ""
}

// each runs jobs 0 to count-1 on all cores, until one fails.
func each(t *testing.T, count uint64, job func(t *testing.T, i uint64)) {
	var next atomic.Uint64
	var workers sync.WaitGroup
	for range runtime.GOMAXPROCS(0) {
		workers.Go(func() {
			t.Run("worker", func(worker *testing.T) {
				for i := next.Add(1); i <= count && !t.Failed(); i = next.Add(1) {
					job(worker, i-1)
				}
			})
		})
	}
	workers.Wait()
}

func TestSeeds(t *testing.T) {
	t.Setenv("GODEBUG", "tracebacklabels=1,"+os.Getenv("GODEBUG")) // so that a panic names its seed
	site := wideSite(t)
	if seed, set := numberIn(t, "PENSTOCK_SEED"); set {
		w := playSeed(t, site, seed, eventsAndLogs)
		if t.Log("\n" + strings.Join(w.trace, "\n")); w.faults != nil {
			t.Fatal(w.faults)
		}
		return
	}
	count, _ := numberIn(t, "PENSTOCK_SEEDS")
	var mu sync.Mutex
	tally := map[string]int{}
	each(t, max(count, leastSeeds), func(t *testing.T, seed uint64) {
		w := playSeed(t, site, seed, noTrace)
		if w.faults != nil {
			t.Errorf("%v\nreplay it: PENSTOCK_SEED=%d go test ./integration/simulation -run Seeds -v", w.faults, seed)
		}
		mu.Lock()
		defer mu.Unlock()
		for event, count := range w.tally {
			tally[event] += count
		}
	})
	if t.Failed() {
		return
	}
	// A site on which little happens would pass too.
	for _, event := range []string{
		"%s has batch %d accepted", "%s is refused batch %d: %v", "%s fails with batch %d", "%s: %s strikes at %s %s",
		"%s has a broken journal", "%s fails to start: %v", "%s may compact", "%s registers %d items", "%s moves to %s",
		"%s stays: %s", "%s has drained and goes", "%s loses its link to %s", "%s stops", "a blackout",
	} {
		if t.Logf("%8d × %s", tally[event], event); tally[event] < 10 {
			t.Errorf("the seeds hardly reach %q", event)
		}
	}
}

func TestASeedGivesTheSameTraceTwice(t *testing.T) {
	site := wideSite(t)
	count, _ := numberIn(t, "PENSTOCK_SEEDS")
	each(t, max(count, leastSeeds)/20, func(t *testing.T, seed uint64) {
		first, second := playSeed(t, site, seed, events).trace, playSeed(t, site, seed, events).trace
		if len(first) < 100 {
			t.Errorf("seed %d has a trace of only %d lines", seed, len(first))
		}
		same := 0
		for same < min(len(first), len(second)) && first[same] == second[same] {
			same++
		}
		if !slices.Equal(first, second) {
			lines := func(trace []string, from, to int) string {
				return strings.Join(trace[max(from, 0):min(to, len(trace))], "\n")
			}
			t.Errorf("seed %d: after\n%s\none run has\n%s\nand the other\n%s", seed, lines(first, same-12, same), lines(first, same, same+3), lines(second, same, same+3))
		}
	})
}
