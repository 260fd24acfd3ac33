//go:build cgo

package integration_test

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	ck "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"penstock/integration/service"
	"penstock/integration/site"
	"penstock/pkg/payload/registry"
	"penstock/pkg/payload/registry/registrytest"
)

func TestKafkaInputSetsAsideWrongTypesAndSkipsTombstones(t *testing.T) {
	t.Parallel()
	in, server := startIntake(t, 1), service.StartSMTP(t)
	server.Mute.Store(true)
	in.send("a=\x00\x00\x01\x00", "b=text of 12", "gone=", "a/b=\xff\xff\xff\xfe")
	in.add(inputPath, fmt.Sprintf(`value_type: int, item: "{key}",
      tombstone_email: {server: %q, security: none, from: a@plant.test, to: b@plant.test, interval: 10ms}`, server.Address))
	in.wantSeen("a=256", "b=-2")
	in.awaitCommitted(4)
	in.awaitInput(inputPath, "the counts", func(s intakeStatus) bool {
		return s.State == "good" && s.lags(0) && s.Input.Accepted == 2 && s.Input.SetAside == 1 && s.Input.Skipped == 1 && s.Input.Kafka.Tombstones == 1
	})
	wantText(t, in.must(in.Ctl("aside", "list", inputPath)), "the type int takes 4 bytes, not 10")

	server.Mute.Store(false)
	in.set(inputPath, "value_type=string")
	in.must(in.Ctl("aside", "replay", inputPath))
	in.wantSeen("a=256", "b=-2", `b="text of 12"`)
	waitFor(t, "the mail", func() error {
		if mails := server.Mails(); len(mails) != 1 || !strings.Contains(mails[0].Data, "offset 2") {
			return fmt.Errorf("the server has %+v", mails)
		}
		return nil
	})
	wantText(t, in.must(in.Ctl("check", inputPath)), "has 1 partitions", "group "+in.topic, "smtp")
}

func TestKafkaInputReadsOnlyCommittedTransactions(t *testing.T) {
	t.Parallel()
	in := startIntake(t, 1)
	in.add(inputPath, "item: pump")
	p := in.kafka.NewProducer(in.topic, in.topic)
	for i, commit := range []bool{true, false, true} {
		p.Begin()
		p.Send(recordsOf(fmt.Sprintf(`{"flow": %d, "motor": {"on": true}}`, i))...)
		p.End(commit)
	}
	in.awaitCommitted(6) // with the markers
	in.wantSeen("flow=0", "on=true", "flow=2", "on=true")
	in.awaitInput(inputPath, "no lag", func(s intakeStatus) bool { return s.lags(0) })
}

func TestKafkaInputReplaysOnce(t *testing.T) {
	t.Parallel()
	in, noon := startIntake(t, 1), time.Now().UTC().Truncate(time.Hour).Add(-2*time.Hour)
	in.producer.SendAt(noon.Add(-time.Millisecond), recordsOf("1")...)
	in.producer.SendAt(noon, recordsOf("2")...)
	in.add(inputPath, "item: v, partitions: [0]")
	in.wantSeen("v=1", "v=2")
	in.set(inputPath, "replay_from="+noon.Format(time.DateTime))
	in.wantSeen("v=1", "v=2", "v=2")
	in.Master.Kill()
	must(t, in.Master.Start())
	in.send("3")
	in.awaitCommitted(3)
	// The kill may make the publisher repeat itself, but not its journal.
	if s := in.await(seenPath, "a status", func(site.Status) bool { return true }); s.Ledger.Accepted != 4 {
		t.Errorf("the journal has %d points, want 4", s.Ledger.Accepted)
	}

	// A reset of the group's offsets does not bring the replay back.
	in.must(in.Ctl("disable", inputPath))
	in.awaitPartitions(inputPath, 0)
	in.kafka.SetOffset(in.topic, in.topic, 2)
	in.must(in.Ctl("enable", inputPath))
	in.awaitCommitted(3)
	if s := in.await(seenPath, "the point", func(s site.Status) bool { return s.Ledger.Accepted > 4 }); s.Ledger.Accepted != 5 {
		t.Errorf("the journal has %d points after the reset, want 5", s.Ledger.Accepted)
	}
}

