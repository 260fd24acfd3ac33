// Package cluster keeps the master's model in a raft log, which its nodes replicate.
package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/hashicorp/raft"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"penstock/pkg/model"
	nodev1 "penstock/proto/penstock/node/v1"
)

// Failures that a later try may get past.
var (
	ErrClosed    = errors.New("the master is stopping")
	ErrNotLeader = errors.New("the master is changing its leader")
	ErrUncertain = errors.New("the master's leader lost its quorum, so the change may or may not have been made")
)

// A follower that hears nothing for one or two of electionDelay calls an election. A leader
// that hears from no quorum for leaseDelay steps down, so unless it is frozen it has stopped before another starts.
const (
	electionDelay = 600 * time.Millisecond
	leaseDelay    = 500 * time.Millisecond
)

// snapshotDelay lets a large change reach the sites before its snapshot competes with it.
const snapshotDelay = 30 * time.Second

// Cluster is one node's share of a running master.
type Cluster struct {
	self      uint64
	raft      *raft.Raft
	state     *state
	storage   *storage
	streams   *streams
	transport *transport
	log       *slog.Logger
	leadership

	reconciling sync.Mutex
	// prompts asks for heartbeats ahead of their time.
	prompts   chan struct{}
	proposals chan proposal
	closing   chan struct{}
	running   sync.WaitGroup
	close     func() error
}

// Trial is a command applied to a copy of the model, ahead of the log.
type Trial struct {
	Before, After *model.Tree
	Result        model.Result
	command       *nodev1.Command
}

type proposal struct {
	*Trial // which may have only its command
	done   chan<- outcome
}

// Open starts the member that Found or Prepare put in dir, and never founds a cluster.
// Tree has every change that had taken effect here. It reaches no other member before Connect.
func Open(dir string, self uint64, log *slog.Logger) (*Cluster, error) {
	config := raft.DefaultConfig()
	config.LocalID, config.Logger = serverID(self), newLogger(log)
	config.HeartbeatTimeout, config.ElectionTimeout, config.LeaderLeaseTimeout = electionDelay, electionDelay, leaseDelay
	config.TrailingLogs, config.NoSnapshotRestoreOnStart, config.ShutdownOnRemove = 64, true, false
	// Entries can be large. An idle leader tells of its last commit after each CommitTimeout, which changes do not wait for.
	config.MaxAppendEntries, config.CommitTimeout = 8, 500*time.Millisecond
	leading := make(chan bool, 16)
	config.NotifyCh = leading

	storage, err := openStorage(dir, config.Logger, false)
	if err != nil {
		return nil, err
	}
	c := &Cluster{self: self, storage: storage, streams: newStreams(self), log: log, proposals: make(chan proposal)}
	c.prompts, c.closing = make(chan struct{}, 1), make(chan struct{})
	c.close, c.changed = sync.OnceValue(c.stop), make(chan struct{})
	c.transport = newTransport(c.streams, config.Logger)
	if c.state, err = load(storage); err == nil {
		c.raft, err = raft.NewRaft(config, c.state, anchoredLog{storage.logs, storage.snapshots}, storage.logs, storage.snapshots, c.transport)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("read the model in %s: %w", dir, err), c.transport.Close(), storage.logs.Close())
	}
	c.transport.serve(c.raft)
	c.running.Go(c.run)
	c.running.Go(c.promptHeartbeats)
	c.running.Go(func() { c.watch(leading) })
	c.running.Go(c.snapshotWhenDue)
	if voters := c.Voters(); len(voters) == 1 && voters[0] == self { // it has nobody to wait for
		header := raft.RPCHeader{ProtocolVersion: config.ProtocolVersion}
		_ = c.transport.TimeoutNow(config.LocalID, serverAddress(self), &raft.TimeoutNowRequest{RPCHeader: header}, &raft.TimeoutNowResponse{})
	}
	return c, nil
}

// Tree gives the latest model that has reached this node, which may be stale: see Verify.
func (c *Cluster) Tree() *model.Tree { return c.state.current.Load().tree }

// Changed gives a channel that is closed at the next change. Take it before Tree, to miss none.
func (c *Cluster) Changed() <-chan struct{} { return c.state.current.Load().changed }

// Try gives what a command would do now, and changes nothing.
func (c *Cluster) Try(command *nodev1.Command) (_ *Trial, err error) {
	t := &Trial{Before: c.Tree(), command: stamp(command)}
	t.After, t.Result, err = model.Apply(t.Before, t.command)
	return t, err
}

