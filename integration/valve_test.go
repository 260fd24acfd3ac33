//go:build cgo

package integration_test

import (
	"context"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"testing"
)

// valve is a proxy between a child and its parent, which stops a transfer part
// of the way through however fast the machine is. While it is shut the child
// hears nothing, so it gets no credit to send more.
type valve struct {
	address string
	// sent counts the child's bytes. From limit on, unless that is 0, the valve is shut.
	sent, limit atomic.Int64
}

func startValve(t *testing.T, parent string) *valve {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	v := &valve{address: listener.Addr().String()}
	var running sync.WaitGroup
	running.Go(func() {
		for {
			child, err := listener.Accept()
			if err != nil {
				return
			}
			context.AfterFunc(t.Context(), func() { child.Close() })
			running.Go(func() { v.relay(child, parent) })
		}
	})
	t.Cleanup(func() {
		listener.Close()
		running.Wait()
	})
	return v
}

func (v *valve) shutAfter(bytes int64) { v.limit.Store(v.sent.Load() + bytes) }

// open is for new connections: one that has lost bytes must have ended.
func (v *valve) open() { v.limit.Store(0) }

func (v *valve) isShut() bool {
	limit := v.limit.Load()
	return limit > 0 && v.sent.Load() >= limit
}

func (v *valve) relay(child net.Conn, address string) {
	parent, err := net.Dial("tcp", address)
	if err != nil {
		child.Close()
		return
	}
	// The end of either direction, with or without an error, ends both.
	var up sync.WaitGroup
	defer up.Wait()
	up.Go(func() {
		defer parent.Close()
		_, _ = io.Copy(writerFunc(func(data []byte) (int, error) {
			v.sent.Add(int64(len(data)))
			return parent.Write(data)
		}), child)
	})
	defer child.Close()
	_, _ = io.Copy(writerFunc(func(data []byte) (int, error) {
		if v.isShut() {
			return len(data), nil
		}
		return child.Write(data)
	}), parent)
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(data []byte) (int, error) { return f(data) }
