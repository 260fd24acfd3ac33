package cluster

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"sync/atomic"

	"github.com/hashicorp/raft"
	raftbolt "github.com/hashicorp/raft-boltdb/v2"
	"github.com/klauspost/compress/s2"
	"google.golang.org/protobuf/proto"

	"penstock/pkg/model"
	"penstock/pkg/wake"
	nodev1 "penstock/proto/penstock/node/v1"
)

// state is raft's state machine. Raft calls its methods from one goroutine.
type state struct {
	current atomic.Pointer[published]
	tried   atomic.Pointer[triedEntry]
	logged  int                   // bytes applied since a snapshot was last due
	failed  atomic.Pointer[error] // the first entry that could not be applied

	storage *storage
	parts   parts
	// ahead is the last entry that load applied, until raft's own replay gets there.
	ahead       uint64
	snapshotDue chan struct{}
}

type published struct {
	tree    *model.Tree
	changed chan struct{}
}

// triedEntry is a command on its way through the log, which Apply need not repeat.
type triedEntry struct {
	*Trial
	entry []byte
}

type outcome struct {
	result model.Result
	err    error
}

// appliedKey holds the last entry that took effect.
const appliedKey = "applied"

// snapshotBytes is how much log makes a snapshot due. Raft itself counts only entries.
const snapshotBytes = 16 << 20

// load gives the state as it was when the node stopped. Raft would apply nothing
// past the snapshot until it has a quorum, and the node must work without one.
func load(storage *storage) (*state, error) {
	s := &state{storage: storage, snapshotDue: make(chan struct{}, 1)}
	s.current.Store(&published{model.Empty(), make(chan struct{})})
	snapshots, err := storage.snapshots.List()
	if err != nil {
		return nil, err
	}
	index := uint64(0)
	if len(snapshots) > 0 {
		_, content, err := storage.snapshots.Open(snapshots[0].ID)
		if err != nil {
			return nil, err
		}
		if err := errors.Join(s.Restore(content), content.Close()); err != nil {
			return nil, err
		}
		index = snapshots[0].Index
	}
	applied, err := storage.logs.GetUint64([]byte(appliedKey))
	if err != nil && !errors.Is(err, raftbolt.ErrKeyNotFound) {
		return nil, err
	}
	if applied > index {
		s.ahead = applied
	}
	return s, s.replay(index+1, applied)
}

// replay applies entries of the log, from first to last.
func (s *state) replay(first, last uint64) error {
	for index := first; index <= last; index++ {
		var log raft.Log
		if err := s.storage.logs.GetLog(index, &log); err != nil {
			return fmt.Errorf("entry %d of the log: %w", index, err)
		}
		if log.Type == raft.LogCommand {
			tree, _ := s.apply(&log)
			s.publish(tree)
		}
	}
	return s.failure()
}

func (s *state) publish(tree *model.Tree) {
	close(s.current.Swap(&published{tree, make(chan struct{})}).changed)
}

func (s *state) Apply(log *raft.Log) any {
	defer s.count(log)
	if log.Index <= s.ahead {
		if log.Index == s.ahead {
			s.ahead = 0
		}
		return outcome{}
	}
	tree, o := s.apply(log)
	if o.err == nil {
		_ = s.storage.logs.SetUint64([]byte(appliedKey), log.Index) // at worst a restart is a version behind until there is a leader
		s.publish(tree)
	}
	return o
}

// count asks for a snapshot when one is due, and can be taken.
func (s *state) count(log *raft.Log) {
	size, _ := s2.DecodedLen(log.Data) // apply reports damage
	if s.logged += size; s.logged > snapshotBytes && s.matchesLog() {
		s.logged = 0
		wake.Signal(s.snapshotDue)
	}
}

// matchesLog reports whether the tree is all that the entries so far have left behind.
func (s *state) matchesLog() bool { return s.ahead == 0 && len(s.parts.data) == 0 }

func (s *state) apply(log *raft.Log) (tree *model.Tree, o outcome) {
	tree = s.current.Load().tree
	entry, err := s.parts.add(log)
	if err != nil {
		return tree, s.fail(log, err)
	} else if entry == nil {
		return tree, outcome{err: ErrNotLeader} // which a proposer sees only if a part went missing
	}
	if t := s.tried.Load(); t != nil && t.Before == tree && bytes.Equal(t.entry, entry) {
		return t.After, outcome{result: t.Result}
	}
	var command nodev1.Command
	if o.err = proto.Unmarshal(entry, &command); o.err == nil && command.Base != tree.Version() {
		return tree, outcome{err: ErrNotLeader} // another leader came between its trial and its entry
	} else if o.err == nil {
		tree, o.result, o.err = model.Apply(tree, &command)
	}
	if o.err != nil {
		return tree, s.fail(log, o.err)
	}
	return tree, o
}

func (s *state) fail(log *raft.Log, cause error) outcome {
	err := fmt.Errorf("entry %d of the log: %w", log.Index, cause)
	s.failed.CompareAndSwap(nil, &err)
	return outcome{err: cause}
}

// failure is not nil if the tree lacks a change that was once made.
func (s *state) failure() error {
	if err := s.failed.Load(); err != nil {
		return *err
	}
	return nil
}

func (s *state) Snapshot() (raft.FSMSnapshot, error) {
	if !s.matchesLog() {
		return nil, errors.New("the model is ahead of raft's replay, or in the middle of a change")
	}
	return snapshot{s.current.Load().tree}, s.failure()
}

func (s *state) Restore(from io.ReadCloser) error {
	tree, err := model.ReadSnapshot(bufio.NewReader(from))
	if err != nil {
		return fmt.Errorf("read snapshot: %w", err)
	}
	if err := s.storage.alignLog(); err != nil {
		return err
	}
	s.ahead, s.parts = 0, parts{}
	s.failed.Store(nil)
	s.publish(tree)
	return nil
}

type snapshot struct{ tree *model.Tree }

func (s snapshot) Persist(sink raft.SnapshotSink) error {
	if err := s.tree.WriteSnapshot(sink); err != nil {
		return errors.Join(fmt.Errorf("write snapshot: %w", err), sink.Cancel())
	}
	return sink.Close()
}

func (snapshot) Release() {}
