package cluster

import (
	"context"
	"errors"
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
)

// poolSize bounds the idle connections to one member.
const poolSize = 3

// transport is raft's own, with a record of what the members have answered, and with guards against faults of raft's.
type transport struct {
	*raft.NetworkTransport
	open  context.Context
	raft  atomic.Pointer[raft.Raft] // nil before serve
	calls chan raft.RPC
	// sent numbers the messages of a leader.
	sent atomic.Uint64

	mu       sync.Mutex
	answers  map[uint64]answer // by member
	answered chan struct{}
}

// answer is the latest sign that a member follows this node.
type answer struct {
	term, message uint64
	// stored is the last entry that it is known to share.
	stored uint64
}

func newTransport(s *streams, log hclog.Logger) *transport {
	// No pipeline, since changes are made one at a time, and no timeout, since the streams have their own.
	network := raft.NewNetworkTransportWithConfig(&raft.NetworkTransportConfig{Stream: s, Logger: log, MaxPool: poolSize, MaxRPCsInFlight: 1})
	return &transport{NetworkTransport: network, open: s.open, calls: make(chan raft.RPC), answers: map[uint64]answer{}, answered: make(chan struct{})}
}

// serve passes calls to raft's main loop, until Close.
func (t *transport) serve(r *raft.Raft) {
	t.raft.Store(r)
	go func() {
		for {
			select {
			case <-t.open.Done():
				return
			case call := <-t.NetworkTransport.Consumer():
				t.enqueue(call)
			}
		}
	}()
}

func (t *transport) enqueue(call raft.RPC) {
	select {
	case t.calls <- call:
	case <-t.open.Done():
	}
}

func (t *transport) Consumer() <-chan raft.RPC { return t.calls }

// SetHeartbeatHandler lets a heartbeat overtake the main loop, which may be storing a large entry, only if it changes
// neither term nor role. Otherwise a deposed leader could write an entry under the term of its successor.
func (t *transport) SetHeartbeatHandler(handle func(raft.RPC)) {
	t.NetworkTransport.SetHeartbeatHandler(func(call raft.RPC) {
		if r := t.raft.Load(); r != nil && r.CurrentTerm() == call.Command.(*raft.AppendEntriesRequest).Term && r.State() == raft.Follower {
			handle(call)
		} else {
			t.enqueue(call)
		}
	})
}

func (t *transport) AppendEntries(id raft.ServerID, to raft.ServerAddress, req *raft.AppendEntriesRequest, resp *raft.AppendEntriesResponse) error {
	message, heartbeat := t.sent.Add(1), req.PrevLogEntry == 0 && len(req.Entries) == 0
	// A follower would apply its own log up to this, even past what the message shows to be the leader's too.
	shared := req.PrevLogEntry + uint64(len(req.Entries))
	req.LeaderCommitIndex = min(req.LeaderCommitIndex, shared)
	err := redial(func() error { return t.NetworkTransport.AppendEntries(id, to, req, resp) })
	switch {
	case err != nil && !heartbeat:
		t.awaitReturn(id, req.Term)
	case err == nil && resp.Success:
		t.record(memberOf(id), answer{req.Term, message, shared})
	case err == nil && heartbeat:
		return errors.New("the member is in a later term") // raft would renew its lease on this answer
	}
	return err
}

func (t *transport) InstallSnapshot(id raft.ServerID, to raft.ServerAddress, req *raft.InstallSnapshotRequest, resp *raft.InstallSnapshotResponse, data io.Reader) error {
	err := t.NetworkTransport.InstallSnapshot(id, to, req, resp, data)
	if err != nil {
		t.awaitReturn(id, req.Term)
	}
	return err
}

func (t *transport) RequestPreVote(id raft.ServerID, to raft.ServerAddress, req *raft.RequestPreVoteRequest, resp *raft.RequestPreVoteResponse) error {
	return redial(func() error { return t.NetworkTransport.RequestPreVote(id, to, req, resp) })
}

func (t *transport) RequestVote(id raft.ServerID, to raft.ServerAddress, req *raft.RequestVoteRequest, resp *raft.RequestVoteResponse) error {
	return redial(func() error { return t.NetworkTransport.RequestVote(id, to, req, resp) })
}

func (t *transport) TimeoutNow(id raft.ServerID, to raft.ServerAddress, req *raft.TimeoutNowRequest, resp *raft.TimeoutNowResponse) error {
	return redial(func() error { return t.NetworkTransport.TimeoutNow(id, to, req, resp) })
}

// redial gets past idle connections that the other end has closed. Each could cost an election.
func redial(call func() error) error {
	start, err := time.Now(), call()
	for try := 0; try < poolSize && err != nil && !errors.Is(err, errNoConnection) && time.Since(start) < leaseDelay; try++ {
		err = call()
	}
	return err
}

// awaitReturn holds back a failure until the member answers a heartbeat, or is no longer this node's to lead.
// Raft doubles its delay with each failure, and would leave a member that is back without entries for ten seconds.
func (t *transport) awaitReturn(id raft.ServerID, term uint64) {
	failed := t.sent.Load()
	for back := false; !back && t.open.Err() == nil && t.leads(term) && t.has(id); {
		ctx, cancel := context.WithTimeout(t.open, leaseDelay)
		back = t.await(ctx, func() bool { return t.answerOf(memberOf(id)).message > failed })
		cancel()
	}
}

func (t *transport) leads(term uint64) bool {
	r := t.raft.Load()
	return r != nil && r.State() == raft.Leader && r.CurrentTerm() == term
}

func (t *transport) has(id raft.ServerID) bool {
	return slices.ContainsFunc(t.raft.Load().GetConfiguration().Configuration().Servers, func(s raft.Server) bool { return s.ID == id })
}

func (t *transport) record(member uint64, a answer) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if last := t.answers[member]; last.term > a.term {
		return
	} else if last.term == a.term {
		a.message, a.stored = max(a.message, last.message), max(a.stored, last.stored)
	}
	t.answers[member] = a
	close(t.answered)
	t.answered = make(chan struct{})
}

func (t *transport) answerOf(member uint64) answer {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.answers[member]
}

// await tries a condition after each answer, and reports whether it was met before ctx ended.
func (t *transport) await(ctx context.Context, met func() bool) bool {
	for {
		t.mu.Lock()
		answered := t.answered
		t.mu.Unlock()
		if met() {
			return true
		}
		select {
		case <-ctx.Done():
			return false
		case <-answered:
		}
	}
}
