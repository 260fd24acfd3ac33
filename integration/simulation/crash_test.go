package simulation

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"penstock/pkg/journal/crashfs"
	"penstock/pkg/model"
)

// rig is one node whose own journal feeds two stores. The second is stalled, so
// its points depend on the disk to the end.
type rig struct {
	*world
	node   *node
	client *client
}

// playRig gives each run the same points and turns. Only the disk's luck depends on the seed.
func playRig(t *testing.T, site *model.Tree, name string, seed uint64, script func(rig)) {
	t.Helper()
	w := play(t, name, 0, site, events, func(w *world) {
		n := w.nodes[0]
		n.disk, n.limit = crashfs.New(seed), 8<<10
		n.disk.Intercept(n.intercept)
		for _, s := range w.stores {
			s.setWindow(8)
		}
		w.stores[1].stall(nil)
		script(rig{w, n, w.addClient(n)})
	})
	w.report(t, name)
}

func (w *world) report(t *testing.T, name string) {
	if t.Helper(); w.faults != nil {
		t.Errorf("%s: %v\n%s", name, w.faults, strings.Join(w.trace, "\n"))
	}
}

// push sends so many batches, which share a sync.
func (c *client) push(batches int) {
	for range batches {
		c.compose()
	}
	c.send()
	c.node.world.work(allTurns)
}

func (c *client) pushEach(batches int) {
	for range batches {
		c.push(1)
	}
}

func (w *world) idle(d time.Duration) {
	w.sleep(d)
	w.work(allTurns)
}

// finish cuts the power once more, to show what only the page cache had.
func (r rig) finish() {
	r.node.setTrap(nil)
	r.node.crash(crashfs.PowerCut)
	r.heal()
	r.drain()
}

// steps take a journal through all that it does to a disk.
func (r rig) steps() []func() {
	n, c := r.node, r.client
	return []func(){
		n.start,
		func() { c.push(1) },
		func() { c.push(3) },
		func() { r.idle(time.Second) },
		n.register,
		func() { c.push(2) },
		n.stop,
		func() { c.push(1) },
		func() { r.idle(11 * time.Second) }, // long enough for compaction
		func() {
			n.limit, n.dropOldest = 600, true
			r.stores[0].allowDrops()
			r.stores[1].allowDrops()
			n.apply()
		},
		func() { c.push(1) },
		func() { r.idle(time.Second) },
	}
}

// suffer runs the steps until a trap springs, restarts if need be, and goes on
// with a push. A second trap, if any, is for the first recovery alone.
func (r rig) suffer(first, second *trap) {
	n := r.node
	if n.setTrap(first); first.fault == crashfs.NoSpace || first.fault == crashfs.ShortWrite {
		n.starve()
	}
	for _, step := range r.steps() {
		if step(); first.sprung.Load() {
			break
		}
		if n.start(); first.sprung.Load() {
			break
		}
		r.work(allTurns)
	}
	if second != nil {
		n.setTrap(second)
		n.start()
	}
	n.setTrap(nil)
	n.start()
	r.client.push(1)
	r.finish()
}

// callsOfSteps gives the calls of a run with no fault, and checks that it has every kind.
func callsOfSteps(t *testing.T, site *model.Tree, match func(crashfs.Op) bool) (count uint64) {
	var calls atomic.Uint64
	playRig(t, site, "no fault", 0, func(r rig) {
		r.node.setTrap(&trap{match: func(op crashfs.Op) bool {
			if match(op) {
				calls.Add(1)
			}
			return false
		}})
		for _, step := range r.steps() {
			step()
			r.node.start()
			r.work(allTurns)
		}
		count = calls.Load()
		compacted := r.tally["%s may compact"] > 0
		if fast, slow := r.node.ledger(r.stores[0]), r.node.ledger(r.stores[1]); !compacted || fast.Delivered == 0 || slow.Dropped == 0 || slow.Queued == 0 {
			r.check(fmt.Errorf("the steps miss their aim: compacted is %v, and the ledgers are %+v and %+v", compacted, fast, slow))
		}
		r.finish()
	})
	t.Logf("the run has %d such calls", count)
	return count
}

// rounds is how often the crash tests repeat, each time with other luck on the disk.
func rounds(t *testing.T) uint64 {
	seeds, _ := numberIn(t, "PENSTOCK_SEEDS")
	return 1 + seeds/(10*leastSeeds)
}

func crashAt(n uint64, fault crashfs.Fault) *trap {
	return &trap{fault: fault, n: int(n), match: crashfs.Op.Changes}
}

