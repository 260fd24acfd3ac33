package main

import (
	"io"
	"net"
	"sync"
	"sync/atomic"
)

// proxy forwards TCP connections, and counts the bytes of both directions.
type proxy struct {
	listener net.Listener
	bytes    atomic.Int64
	work     sync.WaitGroup
}

func startProxy(target string) (*proxy, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	p := &proxy{listener: listener}
	p.work.Go(func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			far, err := net.Dial("tcp", target)
			if err != nil {
				near.Close()
				continue
			}
			p.work.Go(func() { p.forward(far, near) })
			p.work.Go(func() { p.forward(near, far) })
		}
	})
	return p, nil
}

func (p *proxy) forward(to, from net.Conn) {
	defer to.Close()
	_, _ = io.Copy(to, io.TeeReader(from, p)) // the nodes notice a broken link themselves
}

// Write counts.
func (p *proxy) Write(b []byte) (int, error) {
	p.bytes.Add(int64(len(b)))
	return len(b), nil
}

func (p *proxy) address() string { return p.listener.Addr().String() }

// close waits for the connections, so end the nodes first.
func (p *proxy) close() {
	p.listener.Close()
	p.work.Wait()
}
