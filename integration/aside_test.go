//go:build cgo

package integration_test

import (
	"fmt"
	"strings"
	"testing"

	ck "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"penstock/integration/history"
	"penstock/integration/service"
	"penstock/integration/site"
	"penstock/integration/witness"
	"penstock/pkg/client"
)

func TestAPointTooLargeForKafkaIsSetAsideByNameAndReplayed(t *testing.T) {
	t.Parallel()
	kafka := cluster.Get(t)
	topic := kafka.NewTopic(1, "max.message.bytes=1000000")
	out := kafkaOutlet(corePath, kafka, topic)
	p := startPlant(t, out.buffer).watch(out)
	small := witness.Readings(0, 2)
	large := client.Point{Item: "report", Value: strings.Repeat("0123456789", 200_000), Time: small[0].Time}
	p.push(small[0], large, small[1])
	p.awaitLedger(out.buffer, site.Ledger{Accepted: 3, Delivered: 2, SetAside: 1})
	p.Verify(out.path, history.Allow{SetAside: 1})

	replay := func() error { _, err := p.Ctl("aside", "replay", out.path); return err }
	wantText(t, fmt.Sprint(replay()), "the producer's message.max.bytes")
	p.must(p.Ctl("set", out.path, "sink.kafka.compression=none", `sink.kafka.properties={"message.max.bytes": "4000000"}`)) // a topic limits compressed sizes
	wantText(t, fmt.Sprint(replay()), "the topic's max.message.bytes")
	var entries []struct {
		Item, Reason string
		Epoch        uint64
		SafID        uint64 `json:"saf_id"`
	}
	p.query(&entries, "aside", "list", out.path)
	if len(entries) != 1 || entries[0].Item != connectorPath+"/report" || !strings.Contains(entries[0].Reason, "too large") {
		t.Fatalf("the entries are %+v", entries)
	}

	raiseLimit(t, kafka, topic, "4000000")
	waitFor(t, "the broker to apply the limit", replay)
	p.core.Kill()
	must(t, p.core.Start())
	p.awaitLedger(out.buffer, site.Ledger{Accepted: 3, Delivered: 3})

	// A replay is out of order on purpose, which the history would not pass.
	messages := out.read()
	last, err := witness.Parse(messages[len(messages)-1])
	must(t, err)
	want := history.Receipt{Source: connectorPath, Epoch: entries[0].Epoch, SafID: entries[0].SafID, Point: witness.Recorded([]client.Point{large})[0]}
	if p.query(&entries, "aside", "list", out.path); len(messages) != 3 || last[0].Receipt != want || len(entries) > 0 {
		t.Errorf("Kafka has %d messages, the last %v, and %+v are set aside; want 3, %v and none", len(messages), last[0], entries, want)
	}
}

func raiseLimit(t *testing.T, kafka *service.Kafka, topic, bytes string) {
	admin, err := ck.NewAdminClient(&ck.ConfigMap{"bootstrap.servers": kafka.Address})
	must(t, err)
	defer admin.Close()
	limit := ck.ConfigEntry{Name: "max.message.bytes", Value: bytes, IncrementalOperation: ck.AlterConfigOpTypeSet}
	results, err := admin.IncrementalAlterConfigs(t.Context(), []ck.ConfigResource{{Type: ck.ResourceTopic, Name: topic, Config: []ck.ConfigEntry{limit}}})
	must(t, err)
	if results[0].Error.Code() != ck.ErrNoError {
		t.Fatal(results[0].Error)
	}
}
