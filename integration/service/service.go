// Package service starts real servers on loopback for tests. Each stops when
// its test ends, and on Linux also when the test process dies.
//
// Methods fail the test that started the server, so call them from that test's
// goroutine. In a subtest, use the server's With method.
package service

import (
	"net"
	"os"
	"testing"
	"time"
)

// patience bounds every wait. It is long because tests share slow machines.
const patience = 2 * time.Minute

// missing skips the test for want of a service, or fails it in CI.
func missing(tb testing.TB, what, remedy string) {
	tb.Helper()
	if os.Getenv("CI") == "true" {
		tb.Fatalf("%s is missing: %s", what, remedy)
	}
	tb.Skipf("%s is missing: %s", what, remedy)
}

// waitFor polls until attempt succeeds, or fails the test with its last error.
func waitFor(tb testing.TB, what string, attempt func() error) {
	tb.Helper()
	tick := time.NewTicker(20 * time.Millisecond)
	defer tick.Stop()
	for deadline := time.Now().Add(patience); ; <-tick.C {
		err := attempt()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			tb.Fatalf("waiting for %s: %v", what, err)
		}
	}
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func listening(address string) error {
	c, err := net.DialTimeout("tcp", address, time.Second)
	if err != nil {
		return err
	}
	return c.Close()
}
