package node

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"
	"go.etcd.io/bbolt"
	"google.golang.org/protobuf/proto"

	"penstock/pkg/journal"
	nodev1 "penstock/proto/penstock/node/v1"
)

// What a data folder holds.
const (
	// AdminFile is the master's context for ctl.
	AdminFile = "admin.json"

	selfFile   = "node.json"
	stateFile  = "node.db"
	lockFile   = "lock"
	journalDir = "journal"
	asideDir   = "aside"
	raftDir    = "raft"

	receiptsBucket = "receipts.v1"
)

// self is who a node is. Until it has joined, it has only a key.
type self struct {
	Component   uint64 `json:"component,omitempty"`
	Key         string `json:"key"`
	Certificate string `json:"certificate,omitempty"`
	// Listen is the master's default for --listen.
	Listen string `json:"listen,omitempty"`
}

// folder is a data folder, which one process holds at a time.
type folder struct {
	journal.Dir
	lock *flock.Flock
	self self
}

func openFolder(path string) (*folder, error) {
	dir, err := journal.MakeDir(filepath.Clean(path))
	if err != nil {
		return nil, fmt.Errorf("the data folder: %w", err)
	}
	f := &folder{Dir: dir}
	f.lock = flock.New(f.path(lockFile))
	if locked, err := f.lock.TryLock(); err != nil {
		return nil, fmt.Errorf("the data folder: %w", err)
	} else if !locked {
		return nil, fmt.Errorf("%s is in use by another process", path)
	}
	content, err := os.ReadFile(f.path(selfFile))
	if err == nil {
		err = json.Unmarshal(content, &f.self)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, errors.Join(fmt.Errorf("read %s: %w", f.path(selfFile), err), f.Close())
	}
	return f, nil
}

func (f *folder) path(name string) string { return filepath.Join(string(f.Dir), name) }

func (f *folder) Close() error { return f.lock.Close() }

func (f *folder) writeJSON(name string, value any) error {
	content, err := json.MarshalIndent(value, "", "  ")
	if err == nil {
		err = journal.WriteFile(f.Dir, name, append(content, '\n'))
	}
	return err
}

func (f *folder) saveSelf() error { return f.writeJSON(selfFile, f.self) }

func loadReceipts(db *bbolt.DB) (*nodev1.Receipts, error) {
	receipts := &nodev1.Receipts{}
	return receipts, db.View(func(tx *bbolt.Tx) error {
		if bucket := tx.Bucket([]byte(receiptsBucket)); bucket != nil {
			return proto.Unmarshal(bucket.Get([]byte(receiptsBucket)), receipts)
		}
		return nil
	})
}

// saveReceipts keeps acks that may not have reached their sources. They stay true for ever, so old ones do no harm.
func saveReceipts(db *bbolt.DB, receipts *nodev1.Receipts) error {
	content, err := proto.Marshal(receipts)
	if err != nil {
		return err
	}
	return db.Update(func(tx *bbolt.Tx) error {
		bucket, err := tx.CreateBucketIfNotExists([]byte(receiptsBucket))
		if err != nil {
			return err
		}
		return bucket.Put([]byte(receiptsBucket), content)
	})
}
