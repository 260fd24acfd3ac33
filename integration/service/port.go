package service

import (
	"math/rand/v2"
	"net"
	"strconv"
	"syscall"
	"testing"
)

// FreePort reserves a loopback TCP port until the test ends, so a server may
// stop and start on it at will.
//
// The port lies below the range from which kernels serve outgoing connections
// and port 0. Holding the UDP port of the same number keeps other callers, in
// any process, from choosing it.
func FreePort(tb testing.TB) int {
	tb.Helper()
	const lowest, ephemeral = 15000, 32768
	for range 1000 {
		port := lowest + rand.IntN(ephemeral-lowest)
		claim, err := net.ListenPacket("udp", loopback(port))
		if err != nil {
			continue
		}
		if !bindable(port) {
			claim.Close()
			continue
		}
		tb.Cleanup(func() { claim.Close() })
		return port
	}
	tb.Fatal("found no free port")
	return 0
}

// FreeAddress is FreePort as host:port.
func FreeAddress(tb testing.TB) string {
	tb.Helper()
	return loopback(FreePort(tb))
}

func bindable(port int) bool {
	// A child forked now would keep the probe open for a moment after Close.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	probe, err := net.Listen("tcp", loopback(port))
	return err == nil && probe.Close() == nil
}

func loopback(port int) string { return "127.0.0.1:" + strconv.Itoa(port) }
