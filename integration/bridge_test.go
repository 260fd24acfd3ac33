//go:build cgo

package integration_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	paho "github.com/eclipse/paho.mqtt.golang"

	"penstock/integration/service"
	"penstock/integration/site"
)

const bridgeBroker = corePath + "/Mq"

// bridged is a plant whose local core has a broker.
type bridged struct {
	*plant
	url string
}

// startBridged takes objects in which @ stands for the broker's path.
func startBridged(t *testing.T, objects string) bridged {
	t.Helper()
	p, address := startMaster(t), service.FreeAddress(t)
	p.joinCore()
	must(t, p.Apply(strings.ReplaceAll(fmt.Sprintf("objects:\n  - {path: @, kind: Broker, listen: %q, allow_anonymous: true}%s", address, objects), "@", bridgeBroker)))
	b := bridged{p, "tcp://" + address}
	b.awaitGood(bridgeBroker)
	return b
}

func (b bridged) awaitGood(path string) {
	b.t.Helper()
	b.await(path, "a good state", func(s site.Status) bool { return s.State == "good" && len(s.Warnings) == 0 })
}

func counted(from, to int) (payloads []string) {
	for n := from; n < to; n++ {
		payloads = append(payloads, strconv.Itoa(n))
	}
	return payloads
}

// publishAll returns once the broker has confirmed the payloads.
func publishAll(t *testing.T, url, topic string, payloads ...string) {
	t.Helper()
	c := paho.NewClient(paho.NewClientOptions().AddBroker(url).SetAutoReconnect(false))
	waitFor(t, "a connection to "+url, func() error { token := c.Connect(); token.Wait(); return token.Error() })
	defer c.Disconnect(1000)
	tokens := make([]paho.Token, len(payloads))
	for i, payload := range payloads {
		tokens[i] = c.Publish(topic, 1, false, payload)
	}
	for _, token := range tokens {
		if !token.WaitTimeout(patience) || token.Error() != nil {
			t.Fatalf("a message was not confirmed: %v", token.Error())
		}
	}
}

func (b bridged) stored(topic string) (payloads []string) {
	out, _ := b.Ctl("topic", "read", bridgeBroker, topic, "--all", "-o", "json") // it may be starting
	for line := range strings.Lines(out) {
		var m struct {
			Payload string `json:"source_payload"`
		}
		must(b.t, json.Unmarshal([]byte(line), &m))
		payloads = append(payloads, m.Payload)
	}
	return payloads
}

func heard(s *service.Subscriber, topic string) func() []string {
	return func() (payloads []string) {
		for _, m := range s.Messages() {
			if m.Topic == topic {
				payloads = append(payloads, string(m.Payload))
			}
		}
		return payloads
	}
}

// awaitInOrder waits for the payloads in order, and allows that some come again.
func awaitInOrder(t *testing.T, want []string, repeats int, observe func() []string) {
	t.Helper()
	waitFor(t, "all messages", func() error {
		got, seen := observe(), map[string]bool{}
		firsts := slices.DeleteFunc(slices.Clone(got), func(p string) bool { again := seen[p]; seen[p] = true; return again })
		if len(firsts) > len(want) || !slices.Equal(firsts, want[:len(firsts)]) || len(got)-len(firsts) > repeats {
			t.Fatalf("got %d messages with %d repeats, or out of order: %.500s", len(got), len(got)-len(firsts), fmt.Sprint(got))
		} else if len(firsts) < len(want) {
			return fmt.Errorf("%d of %d have come", len(firsts), len(want))
		}
		return nil
	})
}

func TestABridgeToMosquittoIsCompleteAfterOutagesAndKills(t *testing.T) {
	t.Parallel()
	m := service.StartMosquitto(t)
	remote := m.Subscribe("site/#")
	b := startBridged(t, fmt.Sprintf(`
  - {path: @/Cloud, kind: Connection, mqtt: {broker: %q}}
  - {path: @/Up, kind: Topic, mqtt_topic: up/+, forward_to_external_brokers: [{connection: @/Cloud, topic: "site/{topic}"}]}
  - {path: @/Down, kind: Topic, mqtt_topic: down/#, forward_to_topics: [copy], subscribe_to_external_broker: {connection: @/Cloud}}`, m.URL))
	up, down := heard(remote, "site/up/a"), func() []string { return b.stored("down/a") }
	b.awaitGood(bridgeBroker + "/Down")

	// A clean stop of either side repeats nothing.
	publishAll(t, b.url, "up/a", counted(0, 500)...)
	publishAll(t, m.URL, "down/a", counted(0, 500)...)
	must(t, b.core.Stop())
	publishAll(t, m.URL, "down/a", counted(500, 1000)...)
	must(t, b.core.Start())
	awaitInOrder(t, counted(0, 500), 0, up)
	awaitInOrder(t, counted(0, 1000), 0, down)

	remote.Leave()
	m.Stop()
	publishAll(t, b.url, "up/a", counted(500, 5000)...)
	b.await(bridgeBroker+"/Up", "the outage to show", func(s site.Status) bool {
		return s.State == "bad" && strings.Contains(fmt.Sprint(s.Warnings), "waits, with 4500 queued")
	})
	b.core.Kill()
	m.Start()
	remote.Return()
	publishAll(t, m.URL, "down/a", counted(1000, 5000)...)
	must(t, b.core.Start())
	waitFor(t, "the backlog to move", func() error {
		if len(remote.Received()) == 500 {
			return errors.New("nothing has come")
		}
		return nil
	})
	b.core.Kill()
	must(t, b.core.Start())
	awaitInOrder(t, counted(0, 5000), 4500, up)
	awaitInOrder(t, counted(0, 5000), 4000, down) // Mosquitto may send more at once than it was asked to
	waitFor(t, "a copy of each message, once", func() error {
		if copies, all := b.stored("copy"), down(); !slices.Equal(copies, all) {
			return fmt.Errorf("there are %d of %d", len(copies), len(all))
		}
		return nil
	})
	b.awaitGood(bridgeBroker + "/Up")
}

