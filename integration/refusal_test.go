//go:build cgo

package integration_test

import (
	"encoding/json"
	"strconv"
	"strings"
	"testing"

	"penstock/integration/history"
	"penstock/integration/service"
	"penstock/integration/site"
	"penstock/integration/witness"
	"penstock/pkg/client"
)

// permissions is a broker whose operator can refuse a topic.
type permissions interface {
	DenyWrites(topic string)
	AllowWrites(topic string)
}

// forEachBroker runs a test against Kafka and Mosquitto, which both take messages of up to about 1 MB.
func forEachBroker(t *testing.T, test func(t *testing.T, out outlet, broker permissions, topic string)) {
	t.Parallel()
	t.Run("Kafka", func(t *testing.T) {
		t.Parallel()
		kafka := cluster.Get(t)
		topic := kafka.NewTopic(1)
		test(t, kafkaOutlet(corePath, kafka, topic), kafka, topic)
	})
	t.Run("Mosquitto", func(t *testing.T) {
		t.Parallel()
		mosquitto := service.StartMosquitto(t, "max_packet_size 1000000")
		test(t, mqttOutlet(corePath, mosquitto, "plant"), mosquitto, "plant")
	})
}

func TestPointsWaitWhileTheBrokerDeniesPermission(t *testing.T) {
	forEachBroker(t, func(t *testing.T, out outlet, broker permissions, topic string) {
		const before, total = 100, 2000
		p := startPlant(t, out.buffer).watch(out)
		p.push(witness.Readings(0, before)...)
		p.Verify(out.path, history.Allow{})

		broker.DenyWrites(topic)
		p.push(witness.Readings(before, total)...)
		status := p.await(out.path, "several refusals", func(s site.Status) bool { return s.State == "bad" && s.ScriptErrorCount >= 3 })
		wantText(t, status.LastError, topic, "permission denied")
		if want := (site.Ledger{Accepted: total, Delivered: before, Queued: total - before}); status.Ledger != want {
			t.Errorf("the ledger is %+v, want %+v", status.Ledger, want)
		}
		if got := p.SoFar(out.path, history.Allow{}).Distinct; got != before {
			t.Errorf("the broker has %d readings, want %d", got, before)
		}

		// Only the journal outlasts this, so what arrives later was not released.
		p.core.Kill()
		p.connector.Kill()
		must(t, p.core.Start())
		must(t, p.connector.Start())
		p.await(out.path, "another refusal", func(s site.Status) bool { return s.State == "bad" })

		broker.AllowWrites(topic)
		p.Verify(out.path, crashes(1))
	})
}

func TestMessageTooLargeForTheBrokerIsSetAside(t *testing.T) {
	forEachBroker(t, func(t *testing.T, out outlet, _ permissions, _ string) {
		p := startPlant(t, out.buffer).watch(out)
		large := strings.Repeat("x", 2<<20)
		small := witness.Readings(0, 2)
		p.push(small[0], client.Point{Item: "report", Value: large, Time: small[0].Time}, small[1])
		p.awaitLedger(out.buffer, site.Ledger{Accepted: 3, Delivered: 2, SetAside: 1})
		p.Verify(out.path, history.Allow{SetAside: 1})

		// The host has custody now, so the entry must outlast its crash.
		p.core.Kill()
		must(t, p.core.Start())
		p.awaitLedger(out.buffer, site.Ledger{Accepted: 3, Delivered: 2, SetAside: 1})
		type entry struct {
			ID                      uint64
			Source, Reason, Payload string
		}
		var list []entry
		p.query(&list, "aside", "list", out.path)
		if len(list) != 1 || list[0].Source != connectorPath {
			t.Fatalf("the list is %+v, want one entry from %s", list, connectorPath)
		}
		wantText(t, list[0].Reason, "large")
		var shown entry
		p.query(&shown, "aside", "show", out.path, strconv.FormatUint(list[0].ID, 10))
		if !strings.HasSuffix(shown.Payload, " "+large) {
			t.Errorf("the entry's payload of %d bytes does not end in the value", len(shown.Payload))
		}
	})
}

func (p *plant) query(into any, args ...string) {
	p.t.Helper()
	text, err := p.Ctl(append(args, "-o", "json")...)
	must(p.t, err)
	must(p.t, json.Unmarshal([]byte(text), into))
}
