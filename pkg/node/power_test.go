package node_test

import (
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"penstock/integration/history"
	"penstock/integration/witness"
	"penstock/pkg/journal/crashfs"
)

// reap waits for a node whose disk has gone. Its error is that of the disk.
func (s *site) reap(path string) { _ = s.nodes[path].stop() }

func TestAPowerCutOfEveryNodeAtOnceLosesNoAcceptedPoint(t *testing.T) {
	components := []string{master, plant, line}
	disks := map[string]*crashfs.Disk{master: crashfs.New(1), plant: crashfs.New(2), line: crashfs.New(3)}
	s, late := newWatchedOn(t, disks), master+"/Late"
	s.addWatched(late, "enabled=false") // gets nothing but what the disks kept
	s.address(buffer, late)
	s.ctl("set", master, fmt.Sprintf(`data_store_sets=[{"name": "cloud", "stores": [%q, %q]}]`, buffer, late))
	for _, owner := range []string{master, plant} {
		s.ctl("create", "Item", owner+"/temperature", "archive=cloud")
	}

	var next atomic.Int64
	for _, trigger := range components {
		// The power goes between a write and its sync, once every node has answered some pushes.
		var cut atomic.Bool
		var warm, pushing sync.WaitGroup
		for _, source := range components {
			c, to, answered := s.client(source), witness.Target{Source: source, Stores: s.target.Stores}, 0
			warm.Add(1)
			pushing.Go(func() {
				isWarm := sync.OnceFunc(warm.Done)
				defer isWarm()
				for ; ; answered++ {
					n := int(next.Add(10))
					if err := s.Push(t.Context(), c, to, witness.Readings(n-10, n)...); err != nil {
						if answered <= 10 {
							t.Errorf("%s refused a push with the power on: %v", source, err)
						}
						return
					} else if answered == 10 {
						isWarm()
					}
				}
			})
		}
		warm.Wait()
		disks[trigger].Intercept(func(c crashfs.Call) crashfs.Fault {
			if c.Op == crashfs.OpSync && !cut.Swap(true) {
				for _, disk := range disks {
					disk.DropUnsynced()
				}
			}
			return crashfs.None
		})
		pushing.Wait()
		for _, path := range components {
			s.reap(path)
		}
		for _, path := range components {
			s.start(path)
		}
		s.awaitState(line, "good")
	}
	s.ctl("enable", late)
	s.Verify(late, history.Allow{})
	const cuts, sources = 3, 3
	s.Verify(buffer, history.Allow{Repeats: cuts * sources * watchedWindow, Window: watchedWindow})
}

func TestACrashAroundTheDeletionOfASegmentLosesNothing(t *testing.T) {
	disk := crashfs.New(1)
	s := newWatchedOn(t, map[string]*crashfs.Disk{line: disk})
	s.ctl("set", line, "journal.max_size=1MiB")
	for _, fault := range []crashfs.Fault{crashfs.Kill, crashfs.PowerCut} {
		// The crash comes in place of the deletion, or of a later change to the disk.
		for delay := range int64(3) {
			var changes atomic.Int64 // from the deletion on
			var crashed atomic.Bool
			disk.Intercept(func(c crashfs.Call) crashfs.Fault {
				deletes := c.Op == crashfs.OpRemove && strings.HasSuffix(c.Name, ".seg")
				if (deletes || changes.Load() > 0 && c.Op.Changes()) && changes.Add(1) == delay+1 {
					crashed.Store(true)
					return fault
				}
				return crashfs.None
			})
			await(s.site, "the crash", true, func() bool {
				_ = s.sendNoise() // the history has the outcome
				return crashed.Load()
			})
			s.reap(line)
			s.start(line)
		}
	}
	s.check(s.sendNoise())
	s.verify(history.Allow{})
}

// diskReserve is what a journal leaves free on its disk.
const diskReserve = 64 << 20

func TestAJournalThatFillsItsDiskRefusesThenDrainsAndResumes(t *testing.T) {
	disk := crashfs.New(1)
	s := newWatchedOn(t, map[string]*crashfs.Disk{line: disk}, "enabled=false")
	disk.SetFree(diskReserve + 30*noiseBytes)
	s.stop(line)
	s.start(line)
	s.fill()
	s.stop(line)
	s.start(line)
	s.contains(s.awaitState(line, "bad").LastError, "disk")
	s.fill()

	s.ctl("enable", buffer)
	s.verify(history.Allow{})
	await(s.site, "the refusal", nil, s.sendNoise)
	s.verify(history.Allow{})
}

func TestANodeStartsAndDrainsOnADiskThatAnotherProgramFilled(t *testing.T) {
	for name, end := range map[string]func(*watched, *crashfs.Disk){
		"after a stop": func(s *watched, _ *crashfs.Disk) { s.stop(line) },
		"after a kill": func(s *watched, disk *crashfs.Disk) { disk.Kill(); s.reap(line) },
	} {
		t.Run(name, func(t *testing.T) {
			disk := crashfs.New(1)
			s := newWatchedOn(t, map[string]*crashfs.Disk{line: disk}, "enabled=false")
			for range 20 {
				s.check(s.sendNoise())
			}
			disk.SetFree(0)
			s.fill()
			end(s, disk)
			disk.SetFree(0)
			s.start(line)
			s.fill()

			s.ctl("enable", buffer)
			s.verify(history.Allow{})
			disk.SetFree(2 * diskReserve)
			await(s.site, "the refusal", nil, s.sendNoise)
			s.verify(history.Allow{})
		})
	}
}
