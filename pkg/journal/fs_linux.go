package journal

import "golang.org/x/sys/unix"

// Sync leaves out the modification time, which would cost a second disk write.
func (f diskFile) Sync() error { return unix.Fdatasync(int(f.Fd())) }

// Free implements FS.
func (d Dir) Free() (int64, error) {
	var stat unix.Statfs_t
	err := unix.Statfs(string(d), &stat)
	return int64(stat.Bavail * uint64(stat.Bsize)), err
}
