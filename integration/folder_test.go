//go:build cgo

package integration_test

import (
	"testing"

	"penstock/integration/history"
	"penstock/integration/service"
	"penstock/integration/site"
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
