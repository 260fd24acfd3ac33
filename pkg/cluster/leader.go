package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/hashicorp/raft"

	"penstock/pkg/wake"
)

// ErrDeposed is the cause with which a term ends.
var ErrDeposed = errors.New("this node no longer leads the master")

// leadership is who leads, as this node sees it.
type leadership struct {
	mu     sync.Mutex
	leader uint64
	// term is set while this node leads and has applied all earlier terms' changes.
	term    *term
	changed chan struct{}
}

// term ends when the node no longer leads.
type term struct {
	context.Context
	number uint64 // raft's
}

func (l *leadership) current() (_ *term, changed <-chan struct{}) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.term != nil && l.term.Err() != nil {
		return nil, l.changed
	}
	return l.term, l.changed
}

func (l *leadership) update(change func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	change()
	close(l.changed)
	l.changed = make(chan struct{})
}

// Leader gives the member that leads, or 0, and a channel that is closed when that may have changed.
func (l *leadership) Leader() (member uint64, changed <-chan struct{}) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.leader, l.changed
}

// AwaitTerm returns once this node leads, with a context that ends when it no longer does.
func (l *leadership) AwaitTerm(ctx context.Context) (context.Context, error) {
	for ctx.Err() == nil {
		term, changed := l.current()
		if term != nil {
			return term.Context, nil
		}
		select {
		case <-ctx.Done():
		case <-changed:
		}
	}
	return nil, ctx.Err()
}

// watch follows raft's elections until Close.
func (c *Cluster) watch(leading <-chan bool) {
	observed := make(chan raft.Observation, 1)
	c.raft.RegisterObserver(raft.NewObserver(observed, false, func(o *raft.Observation) bool {
		_, ok := o.Data.(raft.LeaderObservation)
		return ok
	}))
	depose := func(error) {}
	defer func() { depose(ErrClosed) }()
	for known := uint64(0); ; {
		if _, id := c.raft.LeaderWithID(); memberOf(id) != known {
			known = memberOf(id)
			c.update(func() { c.leader = known })
		}
		select {
		case <-c.closing:
			return
		case <-observed:
		case elected := <-leading:
			if depose(ErrDeposed); elected {
				depose = c.beginTerm()
			}
		}
	}
}

func (c *Cluster) beginTerm() context.CancelCauseFunc {
	ctx, depose := context.WithCancelCause(context.Background())
	c.running.Go(func() {
		for ctx.Err() == nil && !c.tryTerm(ctx) {
			wake.After(ctx, electionDelay)
		}
	})
	return depose
}

// tryTerm can fail on a leader: raft refuses entries until a handover of an earlier term has ended.
func (c *Cluster) tryTerm(ctx context.Context) bool {
	number := c.raft.CurrentTerm()
	if c.raft.Barrier(0).Error() != nil || c.raft.CurrentTerm() != number {
		return false
	}
	if err := c.state.failure(); err != nil {
		c.log.Error("this node cannot lead, since its model lacks a change: it may be of an older release than the others", "error", err)
		// If no other can lead either, edits stay refused.
		return len(c.Voters()) == 1 || slices.ContainsFunc(c.Voters(), func(voter uint64) bool { return voter != c.self && c.HandOver(voter) == nil })
	}
	c.update(func() {
		if ctx.Err() == nil {
			c.term = &term{ctx, number}
		}
	})
	return true
}

// Verify returns nil if this node leads, and Tree has every change that was answered before the call.
// Raft's VerifyLeader does not show that: it counts members that have no vote, and answers to earlier messages.
func (c *Cluster) Verify() error {
	term, _ := c.current()
	if term == nil {
		return ErrNotLeader
	}
	asked := c.transport.sent.Load()
	wake.Signal(c.prompts)
	confirmed := c.transport.await(term, func() bool {
		voters, loyal := c.Voters(), 0
		for _, voter := range voters {
			if a := c.transport.answerOf(voter); voter == c.self || a.term == term.number && a.message > asked {
				loyal++
			}
		}
		return 2*loyal > len(voters)
	})
	if !confirmed || !c.transport.leads(term.number) {
		return ErrNotLeader
	}
	return nil
}

// promptHeartbeats makes one call at a time. Raft's heartbeats stall behind many, and one that meets its shutdown never returns.
func (c *Cluster) promptHeartbeats() {
	for {
		select {
		case <-c.closing:
			return
		case <-c.prompts:
			_ = c.raft.VerifyLeader().Error() // Verify judges the answers
		}
	}
}

// Progress gives raft's term, and the last entry that it has handed to the model.
func (c *Cluster) Progress() (term, applied uint64) {
	return c.raft.CurrentTerm(), c.raft.AppliedIndex()
}

// Voters lists the members that count towards the quorum.
func (c *Cluster) Voters() (voters []uint64) {
	for _, server := range c.raft.GetConfiguration().Configuration().Servers {
		if server.Suffrage == raft.Voter {
			voters = append(voters, memberOf(server.ID))
		}
	}
	return voters
}

// Reconcile makes raft's members those of the model. A new one votes only once it has caught up,
// or a node that never arrives could cost the quorum. It reports whether all vote.
func (c *Cluster) Reconcile(caughtUp func(member uint64) bool) (settled bool, err error) {
	// With a stale tree it would remove a new member, or bring back an old one.
	c.reconciling.Lock()
	defer c.reconciling.Unlock()
	if err := c.Verify(); err != nil {
		return false, err
	}
	tree, servers := c.Tree(), c.raft.GetConfiguration().Configuration().Servers
	for _, server := range servers {
		if m := tree.ByID(memberOf(server.ID)); err == nil && (m == nil || !m.Joined()) {
			err = c.raft.RemoveServer(server.ID, 0, 0).Error()
		}
	}
	settled = true
	for _, m := range tree.Members() {
		switch i := slices.IndexFunc(servers, func(s raft.Server) bool { return s.ID == serverID(m.ID) }); {
		case err != nil, i >= 0 && servers[i].Suffrage == raft.Voter:
		case i < 0:
			settled, err = false, c.raft.AddNonvoter(serverID(m.ID), serverAddress(m.ID), 0, 0).Error()
		case caughtUp(m.ID):
			err = c.raft.AddVoter(serverID(m.ID), serverAddress(m.ID), 0, 0).Error()
		default:
			settled = false
		}
	}
	return settled && err == nil, explain("change the master's nodes", err)
}

// HandOver returns once another voter has been told to lead, or has failed to in time.
func (c *Cluster) HandOver(member uint64) error {
	// Raft can get stuck for good in waiting for a member that lags, and then refuses every entry.
	ctx, cancel := context.WithTimeout(context.Background(), silenceLimit)
	defer cancel()
	number, asked := c.raft.CurrentTerm(), c.transport.sent.Load()
	if !c.transport.leads(number) {
		return ErrNotLeader
	} else if !c.transport.await(ctx, func() bool {
		a := c.transport.answerOf(member)
		return a.term == number && a.message > asked && a.stored >= c.raft.LastIndex()
	}) {
		return fmt.Errorf("hand over: the node is out of reach, or has not caught up within %v", silenceLimit)
	}
	return explain("hand over", c.raft.LeadershipTransferToServer(serverID(member), serverAddress(member)).Error())
}
