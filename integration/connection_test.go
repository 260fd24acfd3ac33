//go:build cgo

package integration_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"penstock/integration/history"
	"penstock/integration/service"
	"penstock/integration/site"
	"penstock/integration/witness"
	"penstock/pkg/client"
	"penstock/pkg/payload/registry/registrytest"
)

func (p *plant) ctl(args ...string) string {
	p.t.Helper()
	out, err := p.Ctl(args...)
	must(p.t, err)
	return out
}

// refuses runs ctl, which must fail with these parts in its error.
func (p *plant) refuses(args []string, parts ...string) {
	p.t.Helper()
	out, err := p.Ctl(args...)
	if err == nil {
		p.t.Fatalf("ctl %v succeeded: %s", args, out)
	}
	wantText(p.t, err.Error(), parts...)
}

func holds(t *testing.T, n *site.Node, secret string) (found bool) {
	must(t, filepath.WalkDir(n.Data, func(path string, _ fs.DirEntry, _ error) error {
		content, _ := os.ReadFile(path) // a folder has none, and a segment may be gone
		found = found || bytes.Contains(content, []byte(secret))
		return nil
	}))
	return found
}

func TestStoresFollowTheirConnection(t *testing.T) {
	t.Parallel()
	const connection, moved, script, publisher = connectorPath + "/Kafka", site.MasterPath + "/Shared/Kafka", corePath + "/Script", corePath + "/Out"
	k, w := cluster.Get(t), witness.New(t)
	topics, p := []string{k.NewTopic(1), k.NewTopic(1)}, startPlant(t)
	must(t, p.Apply(fmt.Sprintf(`objects:
  - {path: %[1]s, kind: Buffer, script: %[2]q, processing: {retry_latency: 200ms}, sink: {kafka: {connection: %[3]s, topic: %[4]s}}}
  - {path: %[5]s, kind: Publisher, exactly_once: true, processing: {retry_latency: 200ms}, sink: {kafka: {connection: %[3]s, topic: %[6]s}}}
  - {path: %[7]s, kind: LocalCore, data_store_sets: [{name: cloud, stores: [%[1]s, %[5]s]}]}
  - {path: %[8]s, kind: Connector, archive: cloud}
  - path: %[3]s
    kind: Connection
    kafka:
      {bootstrap_servers: %[9]q, timeout: 5s, security_protocol: sasl_ssl, sasl: {username: %[10]s, password: %[11]s},
       tls: {ca: %[12]q, cert_file: %[13]q, key: "${file:%[14]s}"}}`,
		script, witness.Script, connection, topics[0], publisher, topics[1], corePath, connectorPath,
		service.FreeAddress(t), service.Username, service.Password, k.Certificate.Cert, k.Certificate.CertFile, k.Certificate.KeyFile)))
	if holds(t, p.connector, service.Password) || !holds(t, p.core, service.Password) {
		t.Error("the password belongs with the stores' host, and not with the component above the connection")
	}
	stores, c, pushed := []string{script, publisher}, p.client(), 0
	push := func() {
		must(t, w.Push(t.Context(), c, witness.Target{Source: connectorPath, Stores: stores}, witness.Readings(pushed, pushed+500)...))
		pushed += 500
	}
	awaitHeld := func(cause string) {
		for _, store := range stores {
			p.await(store, cause, func(s site.Status) bool {
				return s.State == "bad" && s.Ledger.Queued == 500 && strings.Contains(s.LastError, cause)
			})
		}
	}
	awaitDelivered := func() {
		for _, store := range stores {
			p.awaitLedger(buffer{path: store}, site.Ledger{Accepted: uint64(pushed), Delivered: uint64(pushed)})
		}
	}

	push()
	awaitHeld("kafka")
	p.refuses([]string{"check", connection}, "1 of 1 failed", "refused")
	p.ctl("set", connection, "kafka.bootstrap_servers="+k.SecureAddress, "kafka.timeout=30s")
	awaitDelivered()
	wantText(t, p.ctl("check", connection), "ok", "from "+corePath, "reached 1 of 1 brokers")
	wantText(t, p.ctl("check", publisher), topics[1])

	p.refuses([]string{"set", connection, "kafka.acks=leader"}, publisher+" uses it", "exactly_once")
	p.refuses([]string{"set", connection, `kafka.properties={"lingo.ms": "1"}`}, connection+": kafka", "lingo.ms")
	p.refuses([]string{"set", script, "sink.kafka.connection=" + connection + "a"}, "the nearest for kafka is "+connection)
	p.refuses([]string{"set", script, "sink.kafka.bootstrap_servers=" + k.Address}, "cannot stand beside connection")
	p.refuses([]string{"rm", connection}, "is in use by")

	p.ctl("disable", connection)
	push()
	awaitHeld(connection + " is disabled")
	p.ctl("mv", connection, moved)
	awaitHeld(moved + " is disabled")
	p.ctl("enable", moved)
	awaitDelivered()
	must(t, p.Apply(p.ctl("export")))

	p.ctl("set", moved, "kafka.sasl.password=wrong")
	p.refuses([]string{"check", script}, "password")

	ledger := func() (site.Ledger, error) { return site.Ledger{Accepted: 1000, Delivered: 1000}, nil } // as awaited above
	w.Watch(script, witness.Store{Ledger: ledger, Messages: kafkaOutlet("", k, topics[0]).read})
	w.Watch(publisher, witness.Store{Ledger: ledger, Messages: func() []string { return witness.Published(t, kafkaOutlet("", k, topics[1]).read()) }})
	for _, store := range stores {
		w.Verify(store, history.Allow{})
	}
}

