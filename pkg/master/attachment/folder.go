package attachment

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	"penstock/pkg/journal"
	nodev1 "penstock/proto/penstock/node/v1"
)

// grace is how long content stays that the model does not list: it may be about to, or a backup may be reading it.
const grace = time.Hour

// Folder holds contents, each in a file that is named by its hash. It is safe for concurrent use.
type Folder struct {
	dir journal.Dir

	mu sync.Mutex // guards writes too
	// unlisted has the time when Sweep first found a file of no use.
	unlisted map[string]time.Time
}

// OpenFolder creates the folder if it is missing.
func OpenFolder(path string) (*Folder, error) {
	dir, err := journal.MakeDir(path)
	return &Folder{dir: dir, unlisted: map[string]time.Time{}}, err
}

func nameOf(content []byte) string {
	hash := sha256.Sum256(content)
	return hex.EncodeToString(hash[:])
}

// Keep returns once content is synced.
func (f *Folder) Keep(content []byte) error {
	name := nameOf(content)
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.unlisted, name)
	return journal.WriteFile(f.dir, name, content)
}

func (f *Folder) path(hash []byte) string {
	return filepath.Join(string(f.dir), hex.EncodeToString(hash))
}

func (f *Folder) has(hash []byte) bool {
	_, err := os.Stat(f.path(hash))
	return err == nil
}

func (f *Folder) read(hash []byte) ([]byte, error) {
	content, err := os.ReadFile(f.path(hash))
	if err == nil && nameOf(content) != hex.EncodeToString(hash) {
		return nil, fmt.Errorf("%s is damaged", f.path(hash))
	}
	return content, err
}

// Sweep deletes the files that none of its calls has found listed for an hour.
func (f *Folder) Sweep(listed []*nodev1.Attach, now time.Time) error {
	used := map[string]bool{}
	for _, a := range listed {
		used[hex.EncodeToString(a.Hash)] = true
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	names, err := f.dir.List()
	if err != nil {
		return err
	}
	for _, name := range names {
		switch since, found := f.unlisted[name]; {
		case used[name]:
			delete(f.unlisted, name)
		case !found:
			f.unlisted[name] = now
		case now.Sub(since) >= grace:
			if err := f.dir.Remove(name); err != nil {
				return err
			}
			delete(f.unlisted, name)
		}
	}
	return nil
}
