//go:build cgo

package integration_test

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"penstock/integration/history"
	"penstock/integration/python"
	"penstock/integration/service"
	"penstock/integration/site"
	"penstock/integration/witness"
	"penstock/pkg/client"
	"penstock/pkg/payload/registry/registrytest"
)

// startPublishers starts a plant whose connector's points go to publishers on the local core, given as YAML by name.
func startPublishers(t *testing.T, publishers map[string]string) *plant {
	t.Helper()
	p := startMaster(t)
	var stores []string
	text := "objects:\n"
	for name, properties := range publishers {
		stores = append(stores, corePath+"/"+name)
		text += fmt.Sprintf("  - {path: %s/%s, kind: Publisher, processing: {retry_latency: 200ms}, %s}\n", corePath, name, properties)
	}
	must(t, p.Apply(text+fmt.Sprintf(`  - {path: %s, kind: LocalCore, data_store_sets: [{name: cloud, stores: [%s]}]}
  - {path: %s, kind: Connector, archive: cloud}
  - {path: %[3]s/Pump, kind: Folder, isa95: {level: unit}}`, corePath, strings.Join(stores, ", "), connectorPath)))
	p.joinCore()
	p.joinConnector()
	return p
}

// decoding is a job for the script that decodes with Python's clients.
type decoding struct {
	Decoder  string   `json:"decoder"`
	Schema   string   `json:"schema"`
	URL      string   `json:"url"`
	Login    string   `json:"login"`
	Messages [][]byte `json:"messages"`
}

// decode gives the messages of each job as JSON, with each float as the hex of its bits.
func decode(t *testing.T, jobs ...decoding) (results [][]json.RawMessage) {
	t.Helper()
	input, err := json.Marshal(jobs)
	must(t, err)
	must(t, json.Unmarshal(python.Run(t, "../pkg/payload/testdata/decode.py", input), &results))
	return results
}

func TestEachFormatAndEncodingReachesEachBroker(t *testing.T) {
	t.Parallel()
	const custom = `format: avro, avro: {schema: '{"type":"record","name":"R","fields":[{"name":"unit","type":["null","string"]},{"name":"v","type":["double","string"]}]}', ` +
		`mapping: [{field: unit, source: hierarchy, level: work_unit}, {field: v, source: value}]}`
	bits := fmt.Sprintf(`"%016x"`, math.Float64bits(12.5))
	type format struct {
		properties, decoder string
		messages            int
		want                []string
	}
	formats := []format{
		{"format: kura_protobuf", "kura", 1, []string{`"double": ` + bits, `"string": "open"`, `"timestamp": 1700000000000`}},
		{"format: kura_json", "json", 1, []string{`/Pump/flow": ` + bits, `"sentOn": 1700000000000`}},
		{"format: kura_raw, kura: {body: " + connectorPath + "/Pump/state}", "", 1, []string{"open"}},
	}
	for _, encoding := range []string{"json", "single_object", "registry"} {
		formats = append(formats,
			format{"encoding: " + encoding, encoding, 1, []string{`/Pump/flow", "value": ` + bits, `"value": "open"`, "2023-11-14T22:13:20Z"}},
			format{"batched: false, encoding: " + encoding, encoding, 2, []string{`"value": ` + bits, `"value": "open"`}},
			format{"format: isa95, encoding: " + encoding, encoding, 2, []string{`"workUnit": "Pump"`, `"value": ` + bits, `"dataType": "STRING"`}},
			format{custom + ", encoding: " + encoding, encoding, 2, []string{`{"unit": "Pump", "v": ` + bits, `"v": "open"`}})
	}

	type path struct {
		format
		name, registry string
		read           func() []string
	}
	k, m := cluster.Get(t), service.StartMosquitto(t)
	var paths []path
	publishers := map[string]string{}
	for i, f := range formats {
		topic, name := k.NewTopic(1), fmt.Sprint("K", i)
		publishers[name] = fmt.Sprintf("%s, sink: {kafka: {bootstrap_servers: %q, topic: %s}}", f.properties, k.Address, topic)
		if paths = append(paths, path{f, name, "", kafkaOutlet("", k, topic).read}); f.decoder == "registry" {
			url := registrytest.Start(t, registrytest.Options{Username: "key", Password: "secret"}).URL
			publishers[name] = strings.TrimSuffix(publishers[name], "}}") + fmt.Sprintf(", schema_registry: {url: %q, username: key, password: secret}}}, subject: plant-value", url)
			paths[len(paths)-1].registry = url
			continue
		}
		out, name := mqttOutlet("", m, topic), fmt.Sprint("M", i)
		if publishers[name] = f.properties + ", sink: " + out.sink; f.decoder == "kura" {
			publishers[name] += ", kura: {gzip: false}"
		}
		paths = append(paths, path{f, name, "", out.read})
	}
	p, at := startPublishers(t, publishers), time.Unix(1_700_000_000, 0)
	must(t, p.client().Push(t.Context(), client.Point{Item: "Pump/flow", Value: 12.5, Time: at}, client.Point{Item: "Pump/state", Value: "open", Time: at}))

	var jobs []decoding
	for _, path := range paths {
		store, job := corePath+"/"+path.name, decoding{Decoder: path.decoder, URL: path.registry, Login: "key:secret"}
		ledger := site.Ledger{Accepted: 2, Delivered: 2}
		if path.decoder == "" {
			ledger.Delivered, ledger.Filtered, job.Decoder = 1, 1, "json"
		}
		p.awaitLedger(buffer{path: store}, ledger)
		job.Schema, _ = p.Ctl("schema", store) // Kura has none
		for _, message := range path.read() {
			if path.decoder == "" {
				message = `"` + message + `"`
			}
			job.Messages = append(job.Messages, []byte(message))
		}
		jobs = append(jobs, job)
	}
	for i, messages := range decode(t, jobs...) {
		if len(messages) != paths[i].messages {
			t.Errorf("%s, with %s, sent %d messages", paths[i].name, paths[i].properties, len(messages))
		}
		wantText(t, fmt.Sprintf("%s", messages), paths[i].want...)
	}
}