func TestABridgeBothWaysDoesNotEchoForEver(t *testing.T) {
	t.Parallel()
	m := service.StartMosquitto(t, "max_packet_size 1000")
	remote := m.Subscribe("#")
	b := startBridged(t, fmt.Sprintf(`
  - {path: @/New, kind: Connection, mqtt: {broker: %[1]q}}
  - {path: @/Old, kind: Connection, mqtt: {broker: %[1]q, protocol: 3.1.1}}
  - {path: @/new, kind: Topic, mqtt_topic: new, subscribe_to_external_broker: {connection: @/New}, forward_to_external_brokers: [{connection: @/New}]}
  - {path: @/old, kind: Topic, mqtt_topic: old, subscribe_to_external_broker: {connection: @/Old}, forward_to_external_brokers: [{connection: @/Old}]}`, m.URL))
	// MQTT 3.1.1 has no way to mark a message, so each that goes out comes back once.
	for topic, here := range map[string][]string{"new": {"0", "1", "2", "3"}, "old": {"0", "0", "1", "2", "2", "3"}} {
		b.awaitGood(bridgeBroker + "/" + topic)
		for n, url := range []string{b.url, m.URL, b.url, m.URL} {
			publishAll(t, url, topic, strconv.Itoa(n))
			awaitInOrder(t, counted(0, n+1), 0, heard(remote, topic))
			awaitInOrder(t, counted(0, n+1), len(here)-4, func() []string { return b.stored(topic) })
		}
		if got := b.stored(topic); !slices.Equal(got, here) {
			t.Errorf("%s has %v, want %v", topic, got, here)
		}
	}

	// What the other broker can never take is set aside, and holds nothing up.
	publishAll(t, b.url, "new", strings.Repeat("x", 2000), "4")
	awaitInOrder(t, counted(0, 5), 0, heard(remote, "new"))
	waitFor(t, "the entry", func() error {
		if list := b.ctl("aside", "list", bridgeBroker+"/new"); !strings.Contains(list, "too large") {
			return errors.New(list)
		}
		return nil
	})
	roomy := service.StartMosquitto(t)
	late := roomy.Subscribe("new")
	b.ctl("set", bridgeBroker+"/New", "mqtt.broker="+roomy.URL)
	b.ctl("aside", "replay", bridgeBroker+"/new")
	awaitInOrder(t, []string{strings.Repeat("x", 2000)}, 0, heard(late, "new"))
}

func TestADevicesMessageReachesKafkaAtAnotherSite(t *testing.T) {
	t.Parallel()
	const otherSite, publisher, messages = site.MasterPath + "/Office", site.MasterPath + "/Office/ToKafka", 300
	k := cluster.Get(t)
	topic := k.NewTopic(1)
	b := startBridged(t, fmt.Sprintf(`
  - {path: %s, kind: LocalCore}
  - {path: %s, kind: Publisher, batched: false, sink: {kafka: {bootstrap_servers: %q, topic: %s}}}
  - {path: %s, kind: LocalCore, data_store_sets: [{name: cloud, stores: [%[2]s]}]}
  - {path: @/Devices, kind: Topic, mqtt_topic: devices/+, archive: cloud, items: {item: "{topic:2}"}}`, otherSite, publisher, k.Address, topic, corePath))
	publish := func(from, to int) {
		var payloads []string
		for n := from; n < to; n++ {
			payloads = append(payloads, fmt.Sprintf(`{"count": %d}`, n))
		}
		publishAll(t, b.url, "devices/pump", payloads...)
	}
	publish(0, messages/2)
	must(t, b.core.Stop())
	must(t, b.core.Start())
	publish(messages/2, messages)
	_, err := b.JoinCore(otherSite)
	must(t, err)

	b.awaitLedger(buffer{path: publisher}, site.Ledger{Accepted: messages, Delivered: messages})
	records := k.Consume(topic)
	if len(records) != messages {
		t.Fatalf("Kafka has %d records", len(records))
	}
	for n, record := range records {
		wantText(t, string(record.Value), fmt.Sprintf(`"id":"%s/Devices/pump/count","value":%d`, bridgeBroker, n))
	}
}
