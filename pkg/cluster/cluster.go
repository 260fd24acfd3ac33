// Package cluster keeps the master's model in a raft log. The cluster has one node.
package cluster

import (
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

// ErrClosed is what Propose gives after Close.
var ErrClosed = errors.New("the master is stopping")

// snapshotBytes is how much log makes a snapshot due. Raft itself counts only entries.
const snapshotBytes = 16 << 20

// Cluster is a running master's model.
type Cluster struct {
	raft    *raft.Raft
	state   *state
	storage *storage
	log     *slog.Logger

	proposals chan proposal
	closing   chan struct{}
	running   sync.WaitGroup
	close     func() error
}

type proposal struct {
	command *nodev1.Command
	done    chan<- outcome
}

// Open starts the master that Found put in dir, and returns once Tree has every
// committed change. It never founds one: an empty dir gives ErrNotFounded.
func Open(dir string, log *slog.Logger) (*Cluster, error) {
	if !Founded(dir) {
		return nil, fmt.Errorf("%s: %w", dir, ErrNotFounded)
	}
	config := raft.DefaultConfig()
	config.LocalID, config.Logger = nodeID, newLogger(log)
	// A lone node has nobody to wait for.
	const timeout = 20 * time.Millisecond
	config.HeartbeatTimeout, config.ElectionTimeout, config.LeaderLeaseTimeout = timeout, timeout, timeout
	config.TrailingLogs = 64

	storage, err := openStorage(dir, config.Logger, false)
	if err != nil {
		return nil, err
	}
	c := &Cluster{
		state: newState(), storage: storage, log: log,
		proposals: make(chan proposal), closing: make(chan struct{}),
	}
	c.close = sync.OnceValue(c.stop)
	_, transport := raft.NewInmemTransport(nodeAddress)
	if c.raft, err = raft.NewRaft(config, c.state, storage.logs, storage.logs, storage.snapshots, transport); err != nil {
		return nil, errors.Join(fmt.Errorf("read the model in %s: %w", dir, err), storage.logs.Close())
	}
	if err := c.catchUp(); err != nil {
		return nil, errors.Join(fmt.Errorf("read the model in %s: %w", dir, err), c.Close())
	}
	c.running.Go(c.run)
	return c, nil
}

// catchUp waits until the node leads and has applied its log.
func (c *Cluster) catchUp() error {
	const patience = 30 * time.Second
	select {
	case <-c.raft.LeaderCh():
	case <-time.After(patience):
		return errors.New("raft elected no leader: its log may not be writable")
	}
	if err := c.raft.Barrier(0).Error(); err != nil {
		return err
	}
	return c.state.failure()
}

// Tree gives the latest model.
func (c *Cluster) Tree() *model.Tree { return c.state.current.Load().tree }

// Changed gives a channel that is closed at the next change. Take it before Tree, to miss none.
func (c *Cluster) Changed() <-chan struct{} { return c.state.current.Load().changed }

// Leader reports whether this node can take proposals.
func (c *Cluster) Leader() bool { return c.raft.State() == raft.Leader }

// Propose applies a command, at the present time unless it has one. On success
// the change is on disk and in Tree. If ctx ends first, it may still happen.
func (c *Cluster) Propose(ctx context.Context, command *nodev1.Command) (model.Result, error) {
	if err := ctx.Err(); err != nil {
		return model.Result{}, err
	}
	done := make(chan outcome, 1)
	select {
	case c.proposals <- proposal{stamp(command), done}:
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

func stamp(command *nodev1.Command) *nodev1.Command {
	if command.GetTime() != nil {
		return command
	}
	return &nodev1.Command{Time: timestamppb.Now(), Body: command.GetBody()}
}

// run takes proposals one at a time, so that each is tried on the tree it will meet.
func (c *Cluster) run() {
	for {
		select {
		case <-c.closing:
			return
		case p := <-c.proposals:
			p.done <- c.commit(p.command)
		}
		if c.state.logged.Load() > snapshotBytes {
			c.state.logged.Store(0)
			c.running.Go(c.snapshot)
		}
	}
}

// commit logs only what changes the tree. A refused command must stay out of the
// log, since a later release might accept it on replay and shift every id after it.
func (c *Cluster) commit(command *nodev1.Command) outcome {
	tried := trial{before: c.Tree()}
	var err error
	if tried.after, tried.result, err = model.Apply(tried.before, command); err != nil || tried.after == tried.before {
		return outcome{tried.result, err}
	}
	if tried.entry, err = proto.Marshal(command); err != nil {
		return outcome{err: model.Invalid("encode the command: %w", err)}
	}
	c.state.tried.Store(&tried)
	defer c.state.tried.Store(nil)
	future := c.raft.Apply(tried.entry, 0)
	if err := future.Error(); errors.Is(err, raft.ErrRaftShutdown) {
		return outcome{err: ErrClosed}
	} else if err != nil {
		return outcome{err: fmt.Errorf("log the change: %w", err)}
	}
	return future.Response().(outcome)
}

func (c *Cluster) snapshot() {
	if err := c.raft.Snapshot().Error(); err != nil && !errors.Is(err, raft.ErrRaftShutdown) {
		c.log.Warn("cannot snapshot the model, so its log grows", "error", err)
	}
}

// Close finishes the proposal in hand, and stops the node.
func (c *Cluster) Close() error { return c.close() }

func (c *Cluster) stop() error {
	close(c.closing)
	c.running.Wait()
	return errors.Join(c.raft.Shutdown().Error(), c.storage.logs.Close())
}
