package cluster

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
	raftbolt "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"penstock/pkg/model"
	nodev1 "penstock/proto/penstock/node/v1"
)

const (
	logFile     = "raft.db"
	snapshotDir = "snapshots" // raft's choice
)

type storage struct {
	logs      *raftbolt.BoltStore
	snapshots *raft.FileSnapshotStore
}

// Prepare makes an empty log in dir, for a node that joins a cluster.
func Prepare(dir string) error { return create(dir, func(*storage) error { return nil }) }

// Found starts a cluster of one member in dir, from a model. It writes the first
// snapshot, so a crash leaves either a whole system or none.
func Found(dir string, tree *model.Tree, member uint64) error {
	// No log has entry 1, so every new member is sent a snapshot.
	return create(dir, func(s *storage) error { return s.refound(tree, member, 2, 1) })
}

func create(dir string, fill func(*storage) error) error {
	// Snapshots hold secrets, and raft would make their folder readable by all.
	if err := os.MkdirAll(filepath.Join(dir, snapshotDir), 0o700); err != nil {
		return err
	}
	s, err := openStorage(dir, hclog.NewNullLogger(), true)
	if err != nil {
		return err
	}
	exists, err := raft.HasExistingState(s.logs, s.logs, s.snapshots)
	if exists {
		err = fmt.Errorf("a system %w in %s", model.ErrExists, dir)
	} else if err == nil {
		err = fill(s)
	}
	return errors.Join(err, s.logs.Close(), syncDirs(dir, filepath.Dir(dir)))
}

// refound writes a snapshot in which one member is the whole cluster.
func (s *storage) refound(tree *model.Tree, member, index, term uint64) error {
	alone := raft.Configuration{Servers: []raft.Server{{ID: serverID(member), Address: serverAddress(member)}}}
	_, transport := raft.NewInmemTransport("")
	sink, err := s.snapshots.Create(raft.SnapshotVersionMax, index, term, alone, index, transport)
	if err != nil {
		return fmt.Errorf("write a snapshot: %w", err)
	}
	return snapshot{tree}.Persist(sink)
}

// Recover makes the stopped member in dir the whole cluster, with every change in its log, committed or not.
func Recover(dir string, member uint64) (tree *model.Tree, err error) {
	storage, err := openStorage(dir, hclog.NewNullLogger(), false)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, storage.logs.Close()) }()
	s, err := load(storage)
	if err != nil {
		return nil, err
	}
	last, lastErr := storage.logs.LastIndex()
	snapshots, listErr := storage.snapshots.List()
	if err := errors.Join(lastErr, listErr); err != nil {
		return nil, err
	}
	index := s.ahead
	term, _ := storage.logs.GetUint64([]byte("CurrentTerm")) // raft's key, missing before any election
	for _, snapshot := range snapshots {
		index, term = max(index, snapshot.Index), max(term, snapshot.Term)
	}
	if err := s.replay(index+1, last); err != nil {
		return nil, err
	}
	if tree, _, err = model.Apply(s.current.Load().tree, stamp(&nodev1.Command{Body: &nodev1.Command_Recover{Recover: &nodev1.Recover{Member: member}}})); err != nil {
		return nil, err
	}
	// The snapshot is the one step that counts, so a crash leaves the old cluster or the new.
	if err := storage.refound(tree, member, max(index, last)+1, term); err != nil {
		return nil, err
	}
	return tree, storage.alignLog()
}

// alignLog makes a log that does not lead up to the snapshot start with a stand-in for the snapshot's last entry.
// Raft would keep older entries that were never committed, and pass them on as leader. And with such
// entries past the snapshot, it would refuse what follows the snapshot, and be sent it again without end.
func (s *storage) alignLog() error {
	snapshots, err := s.snapshots.List()
	if err != nil || len(snapshots) == 0 {
		return err
	}
	last := raft.Log{Index: snapshots[0].Index, Term: snapshots[0].Term, Type: raft.LogNoop}
	var stored raft.Log
	if err := s.logs.GetLog(last.Index, &stored); err == nil && stored.Term == last.Term {
		return nil
	}
	if err := s.logs.DeleteRange(0, last.Index); err != nil {
		return fmt.Errorf("clear the log before the snapshot: %w", err)
	}
	return s.logs.StoreLog(&last)
}

// anchoredLog is the log as raft sees it, which never loses the snapshot's last entry. Raft's
// compaction would undo alignLog, if more than TrailingLogs of a large change followed that were never committed.
type anchoredLog struct {
	raft.LogStore
	snapshots raft.SnapshotStore
}

func (l anchoredLog) DeleteRange(first, last uint64) error {
	snapshots, err := l.snapshots.List()
	if err != nil {
		return err
	} else if len(snapshots) > 0 && snapshots[0].Index == last {
		last--
	}
	return l.LogStore.DeleteRange(first, last)
}

// syncDirs makes new entries of folders durable, where the system can.
func syncDirs(dirs ...string) error {
	for _, dir := range dirs {
		f, err := os.Open(dir)
		if err != nil {
			return err
		}
		_ = f.Sync() // Windows cannot sync a folder
		if err := f.Close(); err != nil {
			return err
		}
	}
	return nil
}

func openStorage(dir string, log hclog.Logger, fresh bool) (*storage, error) {
	path := filepath.Join(dir, logFile)
	// bbolt would start a new log, and the model would silently go back to its last snapshot.
	if info, err := os.Stat(path); !fresh && err != nil {
		return nil, fmt.Errorf("the model's latest changes are missing: %w", err)
	} else if !fresh && info.Size() == 0 {
		return nil, fmt.Errorf("the model's latest changes are missing: %s is empty", path)
	}
	logs, err := raftbolt.New(raftbolt.Options{Path: path, BoltOptions: &bbolt.Options{Timeout: time.Second}})
	if errors.Is(err, bolterrors.ErrTimeout) {
		return nil, fmt.Errorf("%s is in use by another process", path)
	} else if err != nil {
		return nil, fmt.Errorf("open %s: %w", path, err)
	}
	// An older snapshot would be of no use, because the log after it is gone.
	snapshots, err := raft.NewFileSnapshotStoreWithLogger(dir, 1, log)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("open the snapshots in %s: %w", dir, err), logs.Close())
	}
	return &storage{logs, snapshots}, nil
}

// newLogger passes all that raft logs on at debug level.
func newLogger(log *slog.Logger) hclog.Logger {
	return hclog.New(&hclog.LoggerOptions{Name: "raft", Level: hclog.Debug, Output: debugWriter{log}, DisableTime: true})
}

type debugWriter struct{ log *slog.Logger }

func (w debugWriter) Write(line []byte) (int, error) {
	w.log.Debug(string(bytes.TrimSpace(line)))
	return len(line), nil
}
