//go:build unix

package site

import "syscall"

// Pause freezes a running node with SIGSTOP. Its connections stay open.
func (n *Node) Pause() error { return n.cmd.Process.Signal(syscall.SIGSTOP) }

// Resume undoes Pause.
func (n *Node) Resume() error { return n.cmd.Process.Signal(syscall.SIGCONT) }
