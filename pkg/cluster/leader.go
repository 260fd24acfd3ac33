package cluster

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/hashicorp/raft"
)

// ErrDeposed is the cause with which a term ends.
var ErrDeposed = errors.New("this node no longer leads the master")

// leadership is who leads, as this node sees it.
type leadership struct {
	mu     sync.Mutex
	leader uint64
	// term is set while this node leads and has applied all earlier terms' changes.
	term    context.Context
	changed chan struct{}
}

func (l *leadership) current() (term context.Context, changed <-chan struct{}) {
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
			return term, nil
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
	term, depose := context.WithCancelCause(context.Background())
	c.running.Go(func() {
		if c.raft.Barrier(0).Error() != nil {
			return
		}
		if err := c.state.failure(); err != nil {
			c.log.Error("this node cannot lead, since its model lacks a change: it may be of an older release than the others", "error", err)
			_ = c.raft.LeadershipTransfer().Error() // if no other can lead either, edits stay refused
			return
		}
		c.update(func() {
			if term.Err() == nil {
				c.term = term
			}
		})
	})
	return depose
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
	return explain("hand over", c.raft.LeadershipTransferToServer(serverID(member), serverAddress(member)).Error())
}
