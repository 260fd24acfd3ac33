//go:build cgo

package integration_test

import (
	"errors"
	"testing"
	"time"

	"penstock/integration/history"
	"penstock/integration/proxy"
	"penstock/integration/service"
	"penstock/integration/site"
)

func (p *plant) startProxy(parent *site.Node) *proxy.Proxy {
	p.t.Helper()
	link, err := proxy.Start(parent.Address)
	must(p.t, err)
	p.t.Cleanup(link.Close)
	return link
}

func awaitShut(t *testing.T, link *proxy.Proxy) {
	t.Helper()
	waitFor(t, "part of the points to be sent", func() error {
		if !link.IsShut() {
			return errors.New("the proxy is still open")
		}
		return nil
	})
}

func TestALinkThatSwallowsTrafficIsNoticedAndLeavesNoGap(t *testing.T) {
	t.Parallel()
	out := mqttOutlet(corePath, service.StartMosquitto(t), "plant")
	p := startMaster(t, out.buffer).watch(out).inBulk()
	p.joinCore()
	link := p.startProxy(p.core)
	p.joinConnector("--parent", link.Address())
	load := p.StartLoad(p.client(), p.target, 8)
	p.catchUp(load)

	link.Swallow()
	start := time.Now()
	awaitMore(t, load, 4*window)
	load.Stop()
	waitFor(t, "both ends to give up the link", func() error {
		if link.Unnoticed() > 0 {
			return errors.New("it is still open")
		}
		return nil
	})
	took := time.Since(start)
	if t.Log("the link was given up after", took); took > 30*time.Second {
		t.Error("that is more than 30 s")
	}
	if status, err := p.Status(connectorPath); err != nil || status.State != "offline" {
		t.Errorf("the status is %+v: %v", status, err)
	}

	link.Open()
	link.Reset() // a handshake that was swallowed would take another 20 s to time out
	p.Verify(out.path, history.Allow{})
}
