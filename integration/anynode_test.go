//go:build cgo

package integration_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"penstock/integration/history"
	"penstock/integration/site"
	"penstock/integration/witness"
	"penstock/pkg/client"
)

func TestAContextOutlastsTheNodeThatItWasMadeFor(t *testing.T) {
	t.Parallel()
	f := startFleet(t, map[string][]string{scales: {depot}}, depot, scales)
	text, err := os.ReadFile(f.ContextFile)
	must(t, err)
	copied := filepath.Join(t.TempDir(), "context.json")
	must(t, os.WriteFile(copied, text, 0o600))
	withCopy := func(args ...string) (string, error) {
		return site.Output(site.Command(bin, "ctl", append([]string{"--context", copied}, args...)...))
	}
	c := f.dial(f.Master)
	load := f.StartLoad(c, witness.Target{Source: scales, Stores: []string{on(depot)}}, 2)
	own := client.NewStream(t.Context(), c.Conn(), client.StreamOptions{RetryFor: time.Minute})
	writer := client.NewWriter(own)
	writer.AddFloat("own", 1, 0, 1)
	must(t, writer.Flush())
	must(t, own.Wait(t.Context(), 1))

	var second *site.Node
	for range 2 {
		second, err = f.JoinCore(site.MasterPath)
		must(t, err)
	}
	waitFor(t, "two followers", func() error {
		if out, err := withCopy("cluster"); err != nil || strings.Count(out, "follower") != 2 {
			return fmt.Errorf("%s: %w", out, err)
		}
		return nil
	})
	f.Master.Kill()

	// These come during the election.
	f.must(f.Ctl("create", "Folder", depot+"/ByTheAdminFile"))
	f.must(withCopy("create", "Folder", depot+"/ByItsCopy"))
	if _, err := withCopy("--server", f.Master.Address, "status"); err == nil {
		t.Error("--server turned to another node")
	}
	f.ask(second, []string{"tree", depot}, "ByTheAdminFile", "ByItsCopy")

	writer.AddFloat("own", 2, 0, 2)
	must(t, writer.Flush())
	must(t, own.Close())
	if own.Doubtful() != 0 {
		t.Error("a point that never went to the lost node is in doubt")
	}
	f.ask(second, []string{"read", "own"}, "2.0")
	f.Master = second // which Verify asks for the ledger
	awaitMore(t, load, 100)
	load.Stop()
	f.Verify(on(depot), history.Allow{})
}
