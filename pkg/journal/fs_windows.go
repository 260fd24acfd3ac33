package journal

import (
	"errors"
	"os"
	"slices"
	"syscall"

	"golang.org/x/sys/windows"
)

// within works through an os.Root, since only its files can be renamed over and removed while a reader has them open.
func (d Dir) within(work func(*os.Root) error) error {
	root, err := os.OpenRoot(string(d))
	if err != nil {
		return err
	}
	defer root.Close()
	return work(root)
}

func (d Dir) open(name string, flags int) (f *os.File, err error) {
	err = d.within(func(root *os.Root) (err error) {
		f, err = root.OpenFile(name, flags, 0o600)
		return err
	})
	return f, err
}

// Rename implements FS.
func (d Dir) Rename(from, to string) error {
	return d.within(func(root *os.Root) error { return root.Rename(from, to) })
}

// Sync implements FS. It takes the right to write, and a folder that denies that holds no change of ours.
func (d Dir) Sync() error {
	f, err := os.OpenFile(string(d), os.O_RDWR|windows.O_FILE_FLAG_BACKUP_SEMANTICS, 0)
	if errors.Is(err, os.ErrPermission) {
		return nil
	} else if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}

// Free implements FS.
func (d Dir) Free() (int64, error) {
	var free uint64
	path, err := windows.UTF16PtrFromString(string(d))
	if err == nil {
		err = windows.GetDiskFreeSpaceEx(path, &free, nil, nil)
	}
	return int64(free), err
}

func noSpace(err error) bool {
	code, _ := errors.AsType[syscall.Errno](err)
	return slices.Contains([]syscall.Errno{syscall.ENOSPC, windows.ERROR_DISK_FULL, windows.ERROR_HANDLE_DISK_FULL, windows.ERROR_DISK_QUOTA_EXCEEDED}, code)
}
