//go:build cgo

package integration_test

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math"
	"path"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"penstock/integration/history"
	"penstock/integration/service"
	"penstock/integration/site"
	"penstock/integration/witness"
	"penstock/pkg/payload/registry/registrytest"
	"penstock/pkg/vqt"
)

func TestAPublisherFramesForTheRegistryOfEachCluster(t *testing.T) {
	t.Parallel()
	const store = corePath + "/Out"
	k := cluster.Get(t)
	topic := k.NewTopic(1)
	first := service.StartKafka(t)
	first.CreateTopic(topic, 1)
	addresses, ids := []string{first.Address, k.Address}, []int{7, 900}
	registries := []*registrytest.Server{registrytest.Start(t, registrytest.Options{FirstID: ids[0]}), registrytest.Start(t, registrytest.Options{FirstID: ids[1]})}
	p := startPublishers(t, map[string]string{"Out": fmt.Sprintf(`subject: plant-value, sink: {kafka: {bootstrap_servers: %q, topic: %s, timeout: 8s, schema_registry: {url: %q},
      failover: {bootstrap_servers: %q, schema_registry: {url: %q}, return_to_online: 200ms}}}`, addresses[0], topic, registries[0].URL, addresses[1], registries[1].URL)})
	w, c, pushed := witness.New(t), p.client(), 0
	push := func() site.Ledger {
		must(t, w.Push(t.Context(), c, witness.Target{Source: connectorPath, Stores: []string{store}}, witness.Readings(pushed, pushed+100)...))
		pushed += 100
		return site.Ledger{Accepted: uint64(pushed), Delivered: uint64(pushed)}
	}

	registries[0].SetDown(true)
	ledger := push()
	wantText(t, p.await(store, "the registry's failure", func(s site.Status) bool { return s.State == "bad" && s.Ledger.Queued == 100 }).LastError, "registry")
	registries[0].SetDown(false)
	p.awaitLedger(buffer{path: store}, ledger)
	first.Kill()
	p.awaitLedger(buffer{path: store}, push())
	first.Start()
	waitFor(t, "the return", func() error {
		if wantLog := "returned to its first cluster"; !strings.Contains(p.core.Log(), wantLog) {
			return fmt.Errorf("the log lacks %q", wantLog)
		}
		return nil
	})
	ledger = push()
	p.awaitLedger(buffer{path: store}, ledger)

	schema, err := p.Ctl("schema", store)
	must(t, err)
	var jobs []decoding
	for i, address := range addresses {
		jobs = append(jobs, decoding{Decoder: "registry", Schema: schema, URL: registries[i].URL, Login: "any:one"})
		for _, record := range service.Consume(t, address, topic) {
			if jobs[i].Messages = append(jobs[i].Messages, record.Value); int(binary.BigEndian.Uint32(record.Value[1:])) != ids[i] {
				t.Fatalf("cluster %d has a record that starts with %x", i, record.Value[:5])
			}
		}
	}
	decoded := decode(t, jobs...)
	if len(decoded[0]) < 2 || len(decoded[1]) == 0 {
		t.Fatalf("the clusters have %d and %d records", len(decoded[0]), len(decoded[1]))
	}
	receipts := [2][]history.Receipt{receiptsOf(t, decoded[0]), receiptsOf(t, decoded[1])}
	w.Receive(store, slices.Concat(receipts[0][:100], receipts[1], receipts[0][100:])...)
	must(t, w.Check(store, ledger, history.Allow{Repeats: 200})) // what was in flight at a change may reach both
}

func receiptsOf(t *testing.T, messages []json.RawMessage) (receipts []history.Receipt) {
	for _, message := range messages {
		var batch struct {
			Values []struct {
				ID, Value string
				Timestamp time.Time
			}
		}
		must(t, json.Unmarshal(message, &batch))
		for _, p := range batch.Values {
			bits, err := strconv.ParseUint(p.Value, 16, 64)
			must(t, err)
			point := history.Point{Item: path.Base(p.ID), Value: vqt.FloatValue(math.Float64frombits(bits)), Time: p.Timestamp.UnixNano()}
			receipts = append(receipts, history.Receipt{Source: path.Dir(p.ID), SafID: uint64(p.Timestamp.Unix()), Point: point})
		}
	}
	return receipts
}
