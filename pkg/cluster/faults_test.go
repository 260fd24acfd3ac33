package cluster_test

import (
	"encoding/base64"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"penstock/pkg/cluster"
)

// inGroup runs a test on a master that member 0 leads.
func inGroup(t *testing.T, voters int, test func(*testing.T, *group)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) { test(t, newGroup(t, voters)) })
}

func TestAMemberWithNoVoteConfirmsNoLeader(t *testing.T) {
	inGroup(t, 3, func(t *testing.T, g *group) {
		g.isolate(0, g.add(false))
		time.Sleep(100 * time.Millisecond)
		if err := g.member(0).Verify(); !errors.Is(err, cluster.ErrNotLeader) {
			t.Errorf("got %v", err)
		}
	})
}

func TestAnAnswerFromBeforeTheCallConfirmsNoLeader(t *testing.T) {
	inGroup(t, 3, func(t *testing.T, g *group) {
		for _, follower := range []int{1, 2} {
			g.setRoute(follower, 0, route{delay: 300 * time.Millisecond})
		}
		time.Sleep(150 * time.Millisecond)
		for _, follower := range []int{1, 2} {
			g.setRoute(0, follower, route{cut: true})
		}
		if err := g.member(0).Verify(); !errors.Is(err, cluster.ErrNotLeader) {
			t.Errorf("got %v", err)
		}
	})
}

func TestALeaderThatIsCutOffStopsBeforeAnotherStarts(t *testing.T) {
	inGroup(t, 3, func(t *testing.T, g *group) {
		term, err := g.member(0).AwaitTerm(t.Context())
		check(t, err)
		g.isolate(0)
		if g.leader(1, 2); term.Err() == nil {
			t.Error("two lead")
		}
	})
}

func TestAMemberCatchesUpAtOnceAfterALongAbsence(t *testing.T) {
	inGroup(t, 3, func(t *testing.T, g *group) {
		for round, absence := range []time.Duration{22 * time.Second, 26 * time.Second} {
			g.stop(2)
			for i := range 6 {
				propose(t, g.member(0), item(fmt.Sprint(round, "-", i)))
			}
			check(t, g.member(0).Compact())
			time.Sleep(absence)
			g.start(2)
			g.converge(time.Second)
		}
	})
}

func TestALargeChangeCrossesASlowNetwork(t *testing.T) {
	inGroup(t, 2, func(t *testing.T, g *group) {
		g.setRoute(0, 1, route{delay: 200 * time.Millisecond}) // 160 kB a second
		bulky := item("bulky")
		bulky.NewPath = noise(4 << 20)
		done := make(chan error, 1)
		go func() {
			_, err := g.member(0).Propose(t.Context(), change(bulky))
			done <- err
		}()
		g.within(40*time.Second, "the change", func() bool { return len(done) > 0 })
		check(t, <-done)
	})
}

func TestAChangeOfManyEntriesIsMadeWholeOrNotAtAll(t *testing.T) {
	inGroup(t, 3, func(t *testing.T, g *group) {
		broken, whole := item("broken"), item("whole")
		broken.NewPath, whole.NewPath = noise(33<<20)+"xthe end"+noise(1<<10)+"xthe end"+noise(1<<20), noise(9<<20)
		for _, follower := range []int{1, 2} {
			g.setRoute(0, follower, route{fatal: "xthe end"})
		}
		_, err := g.member(0).Propose(t.Context(), change(broken))
		if !errors.Is(err, cluster.ErrUncertain) {
			t.Fatalf("got %v", err)
		}
		propose(t, g.member(g.leader(1, 2)), whole)
		g.mend()
		g.converge(10 * time.Second)
		for i := range 3 {
			g.stop(i)
		}
		g.start(0)
		if tree := g.member(0).Tree(); tree.Get(whole.Path) == nil || tree.Get(broken.Path) != nil {
			t.Errorf("the whole change gave %v, and the broken one %v", tree.Get(whole.Path), tree.Get(broken.Path))
		}
	})
}

