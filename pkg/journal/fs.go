package journal

import (
	"errors"
	"io"
	"os"
	"path/filepath"
)

// FS is the one folder that a journal lives in. All its I/O goes through here,
// so that tests can fail any step.
type FS interface {
	// Open takes the flags of os.OpenFile.
	Open(name string, flags int) (File, error)
	List() ([]string, error)
	Rename(from, to string) error
	Remove(name string) error
	// Sync makes the folder's own changes durable.
	Sync() error
	// Free is the space left on the disk, in bytes.
	Free() (int64, error)
}

const createFlags = os.O_RDWR | os.O_CREATE | os.O_TRUNC

// diskIsFull reports whether a write failed for want of space, and left the journal sound.
func diskIsFull(err error) bool {
	return noSpace(err) && !errors.Is(err, ErrBroken)
}

// File is a file of an FS.
type File interface {
	io.ReaderAt
	io.WriterAt
	io.Closer
	Size() (int64, error)
	Truncate(size int64) error
	// Sync makes the content and the size durable.
	Sync() error
}

// Dir is a folder on the real disk.
type Dir string

// MakeDir creates the folder durably if it is missing.
func MakeDir(path string) (Dir, error) {
	if err := os.MkdirAll(path, 0o700); err != nil {
		return "", err
	}
	return Dir(path), Dir(filepath.Dir(path)).Sync()
}

func (d Dir) path(name string) string { return filepath.Join(string(d), name) }

// Open implements FS.
func (d Dir) Open(name string, flags int) (File, error) {
	f, err := d.open(name, flags)
	if err != nil {
		return nil, err
	}
	return diskFile{f}, nil
}

// List implements FS.
func (d Dir) List() ([]string, error) {
	entries, err := os.ReadDir(string(d))
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = entry.Name()
	}
	return names, err
}

// Remove implements FS.
func (d Dir) Remove(name string) error { return os.Remove(d.path(name)) }

type diskFile struct{ *os.File }

func (f diskFile) Size() (int64, error) { return f.Seek(0, io.SeekEnd) }

// deleted reports whether a file of the real disk has lost its name. It would still take writes and syncs.
func deleted(file File) bool {
	f, isReal := file.(diskFile)
	if !isReal {
		return false
	}
	_, err := os.Lstat(f.Name())
	return errors.Is(err, os.ErrNotExist)
}

// WriteFile replaces a file so that a crash leaves the old content or the new.
func WriteFile(fs FS, name string, content []byte) error {
	temporary := name + ".tmp"
	f, err := fs.Open(temporary, createFlags)
	if err != nil {
		return err
	}
	_, err = f.WriteAt(content, 0)
	if err := errors.Join(err, f.Sync(), f.Close()); err != nil {
		return err
	}
	if err := fs.Rename(temporary, name); err != nil {
		return err
	}
	return fs.Sync()
}