func TestKafkaInputReportsOffsetsOutOfRange(t *testing.T) {
	t.Parallel()
	in := startIntake(t, 1)
	in.send("1", "2", "3", "4")
	in.kafka.SetOffset(in.topic, in.topic, 1)
	in.kafka.DeleteRecords(in.topic, 3)
	in.add(inputPath, "item: v")
	in.awaitInput(inputPath, "the warning", func(s intakeStatus) bool { return s.Input.Kafka.Missed == 2 && s.warns("offsets 1 to 2 were deleted") })
	in.wantSeen("v=4")

	// An operator's reset counts for more than what the journal remembers.
	for i, offset := range []int64{3, 100} {
		in.must(in.Ctl("disable", inputPath))
		in.kafka.SetOffset(in.topic, in.topic, offset)
		in.must(in.Ctl("enable", inputPath))
		in.wantSeen(slices.Repeat([]string{"v=4"}, 2+i)...)
	}
	in.awaitInput(inputPath, "the warning", func(s intakeStatus) bool { return s.warns("offset 100 is beyond its end") })
}

func TestKafkaInputCollects(t *testing.T) {
	t.Parallel()
	in := startIntake(t, 1)
	in.add(inputPath, `item: v, value_type: json, collect: {max_messages: 3, delimiter: ";", condition: "value < 0"}`)
	in.send("1", "2", "wrong", "3", "4", "-5", "6", "7")
	want := []string{`v="1;2;3"`, `v="4;-5"`}
	in.wantSeen(want...)
	in.awaitCommitted(6)
	in.awaitInput(inputPath, "the open collection", func(s intakeStatus) bool { return s.lags(2) })

	// An edit loses nothing of what was collected.
	in.set(inputPath, "collect.return=first")
	in.send("8")
	want = append(want, "v=6")
	in.wantSeen(want...)

	in.set(inputPath, "collect.return=last", "collect.max_wait=1s", "item={key}")
	in.send("a=1", "b=2", "a=3", "a=4", "b=5")
	in.wantSeen(append(want, "a=4", "b=5")...)
	in.awaitCommitted(14)
}

func TestKafkaInputProducesWrites(t *testing.T) {
	t.Parallel()
	in := startIntake(t, 1)
	wantRecords := func(want ...string) {
		t.Helper()
		in.await(inputPath, "the writes", func(s site.Status) bool { return s.Ledger.Queued == 0 })
		var got []string
		for _, r := range in.kafka.Consume(in.topic) {
			got = append(got, string(r.Key)+"="+string(r.Value))
		}
		if !slices.Equal(got, want) {
			t.Fatalf("the topic has %q, want %q", got, want)
		}
	}
	in.add(inputPath, `item: "{key}", value_type: json`)
	in.send("pump=1")
	in.wantSeen("pump=1")

	// Writes wait in the journal for as long as the cluster refuses them.
	in.kafka.DenyWrites(in.topic)
	must(t, in.push("In/pump", "2"))
	must(t, in.push("In/pump/motor/on", "true"))
	in.await(inputPath, "the refusal", func(s site.Status) bool { return s.State == "bad" && s.Ledger.Queued == 2 })
	in.stop(in.Master)
	in.kafka.AllowWrites(in.topic)
	must(t, in.Master.Start())
	records := []string{"pump=1", "pump=2", `pump={"motor":{"on":true}}`}
	wantRecords(records...)
	in.awaitCommitted(3)
	in.wantSeen("pump=1", "pump=2", "on=true")

	in.set(inputPath, "read_only=true")
	wantText(t, fmt.Sprint(in.push("In/pump", "3")), "is read-only", "read_only")

	in.set(inputPath, "read_only=false", "write_only=true", "value_type=short")
	in.awaitPartitions(inputPath, 0)
	in.send("pump=\x00\x07")
	must(t, in.push("In/pump", "70000"))
	must(t, in.push("In/pump", "258"))
	records = append(records, "pump=\x00\x07", "pump=\x01\x02")
	wantRecords(records...)
	in.wantSeen("pump=1", "pump=2", "on=true", "pump=70000", "pump=258")
	in.await(inputPath, "the ledger", func(s site.Status) bool { return s.Ledger == site.Ledger{Accepted: 4, Delivered: 3, SetAside: 1} })

	in.set(inputPath, "value_type=int")
	in.must(in.Ctl("aside", "replay", inputPath))
	wantRecords(append(records, "pump=\x00\x01\x11\x70")...)

	// A removal waits for the last write.
	in.set(inputPath, "write_only=false", "value_type=string", "item=/System/Core/Tags/{key}")
	in.kafka.DenyWrites(in.topic)
	must(t, in.push("Tags/valve", "1"))
	in.must(in.Ctl("rm", inputPath))
	in.awaitInput(inputPath, "the removal", func(s intakeStatus) bool { return s.warns("being removed") && !s.Input.Connected })
	in.kafka.AllowWrites(in.topic)
	waitFor(t, "the input to go", func() error {
		if _, err := in.Ctl("get", inputPath); err == nil {
			return errors.New("it is still there")
		}
		return nil
	})
	if records := in.kafka.Consume(in.topic); string(records[len(records)-1].Key) != "valve" {
		t.Errorf("the topic has %v", records)
	}
}

