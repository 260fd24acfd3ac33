package link

import (
	"context"
	"net"
)

// CloseWith gives a connection that also closes when ctx ends.
func CloseWith(ctx context.Context, conn net.Conn) net.Conn {
	return &closingConn{conn, context.AfterFunc(ctx, func() { _ = conn.Close() })}
}

type closingConn struct {
	net.Conn
	forget func() bool
}

func (c *closingConn) Close() error {
	c.forget()
	return c.Conn.Close()
}