func TestCheckTriesAnMQTTConnectionFromEachHost(t *testing.T) {
	t.Parallel()
	const connection = corePath + "/Broker"
	m, p, password := service.StartMosquitto(t), startPlant(t), filepath.Join(t.TempDir(), "password")
	subscriber := m.Subscribe("plant/#")
	p.ctl("create", "Connection", connection, "mqtt.broker="+m.SecureURL, "mqtt.username="+service.Username, "mqtt.password=${file:"+password+"}",
		"mqtt.tls.ca_file="+m.Certificate.CertFile, "mqtt.tls.cert_file="+m.Certificate.CertFile, "mqtt.tls.key_file="+m.Certificate.KeyFile)
	check := []string{"check", connection}
	p.refuses(check, "mqtt.password", "the secret's file on the host")
	must(t, os.WriteFile(password, []byte("wrong"), 0o600))
	p.refuses(check, "check username and password")
	must(t, os.WriteFile(password, []byte(service.Password), 0o600))
	hosts := func(want ...string) {
		t.Helper()
		var findings []struct {
			Host string
			OK   bool
		}
		must(t, json.Unmarshal([]byte(p.ctl("check", connection, "-o", "json")), &findings))
		var got []string
		for _, f := range findings {
			if f.OK {
				got = append(got, f.Host)
			}
		}
		if !slices.Equal(got, want) {
			t.Errorf("it works from %v, want %v", got, want)
		}
	}
	hosts(corePath)

	stores := []string{site.MasterPath + "/Out", connectorPath + "/Out"}
	for i, store := range stores {
		p.ctl("create", "Publisher", store, "sink.mqtt.connection="+connection, fmt.Sprint("sink.mqtt.topic=plant/", i))
	}
	hosts(site.MasterPath, connectorPath)
	p.ctl("set", corePath, fmt.Sprintf(`data_store_sets=[{"name": "cloud", "stores": [%q, %q]}]`, stores[0], stores[1]))
	p.ctl("set", connectorPath, "archive=cloud")
	must(t, p.client().Push(t.Context(), client.Point{Item: "flow", Value: 12.5}))
	for _, store := range stores {
		p.awaitLedger(buffer{path: store}, site.Ledger{Accepted: 1, Delivered: 1})
	}
	if got := subscriber.Messages(); len(got) != 2 {
		t.Errorf("the broker got %v", got)
	}

	p.stop(p.connector)
	p.refuses(check, "1 of 2 failed", connectorPath)
	p.refuses([]string{"check", corePath}, "nothing to try")
}

func TestAScriptEncodesThroughTheRegistry(t *testing.T) {
	t.Parallel()
	const connection, store = site.MasterPath + "/Kafka", corePath + "/Script"
	k, w, registry := cluster.Get(t), witness.New(t), registrytest.Start(t, registrytest.Options{})
	topic, p := k.NewTopic(1), startPlant(t)
	must(t, p.Apply(fmt.Sprintf(`objects:
  - {path: %s, kind: Connection, kafka: {bootstrap_servers: %q, message_max_bytes: 4000, schema_registry: {url: %q}}}
  - {path: %s, kind: LocalCore, data_store_sets: [{name: cloud, stores: [%s]}]}
  - {path: %s, kind: Connector, archive: cloud}
  - {path: %s/Twin, kind: Publisher, sink: {kafka: {connection: %[1]s, topic: unused}}}
  - path: %[5]s
    kind: Buffer
    processing: {retry_latency: 200ms}
    sink: {kafka: {connection: %[1]s, topic: %[8]s}}
    script: |
      local iter, sink = ...
      local ok, err, context = sink:SEND(iter:encode{subject = "plant-value"})
      if context.last_id then iter:ack(context.last_id) end
      assert(ok, err)`, connection, k.Address, registry.URL, corePath, store, connectorPath, corePath, topic)))
	c := p.client()

	registry.SetDown(true)
	must(t, w.Push(t.Context(), c, witness.Target{Source: connectorPath, Stores: []string{store}}, witness.Readings(0, 500)...))
	must(t, c.Push(t.Context(), client.Point{Item: "report", Value: strings.Repeat("x", 5000)}))
	held := p.await(store, "the registry's failure", func(s site.Status) bool { return s.State == "bad" && s.Ledger.Queued == 501 })
	if wantText(t, held.LastError, "registry"); len(held.Warnings) > 0 {
		t.Errorf("no point is to blame, but the warnings are %q", held.Warnings)
	}
	p.refuses([]string{"check", store}, "1 of 2 failed", "schema registry")
	registry.SetDown(false)
	p.awaitLedger(buffer{path: store}, site.Ledger{Accepted: 501, Delivered: 500, SetAside: 1})

	job := decoding{Decoder: "registry", Schema: p.ctl("schema", corePath+"/Twin"), URL: registry.URL, Login: "any:one"}
	for _, record := range k.Consume(topic) {
		job.Messages = append(job.Messages, record.Value)
	}
	w.Receive(store, receiptsOf(t, decode(t, job)[0])...)
	must(t, w.Check(store, site.Ledger{Accepted: 500, Delivered: 500}, history.Allow{}))

	p.ctl("set", connection, "kafka.message_max_bytes=1MB")
	p.ctl("aside", "replay", store)
	if records := k.Consume(topic); len(job.Messages) < 2 || len(records) != len(job.Messages)+1 || len(records[len(records)-1].Value) < 5000 {
		t.Errorf("there were %d records, and %d after the replay", len(job.Messages), len(records))
	}
}
