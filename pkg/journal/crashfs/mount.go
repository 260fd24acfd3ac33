package crashfs

import (
	"io"
	"io/fs"
	"maps"
	"os"
	"slices"
	"syscall"

	"penstock/pkg/journal"
)

// mount is the folder as one process has it.
type mount struct {
	disk *Disk
	life int
}

func (d *Disk) change(c change) {
	c.apply(d.names)
	d.changes = append(d.changes, c)
}

func (m mount) Open(name string, flags int) (journal.File, error) {
	d, f, op := m.disk, &file{mount: m, name: name}, OpOpen
	if flags&(os.O_CREATE|os.O_TRUNC) != 0 {
		op = OpCreate
	}
	err := m.step(op, name, func() error {
		switch f.inode = d.names[name]; {
		case f.inode == nil && flags&os.O_CREATE == 0:
			return fs.ErrNotExist
		case f.inode == nil:
			f.inode = &inode{}
			d.change(change{to: name, file: f.inode})
		case flags&os.O_EXCL != 0:
			return fs.ErrExist
		case flags&os.O_TRUNC != 0:
			f.inode.truncate(0)
		}
		d.open[f.inode]++
		return nil
	}, nil)
	if err != nil {
		return nil, err
	}
	return f, nil
}

func (m mount) List() (names []string, err error) {
	err = m.step(OpList, "", func() error {
		names = slices.Sorted(maps.Keys(m.disk.names))
		return nil
	}, nil)
	return names, err
}

func (m mount) Rename(from, to string) error { return m.move(OpRename, from, to) }

func (m mount) Remove(name string) error { return m.move(OpRemove, name, "") }

func (m mount) move(op Op, from, to string) error {
	return m.step(op, from, func() error {
		file := m.disk.names[from]
		if file == nil {
			return fs.ErrNotExist
		}
		m.disk.change(change{from, to, file})
		return nil
	}, nil)
}

func (m mount) Sync() error {
	return m.step(OpSyncFolder, "", func() error {
		if d := m.disk; !d.ignoresSync {
			d.stored, d.changes = maps.Clone(d.names), nil
		}
		return nil
	}, nil)
}

func (m mount) Free() (free int64, err error) {
	err = m.step(OpFree, "", func() error {
		free = m.disk.free()
		return nil
	}, nil)
	return free, err
}

type file struct {
	mount
	name   string
	inode  *inode
	closed bool
}

func (f *file) step(op Op, run func() error, failed func(Fault)) error {
	return f.mount.step(op, f.name, func() error {
		if f.closed {
			return fs.ErrClosed
		}
		return run()
	}, func(fault Fault) {
		if !f.closed && failed != nil {
			failed(fault)
		}
	})
}

func (f *file) ReadAt(p []byte, offset int64) (n int, err error) {
	err = f.step(OpRead, func() error {
		n = copy(p, f.inode.cached[min(offset, f.inode.size()):])
		return nil
	}, nil)
	if err == nil && n < len(p) {
		err = io.EOF
	}
	return n, err
}

func (f *file) WriteAt(p []byte, offset int64) (n int, err error) {
	write := func(part []byte) error {
		room := allocated(f.inode.size()) + f.disk.free()/blockSize*blockSize - offset
		n = int(max(min(int64(len(part)), room), 0))
		if f.inode.write(part[:n], offset); n < len(part) {
			return syscall.ENOSPC
		}
		return nil
	}
	err = f.step(OpWrite, func() error { return write(p) }, func(fault Fault) {
		if fault == ShortWrite && len(p) > 0 {
			_ = write(p[:f.disk.random.IntN(len(p))]) // the call fails either way
		}
	})
	return n, err
}

func (f *file) Size() (size int64, err error) {
	err = f.step(OpSize, func() error {
		size = f.inode.size()
		return nil
	}, nil)
	return size, err
}

func (f *file) Truncate(size int64) error {
	return f.step(OpTruncate, func() error {
		f.inode.truncate(size)
		return nil
	}, nil)
}

func (f *file) Sync() error {
	return f.step(OpSync, func() error {
		if !f.disk.ignoresSync {
			f.inode.sync()
		}
		return nil
	}, func(Fault) { f.inode.writeBack(f.disk.luck()) })
}

// Close frees the handle even when it fails, as on Linux.
func (f *file) Close() error {
	release := func() error {
		f.closed = true
		if f.disk.open[f.inode]--; f.disk.open[f.inode] == 0 {
			delete(f.disk.open, f.inode)
		}
		return nil
	}
	return f.step(OpClose, release, func(Fault) { _ = release() })
}
