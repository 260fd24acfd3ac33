//go:build cgo

package integration_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"penstock/integration/history"
	"penstock/integration/service"
	"penstock/integration/site"
	"penstock/integration/witness"
)

func TestSecondProcessOnAFolderIsRefused(t *testing.T) {
	t.Parallel()
	out := mqttOutlet(corePath, service.StartMosquitto(t), "plant")
	p := startPlant(t, out.buffer).watch(out).inBulk()
	load := p.StartLoad(p.client(), p.target, 8)
	p.catchUp(load)
	wantFailure(t, runCommand(t, "core", p.Master.Data), p.Master.Data, "in use")
	wantFailure(t, runCommand(t, "connector", p.connector.Data), p.connector.Data, "in use")
	wantFailure(t, site.Command(bin, "core", "init", "--data", p.core.Data, "--address", service.FreeAddress(t)), "in use")
	p.catchUp(load)

	// The lock dies with its process, and the refused one has left the files as they were.
	p.connector.Kill()
	must(t, p.connector.Start())
	load.Stop()
	p.Verify(out.path, history.Allow{})
}

func TestASecondCopyOfARunningConnectorIsRefusedAndKeepsItsData(t *testing.T) {
	t.Parallel()
	out := mqttOutlet(corePath, service.StartMosquitto(t), "plant")
	p := startPlant(t, out.buffer).watch(out)
	p.push(witness.Readings(0, 100)...)
	p.Verify(out.path, history.Allow{})
	p.stop(p.connector)
	second, err := p.Clone(p.connector)
	must(t, err)
	must(t, p.connector.Start())
	p.await(connectorPath, "the first to link", func(s site.Status) bool { return s.State == "good" })
	must(t, second.Start())

	p.await(connectorPath, "a warning of the copy", func(s site.Status) bool { return strings.Contains(strings.Join(s.Warnings, "\n"), "copy") })
	waitFor(t, "the copy to turn bad", func() error {
		status, err := second.Status(connectorPath)
		if err == nil && status.State != "bad" {
			err = fmt.Errorf("the status is %+v", status)
		}
		return err
	})

	// Both number their points alike, and name a new item each. The history takes the copy's for invented if they arrive.
	held := append(witness.Readings(1000, 1050), witness.Noise(0, 50, 10)...)
	c, err := second.Client()
	must(t, err)
	defer c.Close()
	must(t, c.Push(t.Context(), held...))
	own := witness.Readings(100, 200)
	own[0].Item = "pressure"
	p.push(own...)
	p.Verify(out.path, history.Allow{})

	// The copy is no better off for a restart, and the first is no worse off.
	second.Kill()
	must(t, second.Start())
	p.push(witness.Readings(200, 300)...)
	p.Verify(out.path, history.Allow{})

	p.stop(second)
	dump := filepath.Join(t.TempDir(), "dump.jsonl")
	must(t, os.WriteFile(dump, []byte(p.must(p.Ctl("journal", "dump", second.Data))), 0o600))
	offer := p.Offer(p.target, held...)
	p.must(p.Ctl("push", dump))
	offer.Accept()
	p.Verify(out.path, history.Allow{})
}
