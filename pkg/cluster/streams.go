package cluster

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"penstock/pkg/link"
)

const (
	// silenceLimit is how long a connection may make no progress. It is short, so that a member that comes back is tried again soon.
	silenceLimit = 3 * time.Second
	// writeSize is the least that counts as progress.
	writeSize = 64 << 10
	// storeRate is the fewest bytes a second at which a member is expected to store what it was sent.
	storeRate = 1 << 20
)

var errNoConnection = errors.New("cannot connect")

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

func (s *streams) adopt(conn net.Conn) net.Conn {
	return &pacedConn{Conn: link.CloseWith(s.open, conn)}
}

func (s *streams) offer(conn net.Conn) {
	conn = s.adopt(conn)
	select {
	case s.accepted <- conn:
	case <-s.open.Done():
	}
}

func (s *streams) Dial(address raft.ServerAddress, _ time.Duration) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(s.open, silenceLimit)
	defer cancel()
	dial := s.dial.Load()
	switch {
	case memberOf(address) == s.self:
		near, far := net.Pipe()
		s.offer(far)
		return near, nil
	case dial == nil:
		return nil, fmt.Errorf("%w: the node is starting", errNoConnection)
	}
	conn, err := (*dial)(ctx, memberOf(address))
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errNoConnection, err)
	}
	return s.adopt(conn), nil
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

// pacedConn fails when it makes no progress. A deadline for a whole call would be too
// short for a large entry on a slow network, and too long for a member that has vanished.
type pacedConn struct {
	net.Conn
	unanswered int // bytes written since the last read
}

func (c *pacedConn) Write(data []byte) (written int, err error) {
	for part := range slices.Chunk(data, writeSize) {
		_ = c.SetWriteDeadline(time.Now().Add(silenceLimit)) // if it is closed, Write says so
		n, err := c.Conn.Write(part)
		if written, c.unanswered = written+n, c.unanswered+n; err != nil {
			return written, err
		}
	}
	return written, nil
}

func (c *pacedConn) Read(data []byte) (int, error) {
	_ = c.SetReadDeadline(time.Now().Add(silenceLimit + time.Duration(c.unanswered/storeRate)*time.Second))
	c.unanswered = 0
	return c.Conn.Read(data)
}
