//go:build cgo

package integration_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"penstock/integration/service"
	"penstock/integration/site"
	"penstock/integration/witness"
	"penstock/pkg/client"
)

const (
	corePath      = site.MasterPath + "/Plant"
	connectorPath = corePath + "/Line"

	// window is the max_items of every buffer.
	window = 500
)

// buffer is a store that runs witness.Script.
type buffer struct{ path, sink string }

func kafkaBuffer(host string, k *service.Kafka, topic string) buffer {
	return buffer{host + "/ToKafka", fmt.Sprintf("{kafka: {bootstrap_servers: %q, topic: %s}}", k.Address, topic)}
}

func mqttBuffer(host string, m *service.Mosquitto, topic string) buffer {
	return buffer{host + "/ToMQTT", fmt.Sprintf("{mqtt: {broker: %q, topic: %s}}", m.URL, topic)}
}

// plant is a master, a local core below it and a connector below that.
type plant struct {
	*site.Site
	core, connector *site.Node

	t *testing.T
}

// startPlant starts all three nodes. The connector's points go to every buffer.
func startPlant(t *testing.T, buffers ...buffer) *plant {
	t.Helper()
	p := startMaster(t, buffers...)
	p.joinCore()
	p.joinConnector()
	return p
}

// startMaster is startPlant with the other two nodes yet to join.
func startMaster(t *testing.T, buffers ...buffer) *plant {
	t.Helper()
	s, err := site.Start(bin, t.TempDir())
	must(t, err)
	t.Cleanup(func() {
		s.Close()
		for _, n := range s.Nodes() {
			if t.Failed() {
				t.Logf("the log of %s:\n%s", n.Path, n.Log())
			}
		}
	})
	must(t, s.Apply(model(buffers)))
	return &plant{Site: s, t: t}
}

func model(buffers []buffer) string {
	var stores []string
	archive := "none"
	var text strings.Builder
	text.WriteString("objects:")
	for _, b := range buffers {
		stores, archive = append(stores, b.path), "cloud"
		fmt.Fprintf(&text, `
  - path: %s
    kind: Buffer
    script: %q
    limits: {max_items: %d}
    processing: {retry_latency: 200ms}
    sink: %s`, b.path, witness.Script, window, b.sink)
	}
	fmt.Fprintf(&text, `
  - path: %s
    kind: LocalCore
    data_store_sets: [{name: cloud, stores: [%s]}]
  - path: %s
    kind: Connector
    archive: %s`, corePath, strings.Join(stores, ", "), connectorPath, archive)
	return text.String()
}

func (p *plant) joinCore(flags ...string) {
	p.t.Helper()
	var err error
	p.core, err = p.JoinCore(corePath, flags...)
	must(p.t, err)
}

func (p *plant) joinConnector(flags ...string) {
	p.t.Helper()
	var err error
	p.connector, err = p.JoinConnector(connectorPath, flags...)
	must(p.t, err)
}

// client connects to the connector.
func (p *plant) client() *client.Client {
	p.t.Helper()
	c, err := p.connector.Client()
	must(p.t, err)
	p.t.Cleanup(func() { c.Close() })
	return c
}

// stop ends a node with SIGTERM, which must be clean and prompt.
func (p *plant) stop(n *site.Node) {
	p.t.Helper()
	start := time.Now()
	must(p.t, n.Stop())
	if took := time.Since(start); took > 10*time.Second {
		p.t.Errorf("%s took %v to stop", n.Path, took)
	}
}

// await gives the first current status of path that meets a condition. The
// ledger must balance in every status on the way.
func (p *plant) await(path, what string, met func(site.Status) bool) (status site.Status) {
	p.t.Helper()
	waitFor(p.t, what, func() (err error) {
		if status, err = p.Status(path); err != nil {
			return err
		}
		must(p.t, status.Ledger.Check())
		if status.Stale || !met(status) {
			return fmt.Errorf("the status is %+v", status)
		}
		return nil
	})
	return status
}

// awaitLedger waits until a buffer is healthy and has the given ledger.
func (p *plant) awaitLedger(b buffer, want site.Ledger) {
	p.t.Helper()
	p.await(b.path, fmt.Sprintf("the ledger %+v", want), func(s site.Status) bool { return s.State == "good" && s.Ledger == want })
}
