package resume

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"time"

	"github.com/gofrs/flock"
)

// Lifetime is how long a record is kept after it last changed.
const Lifetime = 14 * 24 * time.Hour

// recordName keeps other files safe, since the user may choose the folder.
var recordName = regexp.MustCompile(`^push-[0-9a-f]{32}-\w+$`)

// Folder holds the records of pushes.
type Folder struct {
	Path string
	// Target is all that decides which item a name means. Only pushes with the same one see each other.
	Target string
	// Login tells users apart, since an owner answers only about the asker's sessions. Only its digest is kept.
	Login string
}

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:16])
}

func (f Folder) prefix() string { return "push-" + digest(f.Target) + "-" }

// DefaultPath is in the user's cache folder, or among the temporary files if that cannot be written.
func DefaultPath() string {
	if cache, err := os.UserCacheDir(); err == nil {
		if path := filepath.Join(cache, "penstock", "pushes"); writable(path) {
			return path
		}
	}
	path := filepath.Join(os.TempDir(), fmt.Sprint("penstock-pushes-", os.Getuid()))
	_ = os.Mkdir(path, 0o700) // it may be there already
	if info, err := os.Lstat(path); err != nil || !info.IsDir() || !isOwn(info) {
		return os.DevNull // another user's records could make a push leave out points
	}
	return path
}

func writable(dir string) bool {
	_ = os.MkdirAll(dir, 0o700) // the trial fails too
	trial, err := os.CreateTemp(dir, "trial")
	return err == nil && errors.Join(trial.Close(), os.Remove(trial.Name())) == nil
}

// Earlier reads the records of the pushes to the target that have failed, and removes all that are too old.
func (f Folder) Earlier(ask Ask, untimed Untimed) (*Earlier, error) {
	e := &Earlier{ask: ask, untimed: untimed}
	files, err := os.ReadDir(f.Path)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) || errors.Is(err, fs.ErrPermission) {
		return e, nil // no record could be kept there
	} else if err != nil {
		return nil, err
	}
	for _, file := range files {
		path := filepath.Join(f.Path, file.Name())
		session, ours := strings.CutPrefix(file.Name(), f.prefix())
		info, err := file.Info()
		if err != nil || !recordName.MatchString(file.Name()) {
			continue
		}
		switch old := time.Since(info.ModTime()) > Lifetime; {
		case !old && !ours, inProgress(path):
		case old:
			_ = os.Remove(path) // the next push tries again
		default:
			entries, err := readRecord(path)
			if err != nil && !errors.Is(err, fs.ErrNotExist) {
				return nil, err
			}
			e.pushes = append(e.pushes, newFailed(path, session, digest(f.Login), entries))
		}
	}
	return e, nil
}

// inProgress also clears away the lock of a push that was killed.
func inProgress(path string) bool {
	lock := flock.New(path+lockSuffix, flock.SetFlag(os.O_RDONLY))
	free, err := lock.TryRLock()
	if free {
		_ = lock.Close()
		_ = os.Remove(lock.Path())
	}
	return !free && !errors.Is(err, fs.ErrNotExist)
}
