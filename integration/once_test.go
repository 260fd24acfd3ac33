//go:build cgo

package integration_test

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"penstock/integration/history"
	"penstock/integration/service"
	"penstock/integration/site"
	"penstock/integration/witness"
	"penstock/pkg/client"
)

// onceOnly is a master of three nodes and a connector, whose points go to a publisher with exactly_once.
type onceOnly struct {
	*replicated
	// at is where the publisher is now.
	at string
	// losing has Kafka's answer to the next commit lost, which lost then tells of.
	losing atomic.Bool
	lost   chan struct{}
}

func startOnceOnly(t *testing.T) *onceOnly {
	k := cluster.Get(t)
	topic := k.NewTopic(3)
	o := &onceOnly{at: site.MasterPath + "/Once", lost: make(chan struct{}, 1)}
	k.StartRelay(func(apiKey int) service.Fate {
		if apiKey != service.EndTxn || !o.losing.CompareAndSwap(true, false) {
			return service.Pass
		}
		o.lost <- struct{}{}
		return service.LoseAnswer
	})
	o.replicated = &replicated{plant: startMaster(t), Witness: witness.New(t), out: kafkaOutlet("", k, topic), away: map[*site.Node]bool{}}
	must(t, o.Apply(fmt.Sprintf(`objects:
  - {path: %s, kind: Core, archive: central, data_store_sets: [{name: central, stores: [%s]}]}
  - path: %[2]s
    kind: Publisher
    exactly_once: true
    bad_quality: {override: do_not_send}
    processing: {retry_latency: 200ms}
    sink: {kafka: {bootstrap_servers: %q, topic: %s, key: "{parent}"}}
  - {path: %s, kind: Connector, archive: central}`, site.MasterPath, o.at, k.RelayedAddress, topic, feederPath)))
	o.Watch(o.out.path, witness.Store{Messages: func() []string { return witness.Published(t, o.out.read()) }, Ledger: o.currentLedger})
	o.members = []*site.Node{o.Master}
	o.addMember(o.Master)
	o.addMember(o.Master)
	var err error
	o.connector, err = o.JoinConnector(feederPath, "--join", o.ctl("token", feederPath))
	must(t, err)
	return o
}

func (o *onceOnly) currentLedger() (history.Ledger, error) {
	status, err := o.present()[0].Status(o.at)
	if err == nil && (status.Stale || status.State != "good") {
		err = fmt.Errorf("the status is %+v", status)
	}
	return status.Ledger, err
}

// publishing waits until all that has been accepted by now is delivered.
func (o *onceOnly) publishing() {
	o.t.Helper()
	accepted := o.Accepted(o.out.path)
	waitFor(o.t, "the publisher to catch up", func() error {
		ledger, err := o.currentLedger()
		if err == nil && ledger.Delivered <= accepted {
			err = fmt.Errorf("the ledger is %+v", ledger)
		}
		return err
	})
}

// inDoubt returns when a transaction is committed, and its host has not heard so.
func (o *onceOnly) inDoubt() {
	o.t.Helper()
	o.publishing()
	o.losing.Store(true)
	waitFor(o.t, "a commit", func() error {
		select {
		case <-o.lost:
			return nil
		default:
			return fmt.Errorf("%s has made none", o.at)
		}
	})
}

func TestExactlyOnceAcrossKillsMovesAndFailover(t *testing.T) {
	t.Parallel()
	o := startOnceOnly(t)
	var loads []*witness.Load
	for _, n := range []*site.Node{o.connector, o.members[0], o.members[2]} {
		c, err := n.Client()
		must(t, err)
		t.Cleanup(func() { c.Close() })
		loads = append(loads, o.StartLoad(c, witness.Target{Source: o.source(n), Stores: []string{o.out.path}}, 1))
	}
	crash := func(n *site.Node) {
		o.kill(n)
		o.leader()
		o.start(n)
	}
	move := func(to string) {
		o.ctl("mv", o.at, to)
		o.at = to
	}

	o.inDoubt()
	crash(o.leader())
	o.publishing()
	crash(o.connector)

	o.inDoubt() // the deposed leader wakes with points in hand
	leader := o.leader()
	o.pause(leader)
	o.leader()
	o.resume(leader)

	o.inDoubt()
	move(feederPath + "/Once")
	o.inDoubt()
	crash(o.connector) // host and source at once
	o.publishing()
	move(site.MasterPath + "/Again")
	o.publishing()

	for _, load := range loads {
		load.Stop()
	}
	t.Logf("%+v", o.Verify(o.out.path, history.Allow{}))
}

func TestAPublisherThatTakesOverATransactionalIDSendsItsOwnPoints(t *testing.T) {
	t.Parallel()
	k := cluster.Get(t)
	topics := map[string]string{"Old": k.NewTopic(1), "New": k.NewTopic(1)}
	to := func(name string) string {
		return fmt.Sprintf("exactly_once: true, sink: {kafka: {bootstrap_servers: %q, topic: %s}}", k.Address, topics[name])
	}
	id := topics["Old"]
	p := startPublishers(t, map[string]string{"Old": to("Old") + ", transactions: {id: " + id + "}", "New": to("New") + ", enabled: false"})
	published := func(name string) {
		t.Helper()
		waitFor(t, name+" to publish", func() error {
			status, err := p.Status(corePath + "/" + name)
			// Consumers see a commit only a moment after its answer.
			if sent := len(k.Consume(topics[name])); err == nil && (status.Ledger.Delivered != 1 || sent != 1) {
				err = fmt.Errorf("it has sent %d records, and the status is %+v", sent, status)
			}
			return err
		})
	}
	c, err := p.connector.Client()
	must(t, err)
	defer c.Close()
	must(t, c.Push(t.Context(), client.Point{Item: "flow", Value: 1}))
	published("Old")

	takeOver := []string{"set", corePath + "/New", "transactions.id=" + id, "enabled=true"}
	if _, err := p.Ctl(takeOver...); err == nil || !strings.Contains(err.Error(), "/Old has this id too") {
		t.Errorf("sharing the id gave %v", err)
	}
	p.ctl("set", corePath+"/Old", "exactly_once=false")
	p.ctl(takeOver...)
	published("New")
}
