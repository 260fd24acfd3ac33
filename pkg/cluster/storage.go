package cluster

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
	raftbolt "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"penstock/pkg/model"
	nodev1 "penstock/proto/penstock/node/v1"
)

// ErrNotFounded means that a folder holds no master.
var ErrNotFounded = errors.New("no system was founded here")

const (
	logFile     = "raft.db"
	snapshotDir = "snapshots" // raft's choice

	nodeID      raft.ServerID      = "1"
	nodeAddress raft.ServerAddress = "local"
)

type storage struct {
	logs      *raftbolt.BoltStore
	snapshots *raft.FileSnapshotStore
}

// Founded reports whether dir holds a master.
func Founded(dir string) bool {
	entries, _ := os.ReadDir(filepath.Join(dir, snapshotDir))
	for _, entry := range entries {
		if entry.IsDir() && !strings.HasSuffix(entry.Name(), ".tmp") {
			return true
		}
	}
	return false
}

// Found makes a master in dir from a Found command, for Open to run. It writes
// the first snapshot, so a crash leaves either a whole system or none.
func Found(dir string, command *nodev1.Command) (err error) {
	tree, _, err := model.Apply(model.Empty(), stamp(command))
	if err != nil {
		return err
	}
	if Founded(dir) {
		return fmt.Errorf("a system %w in %s", model.ErrExists, dir)
	}
	// Snapshots hold secrets, and raft would make their folder readable by all.
	if err := os.MkdirAll(filepath.Join(dir, snapshotDir), 0o700); err != nil {
		return err
	}
	s, err := openStorage(dir, hclog.NewNullLogger(), true)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.logs.Close()) }()
	if exists, err := raft.HasExistingState(s.logs, s.logs, s.snapshots); err != nil {
		return fmt.Errorf("read %s: %w", dir, err)
	} else if exists {
		return fmt.Errorf("a raft log %w in %s", model.ErrExists, dir)
	}
	members := raft.Configuration{Servers: []raft.Server{{ID: nodeID, Address: nodeAddress}}}
	_, transport := raft.NewInmemTransport(nodeAddress)
	sink, err := s.snapshots.Create(raft.SnapshotVersionMax, 1, 1, members, 1, transport)
	if err != nil {
		return fmt.Errorf("write the first snapshot: %w", err)
	}
	if err := (snapshot{tree}).Persist(sink); err != nil {
		return err
	}
	return syncDirs(dir, filepath.Dir(dir))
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

func openStorage(dir string, log hclog.Logger, create bool) (*storage, error) {
	path := filepath.Join(dir, logFile)
	// bbolt would start a new log, and the model would silently go back to its last snapshot.
	if info, err := os.Stat(path); !create && err != nil {
		return nil, fmt.Errorf("the model's latest changes are missing: %w", err)
	} else if !create && info.Size() == 0 {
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
