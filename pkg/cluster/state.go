package cluster

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"sync/atomic"

	"github.com/hashicorp/raft"
	"google.golang.org/protobuf/encoding/protodelim"
	"google.golang.org/protobuf/proto"

	"penstock/pkg/model"
	nodev1 "penstock/proto/penstock/node/v1"
)

// state is raft's state machine. Raft calls its methods from one goroutine.
type state struct {
	current atomic.Pointer[published]
	tried   atomic.Pointer[trial]
	logged  atomic.Int64          // bytes applied since a snapshot was last due
	failed  atomic.Pointer[error] // the first entry that could not be applied
}

type published struct {
	tree    *model.Tree
	changed chan struct{}
}

// trial is a command applied ahead of the log, which Apply need not repeat.
type trial struct {
	entry         []byte
	before, after *model.Tree
	result        model.Result
}

type outcome struct {
	result model.Result
	err    error
}

func newState() *state {
	s := new(state)
	s.current.Store(&published{model.Empty(), make(chan struct{})})
	return s
}

func (s *state) publish(tree *model.Tree) {
	close(s.current.Swap(&published{tree, make(chan struct{})}).changed)
}

func (s *state) Apply(log *raft.Log) any {
	s.logged.Add(int64(len(log.Data)))
	tree := s.current.Load().tree
	if t := s.tried.Load(); t != nil && t.before == tree && bytes.Equal(t.entry, log.Data) {
		s.publish(t.after)
		return outcome{result: t.result}
	}
	var (
		command nodev1.Command
		o       outcome
	)
	if o.err = proto.Unmarshal(log.Data, &command); o.err == nil {
		tree, o.result, o.err = model.Apply(tree, &command)
	}
	if o.err != nil {
		err := fmt.Errorf("entry %d of the log: %w", log.Index, o.err)
		s.failed.CompareAndSwap(nil, &err)
		return o
	}
	s.publish(tree)
	return o
}

// failure is not nil if the tree lacks a change that was once made.
func (s *state) failure() error {
	if err := s.failed.Load(); err != nil {
		return *err
	}
	return nil
}

func (s *state) Snapshot() (raft.FSMSnapshot, error) {
	return snapshot{s.current.Load().tree}, s.failure()
}

func (s *state) Restore(from io.ReadCloser) error {
	var chunks []*nodev1.Delta
	for r := bufio.NewReader(from); len(chunks) == 0 || !chunks[len(chunks)-1].Last; {
		chunk := new(nodev1.Delta)
		if err := protodelim.UnmarshalFrom(r, chunk); err != nil {
			return fmt.Errorf("read snapshot: %w", err)
		}
		chunks = append(chunks, chunk)
	}
	tree, err := model.Patch(model.Empty(), chunks)
	if err != nil {
		return fmt.Errorf("read snapshot: %w", err)
	}
	s.publish(tree)
	return nil
}

// snapshot is stored as the chunks of a whole delta, each after its length.
type snapshot struct{ tree *model.Tree }

func (s snapshot) Persist(sink raft.SnapshotSink) error {
	for _, chunk := range s.tree.Delta(0, 0) {
		if _, err := protodelim.MarshalTo(sink, chunk); err != nil {
			return errors.Join(fmt.Errorf("write snapshot: %w", err), sink.Cancel())
		}
	}
	return sink.Close()
}

func (snapshot) Release() {}
