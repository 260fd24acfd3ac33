//go:build !windows

package journal

import (
	"errors"
	"os"
	"syscall"
)

func (d Dir) open(name string, flags int) (*os.File, error) {
	return os.OpenFile(d.path(name), flags, 0o600)
}

// Rename implements FS.
func (d Dir) Rename(from, to string) error { return os.Rename(d.path(from), d.path(to)) }

// Sync implements FS.
func (d Dir) Sync() error {
	f, err := os.Open(string(d))
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}

func noSpace(err error) bool { return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) }
