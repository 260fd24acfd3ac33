//go:build cgo && unix

package integration_test

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"penstock/integration/site"
)

func TestTheMastersObjectsMoveWithItsLeader(t *testing.T) {
	t.Parallel()
	r := startReplicated(t, 3)
	r.load(append(r.present(), r.connector)...)
	r.account(0)

	t.Log("the leader is killed")
	leader := r.leader()
	killed := time.Now()
	r.kill(leader)
	r.ctl("set", feederPath, "description=edited")
	t.Logf("an edit succeeded %v after the kill", time.Since(killed))
	r.account(0)
	r.start(leader)
	r.account(0)

	t.Log("it hands over")
	r.ctl("cluster", "handover", leader.Address)
	r.account(1)

	t.Log("it is stopped")
	leader = r.leader()
	r.stop(leader)
	r.away[leader] = true
	r.account(1)
	r.start(leader)
	r.finish()
}

func TestADeposedLeaderStopsSending(t *testing.T) {
	t.Parallel()
	r := startReplicated(t, 3)
	r.load(r.present()...)
	r.account(0)

	t.Log("the leader is frozen until another leads")
	leader := r.leader()
	r.pause(leader)
	r.account(0)
	// As it wakes it may finish what it had in hand, which by now lies far back.
	r.late, r.allow.Window = len(r.loads), 0
	r.resume(leader)
	r.awaitDeposed(leader)
	r.account(0)

	t.Log("the leader reaches only its broker")
	followers := r.followers()
	for _, n := range followers {
		r.pause(n)
	}
	leader = r.present()[0]
	r.awaitDeposed(leader)
	awaitMore(t, r.loads[leader], window/2) // for what was on its way
	before := len(r.out.read())
	awaitMore(t, r.loads[leader], window)
	if after := len(r.out.read()); after != before {
		t.Errorf("it sent %d messages without a quorum", after-before)
	}
	for _, n := range followers {
		r.resume(n)
	}
	r.finish()
}

func (r *replicated) awaitDeposed(n *site.Node) {
	r.t.Helper()
	waitFor(r.t, "the leader to step down", func() error {
		if log := n.Log(); strings.LastIndex(log, `msg="leading the master"`) > strings.LastIndex(log, `msg="no longer leading the master"`) {
			return errors.New("it leads")
		}
		return nil
	})
}

// uplink is the member that the connector last linked to.
func (r *replicated) uplink() *site.Node {
	r.t.Helper()
	log := r.connector.Log()
	line, _, _ := strings.Cut(log[max(strings.LastIndex(log, "msg=linked"), 0):], "\n")
	i := slices.IndexFunc(r.members, func(n *site.Node) bool { return slices.Contains(strings.Fields(line), "address="+n.Address) })
	if i < 0 {
		r.t.Fatalf("%q names no member", line)
	}
	return r.members[i]
}

func TestFiveNodesOutlastTwo(t *testing.T) {
	t.Parallel()
	r := startReplicated(t, 3)
	r.load(r.connector)
	// The log starts after the founding, so a new node can only catch up from a snapshot.
	for range 2 {
		wantText(t, r.ctlAt(r.addMember(r.followers()[0]), "tree", site.MasterPath), "Simulator")
	}
	victims := []*site.Node{r.leader(), r.uplink()}
	if victims[0] == victims[1] {
		victims[1] = r.followers()[0]
	}
	for _, n := range victims {
		r.kill(n)
	}
	r.ctl("set", feederPath, "description=edited")
	r.account(0)
	for _, n := range victims {
		r.start(n)
	}
	r.finish()
}

func (r *replicated) ctlAt(n *site.Node, args ...string) string {
	r.t.Helper()
	return r.ctl(append([]string{"--server", n.Address}, args...)...)
}

func TestRecoveryFromALostQuorumShutsOutTheOldNodes(t *testing.T) {
	t.Parallel()
	r := startReplicated(t, 3)
	r.load(r.connector)
	r.ctl("set", feederPath, "description=kept")
	survivor := r.leader()
	for _, n := range r.members {
		r.kill(n)
	}
	lost := slices.DeleteFunc(slices.Clone(r.members), func(n *site.Node) bool { return n == survivor })
	output, err := site.Output(site.Command(bin, "core", "recover", "--data", survivor.Data))
	must(t, err)
	wantText(t, output, lost[0].Address, lost[1].Address)
	r.start(survivor)
	r.account(0)

	// Together they are a quorum of the old master, and have a later term than the new.
	for _, n := range lost {
		must(t, n.Start())
	}
	r.ctlAt(lost[0], "set", simulatorPath, "description=stray")
	r.ctl("set", r.out.path, "description=after")
	r.addMember(survivor)
	r.finish()
	exported := r.ctl("export")
	if wantText(t, exported, "kept", "after"); strings.Contains(exported, "stray") || len(r.list()) != 2 {
		t.Errorf("the old nodes got in: %+v\n%s", r.list(), exported)
	}
}