func TestKeysAndTheTopicsSizeLimit(t *testing.T) {
	t.Parallel()
	k := cluster.Get(t)
	small, single, once := k.NewTopic(1, "max.message.bytes=2000"), k.NewTopic(1), k.NewTopic(1, "max.message.bytes=2000")
	latest := k.NewTopic(1, "max.message.bytes=2000")
	p := startPublishers(t, map[string]string{
		"Small":  "sink: " + kafkaBuffer("", k, small).sink,
		"Single": "batched: false, sink: " + kafkaBuffer("", k, single).sink,
		"Once":   "exactly_once: true, sink: " + kafkaBuffer("", k, once).sink,
		"Latest": "exactly_once: true, schedule: {interval: 50ms, latest_value_only: true}, sink: " + kafkaBuffer("", k, latest).sink,
	})
	points := append(witness.Readings(0, 100), client.Point{Item: "photo", Value: base64.StdEncoding.EncodeToString(make([]byte, 2000))})
	must(t, p.client().Push(t.Context(), points...))

	p.awaitLedger(buffer{path: corePath + "/Latest"}, site.Ledger{Accepted: 101, Delivered: 1, Filtered: 99, SetAside: 1})
	wantText(t, fmt.Sprint(kafkaOutlet("", k, latest).read()), fmt.Sprint(`[{"values":[{"id":"`, connectorPath, `/temperature","value":`, points[99].Value, ","))
	p.awaitLedger(buffer{path: corePath + "/Single"}, site.Ledger{Accepted: 101, Delivered: 101})
	if records := k.Consume(single); len(records) != 101 || string(records[100].Key) != connectorPath+"/photo" {
		t.Errorf("%d records, of which the first has the key %s", len(records), records[0].Key)
	}
	for name, topic := range map[string]string{"Small": small, "Once": once} {
		store := buffer{path: corePath + "/" + name}
		p.awaitLedger(store, site.Ledger{Accepted: 101, Delivered: 100, SetAside: 1})
		if records := k.Consume(topic); len(records) > 10 || string(records[0].Key) != connectorPath {
			t.Errorf("%d records, of which the first has the key %s", len(records), records[0].Key)
		}
		for _, args := range [][]string{{"set", store.path, "sink.kafka.topic=" + single}, {"aside", "replay", store.path}} {
			_, err := p.Ctl(args...)
			must(t, err)
		}
		p.awaitLedger(store, site.Ledger{Accepted: 101, Delivered: 101})
	}
	if records := k.Consume(single); len(records) != 103 {
		t.Errorf("the replays made %d records", len(records)-101)
	}
}

func TestQoSZeroLosesButNeverRepeats(t *testing.T) {
	t.Parallel()
	k := cluster.Get(t)
	topic := k.NewTopic(1)
	out := kafkaOutlet(corePath, k, topic)
	p, read := startPublishers(t, map[string]string{"ToKafka": "qos: 0, sink: " + out.sink}), out.read
	out.read = func() []string { return witness.Published(t, read()) }
	w, c := p.watch(out), p.client()

	k.DenyWrites(topic)
	must(t, w.Push(t.Context(), c, w.target, witness.Readings(0, 10)...))
	p.await(out.path, "the loss", func(s site.Status) bool { return s.Ledger.Dropped == 10 })
	wantText(t, p.core.Log(), "one send at QoS 0 failed", "count=10")
	k.AllowWrites(topic)
	must(t, w.Push(t.Context(), c, w.target, witness.Readings(10, 20)...))
	w.Verify(out.path, history.Allow{Dropped: 10})

	w.Forget()
	load := w.StartLoad(c, w.target, 10)
	for range 3 {
		sent := uint64(20 + load.Sent())
		p.await(out.path, "progress", func(s site.Status) bool { return s.Ledger.Delivered > sent })
		p.core.Kill()
		must(t, p.core.Start())
	}
	load.Stop()
	p.await(out.path, "the end", func(s site.Status) bool { return s.Ledger.Queued == 0 })
	w.SoFar(out.path, history.Allow{})
}
