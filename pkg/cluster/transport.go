package cluster

import (
	"context"
	"errors"
	"net"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"penstock/pkg/link"
)

// Raft knows a member by its id alone. The model has its address, which may change.
func serverID(member uint64) raft.ServerID           { return raft.ServerID(strconv.FormatUint(member, 10)) }
func serverAddress(member uint64) raft.ServerAddress { return raft.ServerAddress(serverID(member)) }

func memberOf[S ~string](server S) uint64 {
	member, _ := strconv.ParseUint(string(server), 10, 64) // "" is nobody
	return member
}

// Dialer opens a connection to a member, which passes it to Accept. Both ends must have checked who the other is.
type Dialer func(ctx context.Context, member uint64) (net.Conn, error)

// Connect lets the node reach the others.
func (c *Cluster) Connect(dial Dialer) { c.streams.dial.Store(&dial) }

// Accept takes over a connection from another member.
func (c *Cluster) Accept(conn net.Conn) { c.streams.offer(conn) }

func newTransport(s *streams, log hclog.Logger) *raft.NetworkTransport {
	// No pipeline, since changes are made one at a time.
	return raft.NewNetworkTransportWithConfig(&raft.NetworkTransportConfig{Stream: s, Logger: log, MaxPool: 3, MaxRPCsInFlight: 1, Timeout: 15 * time.Second})
}

// streams is raft's StreamLayer. Closing it ends its connections too, which raft would wait for.
type streams struct {
	self     uint64
	dial     atomic.Pointer[Dialer]
	accepted chan net.Conn
	open     context.Context
	close    context.CancelFunc
}

func newStreams(self uint64) *streams {
	s := &streams{self: self, accepted: make(chan net.Conn)}
	s.open, s.close = context.WithCancel(context.Background())
	return s
}

func (s *streams) offer(conn net.Conn) {
	conn = link.CloseWith(s.open, conn)
	select {
	case s.accepted <- conn:
	case <-s.open.Done():
	}
}

func (s *streams) Dial(address raft.ServerAddress, _ time.Duration) (net.Conn, error) {
	// Short, so that a member that comes back is tried again soon.
	ctx, cancel := context.WithTimeout(s.open, 3*time.Second)
	defer cancel()
	dial := s.dial.Load()
	switch {
	case memberOf(address) == s.self:
		near, far := net.Pipe()
		s.offer(far)
		return near, nil
	case dial == nil:
		return nil, errors.New("the node is starting")
	}
	conn, err := (*dial)(ctx, memberOf(address))
	if err != nil {
		return nil, err
	}
	return link.CloseWith(s.open, conn), nil
}

func (s *streams) Accept() (net.Conn, error) {
	select {
	case conn := <-s.accepted:
		return conn, nil
	case <-s.open.Done():
		return nil, net.ErrClosed
	}
}

func (s *streams) Close() error {
	s.close()
	return nil
}

func (s *streams) Addr() net.Addr {
	return &net.UnixAddr{Net: "member", Name: string(serverAddress(s.self))}
}
