//go:build cgo

// These tests drive the real programs as a user would, against real brokers.
package integration_test

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"penstock/integration/service"
)

// patience bounds every wait. It is long because tests share slow machines.
const patience = 90 * time.Second

var (
	bin     string // the folder of the programs
	cluster service.SharedKafka
)

func TestMain(m *testing.M) {
	if err := run(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(m *testing.M) (err error) {
	if bin, err = os.MkdirTemp("", "penstock-bin"); err != nil {
		return err
	}
	defer os.RemoveAll(bin)
	// Leaving out debug information shortens the link.
	if out, err := exec.Command("go", "build", "-ldflags=-w", "-o", bin, "penstock/cmd/...").CombinedOutput(); err != nil {
		return fmt.Errorf("build the programs: %w\n%s", err, out)
	}
	defer cluster.Close()
	m.Run()
	return nil
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// waitFor polls until attempt succeeds, or fails the test with its last error.
func waitFor(t *testing.T, what string, attempt func() error) {
	t.Helper()
	for deadline, tick := time.Now().Add(patience), time.Tick(50*time.Millisecond); ; <-tick {
		err := attempt()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("waiting for %s: %v", what, err)
		}
	}
}

func wantText(t *testing.T, got string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			t.Errorf("%q is missing from:\n%s", part, got)
		}
	}
}