// Propose applies a command, at the present time unless it has one. On success
// the change is on disk and in Tree. If ctx ends first, it may still happen.
// The edits of a change that is logged lose their file and lines.
func (c *Cluster) Propose(ctx context.Context, command *nodev1.Command) (model.Result, error) {
	return c.Commit(ctx, &Trial{command: stamp(command)})
}

// Commit is Propose for a command that was tried with success. It is tried again only if the model has changed since.
func (c *Cluster) Commit(ctx context.Context, t *Trial) (model.Result, error) {
	if err := ctx.Err(); err != nil {
		return model.Result{}, err
	}
	done := make(chan outcome, 1)
	select {
	case c.proposals <- proposal{t, done}:
	case <-c.closing:
		return model.Result{}, ErrClosed
	case <-ctx.Done():
		return model.Result{}, ctx.Err()
	}
	select {
	case o := <-done:
		return o.result, o.err
	case <-ctx.Done():
		return model.Result{}, ctx.Err()
	}
}

// stamp gives a copy with a time.
func stamp(command *nodev1.Command) *nodev1.Command {
	return &nodev1.Command{Time: cmp.Or(command.GetTime(), timestamppb.Now()), Author: command.GetAuthor(), Body: command.GetBody()}
}

// run takes proposals one at a time, so that each is tried on the tree it will meet.
func (c *Cluster) run() {
	for {
		select {
		case <-c.closing:
			return
		case p := <-c.proposals:
			p.done <- c.commit(p.Trial)
		}
	}
}

// commit logs only what changes the tree. A refused command must stay out of the
// log, since a later release might accept it on replay and shift every id after it.
func (c *Cluster) commit(t *Trial) outcome {
	// Raft keeps an entry that it cannot commit, and might commit it long after its proposer was refused.
	if err := c.Verify(); err != nil {
		return outcome{err: err}
	}
	var err error
	if t.Before != c.Tree() {
		t, err = c.Try(t.command)
	}
	if err != nil || t.After == t.Before {
		return outcome{t.Result, err}
	}
	t.command.Base = t.Before.Version()
	dropPlaces(t.command)
	tried := triedEntry{Trial: t}
	if tried.entry, err = proto.Marshal(t.command); err != nil {
		return outcome{err: model.Invalid("encode the command: %w", err)}
	}
	c.state.tried.Store(&tried)
	defer c.state.tried.Store(nil)
	var future raft.ApplyFuture
	for _, entry := range split(tried.entry) {
		future = c.raft.ApplyLog(entry, 0) // if one fails, the last is void
	}
	if err := future.Error(); err != nil {
		return outcome{err: explain("log the change", err)}
	}
	// A follower hears of a commit only with the next entry. And an idle leader reads its last one again and again, so that must be small.
	if len(c.raft.GetConfiguration().Configuration().Servers) > 1 {
		c.raft.Barrier(0)
	}
	return future.Response().(outcome)
}

// dropPlaces takes out where edits were written, which only a refusal needs, and which is half of a large change.
func dropPlaces(command *nodev1.Command) {
	for _, edit := range command.GetChange().GetEdits() {
		if edit.GetFile() != "" {
			edit.File, edit.Lines = "", ""
		}
	}
}

func explain(step string, err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, raft.ErrRaftShutdown):
		return ErrClosed
	case errors.Is(err, raft.ErrNotLeader), errors.Is(err, raft.ErrLeadershipTransferInProgress):
		return ErrNotLeader
	case errors.Is(err, raft.ErrLeadershipLost):
		return ErrUncertain
	}
	return fmt.Errorf("%s: %w", step, err)
}

func (c *Cluster) snapshotWhenDue() {
	for {
		select {
		case <-c.closing:
			return
		case <-c.state.snapshotDue:
		}
		select {
		case <-c.closing:
		case <-time.After(snapshotDelay):
		}
		if err := c.raft.Snapshot().Error(); err != nil && !errors.Is(err, raft.ErrRaftShutdown) {
			c.log.Warn("cannot snapshot the model, so its log grows", "error", err)
		}
	}
}

// Close finishes the proposal in hand, and stops the node.
func (c *Cluster) Close() error { return c.close() }

func (c *Cluster) stop() error {
	close(c.closing)
	// Raft would wait for good on followers that answer but cannot store. Cut off, it gives up.
	defer time.AfterFunc(silenceLimit, func() { _ = c.transport.Close() }).Stop()
	c.running.Wait()
	stopped := c.raft.Shutdown()
	return errors.Join(c.transport.Close(), stopped.Error(), c.storage.logs.Close())
}