func TestKafkaInputReadsBothClusters(t *testing.T) {
	t.Parallel()
	in := startIntake(t, 1)
	second, err := ck.NewMockCluster(1)
	must(t, err)
	t.Cleanup(second.Close)
	must(t, second.CreateTopic(in.topic, 1, 1))
	in.add(inputPath, fmt.Sprintf("item: v, partitions: [0], failover: {bootstrap_servers: %q}", second.BootstrapServers()))
	in.send("1")
	in.wantSeen("v=1")
	other := *in.kafka
	other.Address = second.BootstrapServers()
	other.NewProducer(in.topic, "").Send(recordsOf("2")...)
	in.wantSeen("v=1", "v=2")

	must(t, second.SetBrokerDown(1))
	in.awaitInput(inputPath, "the warning", func(s intakeStatus) bool { return s.State == "good" && s.warns(other.Address) })
	in.send("3")
	in.wantSeen("v=1", "v=2", "v=3")
}

func TestKafkaInputWaitsForItsTopicAndTakesLargeRecords(t *testing.T) {
	t.Parallel()
	in := startIntake(t, 1)
	in.topic += "-later"
	in.add(inputPath, "item: v, value_type: bytes, consumer_properties: {sasl.oauthbearer.assertion.private.key.passphrase: hush}")
	in.awaitInput(inputPath, "the fault", func(s intakeStatus) bool { return s.State == "bad" && strings.Contains(s.LastError, "does not exist") })
	if shown := in.must(in.Ctl("get", inputPath)); strings.Contains(shown, "hush") {
		t.Errorf("a secret shows:\n%s", shown)
	}
	in.kafka.CreateTopic(in.topic, 1, "max.message.bytes=20000000")
	in.kafka.NewProducer(in.topic, "").Send(
		service.Record{Value: make([]byte, 3<<20)}, service.Record{Value: make([]byte, 9<<20)}, service.Record{Value: []byte{}})
	in.awaitInput(inputPath, "the records", func(s intakeStatus) bool {
		return s.State == "good" && s.Input.Accepted == 2 && s.Input.SetAside == 1 && s.Input.Kafka.Tombstones == 0
	})
}

// The items are another component's, and a script writes to one of them.
func TestKafkaInputTellsScriptsWritesFromItsOwn(t *testing.T) {
	t.Parallel()
	in := startIntake(t, 1)
	in.joinCore()
	in.set(corePath, "archive=seen")
	in.add(inputPath, "item: "+corePath+"/setpoint")
	in.send("1")
	in.wantSeen("setpoint=1")
	must(t, in.Apply(fmt.Sprintf(`objects: [{path: %s/Writer, kind: Buffer, limits: {latency: 50ms},
  script: "if not done then syslib.setvalue('%[1]s/setpoint', 2.5) done = true end"}]`, corePath)))
	in.awaitCommitted(2)
	in.wantSeen("setpoint=1", "setpoint=2.5")
	if records := in.kafka.Consume(in.topic); len(records) != 2 || string(records[1].Value) != "2.5" {
		t.Errorf("the topic has %v", records)
	}
}

