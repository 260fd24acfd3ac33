//go:build unix

package site

import (
	"fmt"
	"syscall"
)

// Pause freezes a running node with SIGSTOP. Its connections stay open.
func (n *Node) Pause() error { return n.signal(syscall.SIGSTOP) }

// Resume undoes Pause.
func (n *Node) Resume() error { return n.signal(syscall.SIGCONT) }

func (n *Node) signal(s syscall.Signal) error {
	if n.cmd.Process.Signal(s) != nil {
		return fmt.Errorf("%s has ended by itself: %v", n.Path, n.reap())
	}
	return nil
}
