package mqtt

import (
	"net"
	"syscall"
)

// promptAcks turns off delayed TCP acknowledgements. A broker that uses Nagle's
// algorithm, as Mosquitto does by default, holds back a batch's last
// confirmations until its first is acknowledged: 40 ms on every Send.
func promptAcks(c *net.TCPConn) net.Conn {
	raw, err := c.SyscallConn()
	if err != nil {
		return c
	}
	return quickAcker{c, raw}
}

type quickAcker struct {
	net.Conn
	raw syscall.RawConn
}

// Read sets the option each time, because the kernel keeps clearing it. A
// failure costs only speed.
func (q quickAcker) Read(p []byte) (int, error) {
	_ = q.raw.Control(func(fd uintptr) {
		_ = syscall.SetsockoptInt(int(fd), syscall.IPPROTO_TCP, syscall.TCP_QUICKACK, 1)
	})
	return q.Conn.Read(p)
}
