// Package datafolder is a node's data folder: its layout, its lock, its format version, and who the node is.
package datafolder

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"

	"penstock/pkg/journal"
)

// FormatVersion covers all that a folder holds. Journals carry their own version too, since they can be read alone.
const FormatVersion = 1

// What a data folder holds.
const (
	// AdminFile is the master's context for ctl.
	AdminFile     = "admin.json"
	StateFile     = "node.db"
	JournalDir    = "journal"
	AsideDir      = "aside"
	BrokerDir     = "brokers"
	RaftDir       = "raft"
	AttachmentDir = "attachments"
	ArchiveDir    = "archives"
	OpcUaDir      = "opcua"

	selfFile = "node.json"
	lockFile = "lock"
)

// Self is who a node is. Until it has joined, it has only a key.
type Self struct {
	Format    int    `json:"format"`
	Component uint64 `json:"component,omitempty"`
	// Node differs from Component only on the master.
	Node        uint64 `json:"node,omitempty"`
	Key         string `json:"key"`
	Certificate string `json:"certificate,omitempty"`
	// Joined is the hash of the token that the node last joined with.
	Joined []byte `json:"joined,omitempty"`
	// Listen and Advertise are those of the last start.
	Listen    string `json:"listen,omitempty"`
	Advertise string `json:"advertise,omitempty"`
}

// Addresses fills in a start's flags, so that a node that is given none comes back where its children dial it.
func (s Self) Addresses(listen, advertise string) (string, string) {
	if listen != "" {
		return listen, advertise
	}
	return s.Listen, cmp.Or(advertise, s.Advertise)
}

// Folder is a data folder, which one process holds at a time.
type Folder struct {
	Self Self

	dir  journal.Dir
	lock *flock.Flock
}

// Open takes a folder, and creates it if it is missing. It changes nothing in one of a later format.
func Open(path string) (*Folder, error) {
	entries, _ := os.ReadDir(path)
	dir, err := journal.MakeDir(filepath.Clean(path))
	if err == nil && len(entries) == 0 {
		err = makePrivate(path)
	}
	if err != nil {
		return nil, fmt.Errorf("the data folder: %w", err)
	}
	f := &Folder{dir: dir, Self: Self{Format: FormatVersion}}
	f.lock = flock.New(f.Path(lockFile))
	if locked, err := f.lock.TryLock(); err != nil {
		return nil, fmt.Errorf("the data folder: %w", err)
	} else if !locked {
		return nil, fmt.Errorf("%s is in use by another process", path)
	}
	content, err := os.ReadFile(f.Path(selfFile))
	if err == nil {
		err = json.Unmarshal(content, &f.Self)
	}
	if f.Self.Format > FormatVersion {
		err = fmt.Errorf("the folder has format version %d, and this program reads up to %d: upgrade it", f.Self.Format, FormatVersion)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, errors.Join(fmt.Errorf("read %s: %w", f.Path(selfFile), err), f.Close())
	}
	return f, nil
}

// Hold keeps a node from starting in a folder while it is read, and fails if one runs there. The folder may be read-only.
func Hold(path string) (release func(), err error) {
	lock := flock.New(filepath.Join(path, lockFile), flock.SetFlag(os.O_RDONLY))
	if locked, err := lock.TryRLock(); errors.Is(err, fs.ErrNotExist) {
		return func() {}, nil
	} else if err != nil {
		return nil, err
	} else if !locked {
		return nil, fmt.Errorf("%s is in use by a running node: stop it first", path)
	}
	return func() { _ = lock.Close() }, nil // nothing was written
}

// Path gives the full name of an entry.
func (f *Folder) Path(name string) string { return filepath.Join(string(f.dir), name) }

// Close lets another process have the folder.
func (f *Folder) Close() error { return f.lock.Close() }

// WriteJSON replaces a file durably.
func (f *Folder) WriteJSON(name string, value any) error {
	content, err := json.MarshalIndent(value, "", "  ")
	if err == nil {
		err = journal.WriteFile(f.dir, name, append(content, '\n'))
	}
	return err
}

// KeepAddresses notes a start's addresses for the next.
func (f *Folder) KeepAddresses(listen, advertise string) error {
	if f.Self.Listen == listen && f.Self.Advertise == advertise {
		return nil
	}
	f.Self.Listen, f.Self.Advertise = listen, advertise
	return f.SaveSelf()
}

// SaveSelf makes Self durable.
func (f *Folder) SaveSelf() error { return f.WriteJSON(selfFile, f.Self) }