func TestKafkaInputReadsWhatAPublisherWrites(t *testing.T) {
	t.Parallel()
	in, registry := startIntake(t, 1), registrytest.Start(t, registrytest.Options{})
	k := in.kafka
	must(t, in.Apply(fmt.Sprintf(`objects:
  - path: /System/Core/Cluster
    kind: Connection
    kafka:
      bootstrap_servers: %q
      security_protocol: sasl_ssl
      tls: {ca: %q, cert: %q, key: %q}
      sasl: {mechanism: SCRAM-SHA-512, username: %s, password: %q}
      schema_registry: {url: %q}
  - {path: /System/Core/Out, kind: Publisher, sink: {kafka: {connection: /System/Core/Cluster, topic: %s}}}
  - {path: /System/Core/Source, kind: Folder, archive: out}
  - {path: /System/Core, kind: Core, data_store_sets: [{name: seen, stores: [%s]}, {name: out, stores: [/System/Core/Out]}]}
  - {path: %s, kind: KafkaInput, archive: seen, connection: /System/Core/Cluster, topic: %[8]s, item: copy, strip_prefix: /System/Core/Source}`,
		k.SecureAddress, k.Certificate.Cert, k.Server.Cert, k.Server.Key, service.Username, service.Password, registry.Settings().URL, in.topic, seenPath, inputPath)))
	var want []string
	for i, settings := range [][]string{
		{"encoding=json"}, {"format=isa95"}, {"format=kura_json", "encoding=auto"}, {"format=json", "encoding=single_object"}, {"encoding=registry"},
	} {
		in.set("/System/Core/Out", settings...)
		must(t, in.push("Source/flow", fmt.Sprint(i, ".25")))
		want = append(want, fmt.Sprint("flow=", i, ".25"))
		if s := in.awaitInput(inputPath, "the record", func(s intakeStatus) bool { return s.Input.Accepted+s.Input.SetAside > i }); s.Input.SetAside > 0 {
			t.Fatal(settings, in.must(in.Ctl("aside", "list", inputPath)))
		}
		in.wantSeen(want...)
	}
	wantText(t, in.must(in.Ctl("read", inputPath+"/copy/flow")), "4.25")

	// With the registry away, a record waits and is not set aside.
	registry.SetDown(true)
	in.set(inputPath, "max_points=100") // a new run knows no schema
	in.awaitPartitions(inputPath, 1)
	must(t, in.push("Source/flow", "9.5"))
	in.awaitInput(inputPath, "the stall", func(s intakeStatus) bool { return s.State == "bad" && strings.Contains(s.LastError, "schema") })
	registry.SetDown(false)
	in.wantSeen(append(want, "flow=9.5")...)

	_, err := in.Ctl("set", inputPath, "archive=out")
	wantText(t, fmt.Sprint(err), "loop for ever", "/System/Core/Out")
}

func TestKafkaInputTakesAvroKeys(t *testing.T) {
	t.Parallel()
	in, server := startIntake(t, 1), registrytest.Start(t, registrytest.Options{})
	client, err := registry.New(server.Settings())
	must(t, err)
	defer client.Close()
	id, err := client.ID(t.Context(), in.topic+"-key", `{"type":"record","name":"Key","fields":[{"name":"line","type":"int"},{"name":"tag","type":"string"}]}`)
	must(t, err)
	framed := string(binary.BigEndian.AppendUint32([]byte{0}, id))
	in.send(framed+"\x06\x08flow=1.5", "flow=2", framed+"\x06\x08fl=3", framed+"\x08\x04on=true")
	in.add(inputPath, fmt.Sprintf(`key_type: avro, item: "line{key.line}/{key.tag}", schema_registry: {url: %q}`, server.Settings().URL))
	in.wantSeen("flow=1.5", "on=true")
	wantText(t, in.must(in.Ctl("read", inputPath+"/line3/flow")), "1.5")
	in.awaitInput(inputPath, "the wrong keys", func(s intakeStatus) bool { return s.Input.SetAside == 2 })
	wantText(t, in.must(in.Ctl("aside", "list", inputPath)), "the key: ")
}

func TestKafkaInputIsCheckedAtApply(t *testing.T) {
	t.Parallel()
	in := startIntake(t, 1)
	for properties, want := range map[string]string{
		`collect: {condition: "value >"}`:                   "collect.condition: condition:1:",
		`collect: {}`:                                       "set max_messages, max_wait or condition",
		`properties: {enable.auto.commit: "true"}`:          "only what is journaled may be committed",
		`consumer_properties: {auto.offset.reset: latest}`:  "set start instead",
		`consumer_properties: {plugin.library.paths: x}`:    "it would run code",
		`consumer_properties: {fetch.wait.max.ms: soon}`:    "fetch.wait.max.ms",
		`replay_from: yesterday`:                            "is not a time",
		`partitions: [1, 1]`:                                "lists one twice",
		`read_only: true, write_only: true`:                 "not both",
		`write_only: true, value_type: kura_protobuf`:       "could produce nothing",
		`item: /Elsewhere/x`:                                "cannot write to",
		`tombstone_email: {server: h, from: a@b, to: c@d}`:  "is not host:port",
		`tombstone_email: {server: "h:1", from: a, to: c}`:  "is not an address",
		`connection: /System/Core/None, client_id: another`: "cannot stand beside connection",
	} {
		wantText(t, fmt.Sprint(in.Apply(in.input(inputPath, properties))), want)
	}
	in.add(inputPath, "partitions: [1]")
	in.awaitInput(inputPath, "the fault", func(s intakeStatus) bool {
		return s.State == "bad" && strings.Contains(s.LastError, "has no partition 1")
	})
	out, err := in.Ctl("check", inputPath)
	wantText(t, fmt.Sprint(out, err), "has no partition 1")
}