func TestCrashAtEveryStep(t *testing.T) {
	site := loneSite(t)
	steps := callsOfSteps(t, site, crashfs.Op.Changes)
	each(t, 3*steps*rounds(t), func(t *testing.T, i uint64) {
		step, fault := 1+i/3%steps, [...]crashfs.Fault{crashfs.Kill, crashfs.PowerCut, crashfs.PowerCut}[i%3]
		first := crashAt(step, fault)
		playRig(t, site, fmt.Sprintf("%s at step %d", fault, step), i, func(r rig) { r.suffer(first, nil) })
		if !first.sprung.Load() {
			t.Errorf("the run has no step %d", step)
		}
	})
}

func TestCrashAgainAtEveryStepOfTheRecovery(t *testing.T) {
	site := loneSite(t)
	steps := callsOfSteps(t, site, crashfs.Op.Changes)
	var runs atomic.Uint64
	each(t, steps*rounds(t), func(t *testing.T, i uint64) {
		step, fault := 1+i%steps, [...]crashfs.Fault{crashfs.Kill, crashfs.PowerCut}[(i%steps+i/steps)%2]
		for again := uint64(1); !t.Failed(); again++ {
			second := crashAt(again, crashfs.PowerCut)
			name := fmt.Sprintf("%s at step %d, and a power cut at step %d of the recovery", fault, step, again)
			if playRig(t, site, name, i, func(r rig) { r.suffer(crashAt(step, fault), second) }); !second.sprung.Load() {
				break
			}
			runs.Add(1)
		}
	})
	if t.Logf("%d double crashes", runs.Load()); !t.Failed() && runs.Load() < 5*steps {
		t.Error("the recoveries have hardly any steps")
	}
}

func TestEveryCallFails(t *testing.T) {
	site := loneSite(t)
	for fault, match := range map[crashfs.Fault]func(crashfs.Op) bool{
		crashfs.IOError:    func(crashfs.Op) bool { return true },
		crashfs.NoSpace:    func(crashfs.Op) bool { return true },
		crashfs.ShortWrite: func(op crashfs.Op) bool { return op == crashfs.OpWrite },
	} {
		t.Run(string(fault), func(t *testing.T) {
			calls := callsOfSteps(t, site, match)
			each(t, calls*rounds(t), func(t *testing.T, i uint64) {
				call := 1 + i%calls
				playRig(t, site, fmt.Sprint("call ", call), i, func(r rig) { r.suffer(&trap{fault: fault, n: int(call), match: match}, nil) })
			})
		})
	}
}

func (r rig) accepted() uint64 { return r.history.Accepted(r.stores[0].name) }

func TestNoAnswerAfterAFailedSync(t *testing.T) {
	site := loneSite(t)
	each(t, 20, func(t *testing.T, i uint64) {
		fault := [...]crashfs.Fault{crashfs.IOError, crashfs.NoSpace}[i%2]
		playRig(t, site, fmt.Sprintf("%s after %d pushes", fault, i/2), i, func(r rig) {
			r.node.start()
			r.client.pushEach(int(i / 2))
			before := r.accepted()
			r.node.setTrap(&trap{fault: fault, n: 1, match: isSync})
			r.client.push(2)
			r.client.push(0) // a retry, on a disk that works again
			r.addClient(r.node).push(1)
			if after := r.accepted(); after != before {
				r.check(fmt.Errorf("%d points were accepted after the sync failed", after-before))
			}
			if r.idle(time.Second); r.node.process != nil {
				r.check(fmt.Errorf("the node runs on"))
			}
			r.finish()
		})
	})
}

// After a failed sync Linux shows the commit to a restart, and no later sync stores it.
func TestRetryAfterAFailedSyncIsDurable(t *testing.T) {
	site := loneSite(t)
	each(t, 30, func(t *testing.T, seed uint64) {
		playRig(t, site, fmt.Sprint("seed ", seed), seed, func(r rig) {
			r.node.start()
			r.client.pushEach(int(seed % 5))
			r.node.setTrap(&trap{fault: crashfs.IOError, n: 1, match: isSync})
			r.client.push(3)
			r.node.stop()
			r.node.start()
			if r.client.send(); len(r.client.batches) > 0 { // no commit has had a turn
				r.check(fmt.Errorf("the retry was not taken for a repeat"))
			}
			r.finish()
		})
	})
}

func TestBlackoutLosesNoAcceptedPoint(t *testing.T) {
	site := wideSite(t)
	each(t, 10, func(t *testing.T, seed uint64) {
		play(t, t.Name(), seed, site, events, blackout).report(t, fmt.Sprint("seed ", seed))
	})
}

