package crashfs

import (
	"errors"
	"io/fs"
	"syscall"
)

// ErrDead is wrapped by every call on a handle from before a Kill or a PowerCut.
var ErrDead = errors.New("the process has ended")

// Op is a kind of call.
type Op string

// The calls of a journal.FS and of its files.
const (
	OpOpen       Op = "open"
	OpCreate     Op = "create" // an Open with O_CREATE or O_TRUNC
	OpList       Op = "list"
	OpRename     Op = "rename"
	OpRemove     Op = "remove"
	OpSyncFolder Op = "sync folder"
	OpFree       Op = "free"
	OpRead       Op = "read"
	OpWrite      Op = "write"
	OpSize       Op = "size"
	OpTruncate   Op = "truncate"
	OpSync       Op = "sync"
	OpClose      Op = "close"
)

// Changes says whether such a call can change what a crash leaves.
func (op Op) Changes() bool {
	switch op {
	case OpCreate, OpRename, OpRemove, OpSyncFolder, OpWrite, OpTruncate, OpSync:
		return true
	}
	return false
}

// Call is one I/O step.
type Call struct {
	// N counts the disk's calls from 1, across crashes.
	N  int
	Op Op
	// Name is the file's when it was opened, and empty for the folder.
	Name string
}

// Fault is what befalls a call.
type Fault string

// A sync that fails is as on Linux: some pages may have reached the disk, and
// all stay readable but count as clean, so a later sync does not write them.
const (
	None Fault = ""
	// PowerCut and Kill come just before the call.
	PowerCut Fault = "power cut"
	Kill     Fault = "kill"
	NoSpace  Fault = "ENOSPC"
	IOError  Fault = "EIO"
	// ShortWrite takes a part of a write and then runs out of space. To other calls it is NoSpace.
	ShortWrite Fault = "short write"
)

// Intercept has a function decide the fault of each later call; nil stops that.
// It runs on the caller's goroutine with no lock held, so it may block or use the Disk.
func (d *Disk) Intercept(decide func(Call) Fault) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.intercept = decide
}

// FailAt intercepts the nth call from now, counted from 1.
func (d *Disk) FailAt(n int, fault Fault) {
	n += d.Calls()
	d.Intercept(func(c Call) Fault {
		if c.N == n {
			return fault
		}
		return None
	})
}

// Calls is how many calls living processes have made.
func (d *Disk) Calls() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.calls
}

// step runs one call under the lock, unless a fault or the end of the process stops it.
// A call that has an effect even when it fails gives that as failed.
func (m mount) step(op Op, name string, run func() error, failed func(Fault)) (err error) {
	d := m.disk
	d.mu.Lock()
	defer d.mu.Unlock()
	fault := None
	if m.life == d.life {
		d.calls++
		if decide, call := d.intercept, (Call{d.calls, op, name}); decide != nil {
			func() {
				d.mu.Unlock()
				defer d.mu.Lock()
				fault = decide(call)
			}()
		}
	}
	switch {
	case m.life != d.life:
		err = ErrDead
	case fault == None:
		err = run()
	case fault == PowerCut:
		d.cut(d.luck)
		err = ErrDead
	case fault == Kill:
		d.kill()
		err = ErrDead
	default:
		if err = syscall.ENOSPC; fault == IOError {
			err = syscall.EIO
		}
		if failed != nil {
			failed(fault)
		}
	}
	if err != nil {
		return &fs.PathError{Op: string(op), Path: name, Err: err}
	}
	return nil
}