func TestASnapshotOverridesEntriesThatWereNeverCommitted(t *testing.T) {
	inGroup(t, 3, func(t *testing.T, g *group) {
		bulky := item("bulky")
		bulky.NewPath = noise(29 << 20) // more entries than the next leader writes
		for _, follower := range []int{1, 2} {
			g.setRoute(0, follower, route{fatal: "bulky"})
		}
		if _, err := g.member(0).Propose(t.Context(), change(bulky)); !errors.Is(err, cluster.ErrUncertain) {
			t.Fatalf("got %v", err)
		}
		leader := g.member(g.leader(1, 2))
		for i := range 4 {
			propose(t, leader, item(fmt.Sprint(i)))
		}
		check(t, leader.Compact())
		g.stop(0)
		g.start(0)
		check(t, g.member(0).KeepLittle()) // as if the change had had more entries than a log keeps
		g.mend()
		propose(t, leader, item("after"))
		g.converge(10 * time.Second)
	})
}

func TestCloseWaitsLittleForAChangeThatCannotCommit(t *testing.T) {
	inGroup(t, 2, func(t *testing.T, g *group) {
		g.setRoute(0, 1, route{delay: 200 * time.Millisecond})
		bulky, leader := item("bulky"), g.member(0)
		bulky.NewPath = noise(2 << 20)
		done := make(chan error)
		go func() {
			_, err := leader.Propose(t.Context(), change(bulky))
			done <- err
		}()
		time.Sleep(time.Second)
		start := time.Now()
		g.stop(0)
		if err := <-done; !errors.Is(err, cluster.ErrUncertain) || time.Since(start) > 5*time.Second {
			t.Errorf("got %v after %v", err, time.Since(start))
		}
	})
}

func TestFailedHandoversLeaveALeaderThatWorks(t *testing.T) {
	inGroup(t, 3, func(t *testing.T, g *group) {
		g.isolate(2)
		for i := range 3 {
			propose(t, g.member(0), item(fmt.Sprint(i)))
			if g.member(0).HandOver(g.ids[2]) == nil {
				t.Fatal("it handed over to a member that is cut off")
			}
		}
		check(t, g.member(0).HandOver(g.ids[1]))
		check(t, g.member(g.leader(1)).HandOver(g.ids[0]))
		propose(t, g.member(g.leader(0)), item("after"))
	})
}

func TestAMemberRestoredFromAnOldCopyCatchesUp(t *testing.T) {
	inGroup(t, 3, func(t *testing.T, g *group) {
		g.stop(2)
		old := t.TempDir()
		check(t, os.CopyFS(old, os.DirFS(g.dirs[2])))
		g.start(2)
		for i := range 10 {
			propose(t, g.member(0), item(fmt.Sprint(i)))
		}
		g.converge(time.Second)
		check(t, g.member(0).Compact())
		g.stop(2)
		g.dirs[2] = old
		g.start(2)
		g.converge(time.Second)
	})
}

func TestRecoverKeepsAllThatTheMemberLoggedEvenIfItCrashes(t *testing.T) {
	for name, crashes := range map[string]bool{"whole": false, "the log is not cleared": true} {
		t.Run(name, func(t *testing.T) {
			inGroup(t, 3, func(t *testing.T, g *group) {
				check(t, g.member(0).HandOver(g.ids[1]))
				propose(t, g.member(g.leader(1)), item("committed"))
				for i := range 3 {
					g.stop(i)
				}
				logFile := filepath.Join(g.dirs[1], "raft.db")
				before, err := os.ReadFile(logFile)
				check(t, err)
				recovered, err := cluster.Recover(g.dirs[1], g.ids[1])
				check(t, err)
				if crashes {
					check(t, os.WriteFile(logFile, before, 0o600))
				}
				g.start(1)
				same(t, g.member(g.leader(1)).Tree(), recovered)
				if len(recovered.Members()) != 1 || recovered.Get(item("committed").Path) == nil {
					t.Fatalf("it has %d members and %d objects", len(recovered.Members()), recovered.Len())
				}
				g.add(true)
				propose(t, g.member(1), item("after"))
				g.converge(time.Second)
			})
		})
	}
}

// noise is text that the log cannot compress.
func noise(size int) string {
	random := make([]byte, size/4*3)
	_, _ = rand.NewChaCha8([32]byte{}).Read(random) // never fails
	return base64.StdEncoding.EncodeToString(random)
}