// blackout cuts all power while every node has points on their way.
func blackout(w *world) {
	w.reviveAll()
	w.stores[0].stall(nil)
	for _, n := range w.nodes {
		w.addClient(n).pushEach(3)
	}
	w.idle(time.Second)
	for _, c := range w.clients {
		c.compose()
		c.send()
	}
	w.work(20)
	w.blackout()
	w.heal()
	w.drain()
}

func (r rig) segments() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(r.node.disk.Files())), func(name string) bool { return !strings.HasSuffix(name, ".seg") })
}

func TestStubOfANewestSegment(t *testing.T) {
	site := loneSite(t)
	for _, size := range []int64{0, 3} {
		for _, known := range []bool{true, false} {
			playRig(t, site, fmt.Sprintf("%d bytes, known to the checkpoint: %v", size, known), 0, func(r rig) {
				r.node.start()
				r.client.pushEach(5)
				name := "00000000000000ff.seg"
				if known {
					r.node.stop()
					name = slices.Max(r.segments())
				} else {
					r.node.crash(crashfs.Kill)
				}
				folder := r.node.disk.Mount()
				stub, err := folder.Open(name, os.O_RDWR|os.O_CREATE|os.O_TRUNC)
				if err == nil {
					_, err = stub.WriteAt([]byte("PEN")[:size], 0)
				}
				r.check(err)
				r.node.start()
				before := r.accepted()
				if r.client.push(1); r.accepted() == before {
					r.check(fmt.Errorf("no new point is accepted: %w", r.client.refusal))
				}
				r.finish()
			})
		}
	}
}

func TestCrashJustAfterASegmentIsDeleted(t *testing.T) {
	site := loneSite(t)
	each(t, 30, func(t *testing.T, seed uint64) {
		playRig(t, site, fmt.Sprint("seed ", seed), seed, func(r rig) {
			r.stores[1].resume()
			r.node.start()
			r.client.pushEach(6)
			r.stores[1].stall(nil)
			r.client.pushEach(6)
			before, deleted := len(r.segments()), false
			cut := &trap{fault: crashfs.PowerCut, n: 1 + int(seed%2), match: func(op crashfs.Op) bool {
				after := deleted
				deleted = deleted || op == crashfs.OpRemove
				return after
			}}
			r.node.setTrap(cut)
			if r.sleep(time.Second); !cut.sprung.Load() {
				r.check(fmt.Errorf("none of %d segments was deleted", before))
			}
			r.heal()
			r.drain()
		})
	})
}

func TestBacklogDrainsFromADiskWithNoSpace(t *testing.T) {
	site := loneSite(t)
	each(t, 24, func(t *testing.T, i uint64) {
		playRig(t, site, fmt.Sprint("run ", i), i, func(r rig) {
			n, slow := r.node, r.stores[1]
			n.start()
			r.client.pushEach(4 + int(i/3))
			n.starve()
			n.disk.SetFree(0)
			switch r.idle(time.Second); i % 3 {
			case 0:
				n.stop()
			case 1:
				n.crash(crashfs.PowerCut)
			}
			n.disk.SetFree(0)
			if n.start(); n.process == nil {
				r.check(n.failure)
				return
			}
			slow.resume()
			for range 3 {
				r.idle(time.Second)
			}
			if l := n.ledger(slow); l.Queued > 0 || l.Delivered == 0 {
				r.check(fmt.Errorf("the ledger stays at %+v", l))
			}
			r.heal()
			r.drain()
		})
	})
}

// The new points get the positions of those that the store has acknowledged, in another epoch.
func TestOldAcksReleaseNothingOfARestoredFolder(t *testing.T) {
	site := wideSite(t)
	each(t, 10, func(t *testing.T, seed uint64) {
		play(t, t.Name(), seed, site, events, func(w *world) {
			n := w.node(site.Get(line).ID)
			c := w.addClient(n)
			w.reviveAll()
			c.pushEach(3)
			n.register()
			w.idle(2 * time.Second)
			if c.compose(); seed%2 == 0 {
				n.stop()
			} else { // a snapshot of a running node, whose epoch goes on
				c.send()
				n.synced()
			}
			backup := n.disk.Clone(seed)
			n.revive()
			c.pushEach(6)
			w.idle(2 * time.Second)
			w.idle(2 * time.Second)
			n.stop()
			n.disk = backup
			n.disk.Intercept(n.intercept)
			n.start()
			c.pushEach(3)
			w.heal()
			w.drain()
		}).report(t, fmt.Sprint("seed ", seed))
	})
}
