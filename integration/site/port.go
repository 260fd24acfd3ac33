package site

import (
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"strconv"
	"syscall"
)

// ReserveAddress gives a loopback TCP address on which a server may stop and
// start at will, until the claim is closed.
//
// The port lies below the range from which kernels serve outgoing connections
// and port 0. The claim is the UDP port of the same number, which keeps other
// callers, in any process, from choosing it.
func ReserveAddress() (address string, claim io.Closer, err error) {
	const lowest, ephemeral = 15000, 32768
	for range 1000 {
		address = "127.0.0.1:" + strconv.Itoa(lowest+rand.IntN(ephemeral-lowest))
		if claim, err = net.ListenPacket("udp", address); err != nil {
			continue
		}
		if bindable(address) {
			return address, claim, nil
		}
		claim.Close()
	}
	return "", nil, errors.New("found no free port")
}

func bindable(address string) bool {
	// A child forked now would keep the probe open for a moment after Close.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	probe, err := net.Listen("tcp", address)
	return err == nil && probe.Close() == nil
}
