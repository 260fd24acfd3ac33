//go:build !linux

package mqtt

import "net"

// promptAcks does nothing here: only Linux can turn off delayed TCP
// acknowledgements.
func promptAcks(c *net.TCPConn) net.Conn { return c }
