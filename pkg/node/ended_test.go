package node_test

import (
	"fmt"
	"strings"
	"testing"

	paho "github.com/eclipse/paho.mqtt.golang"
)

func TestAForwardThatIsTakenOffDrains(t *testing.T) {
	far := newTopicSite(t, plant)
	near := far.withBroker(line + "/Near")
	const cloud = master + "/Cloud"
	out, forward := near.broker+"/Out", `forward_to_external_brokers=[{"connection": "`+cloud+`", "topic": "out"}]`
	far.ctl("set", far.broker, "allow_anonymous=false") // so the password must stay in the connector's slice
	near.ctl("create", "Connection", cloud, "mqtt.broker="+far.url, "mqtt.username=admin", "mqtt.password="+far.context.Token, "enabled=false")
	near.ctl("create", "Topic", out, "mqtt_topic=a", forward)
	near.publish("a", "1", "2")
	near.contains(near.ctl("set", out, "forward_to_external_brokers="), out+"/Ended goes once it has drained")
	near.publish("a", "not forwarded")
	near.refused("is in use by "+out+"/Ended", "rm", cloud)
	near.refused("only the system ends a topic", "set", out+"/Ended", "ended=false")
	near.refused("cannot move", "mv", out, far.broker+"/Out")

	near.ctl("set", out, forward)
	near.publish("a", "3")
	near.ctl("set", out, "mqtt_topic=+")
	near.publish("a", "4")
	near.ctl("rm", out)
	near.apply(`{path: @/Out, kind: Topic, mqtt_topic: +, forward_to_external_brokers: [{connection: ` + cloud + `, topic: out}]}`)
	near.stop(line)
	near.start(line)
	near.awaitQueued(out+"/Ended", 2)
	near.awaitQueued(out+"/Ended2", 1)
	near.ctl("enable", cloud)
	far.awaitStored("out", "1", "2", "3", "4")
	near.awaitAbsent(out + "/Ended")
	near.awaitAbsent(out + "/Ended2")
	expect(near.site, "the report with no backlog", strings.Contains(near.ctl("set", out, "forward_to_external_brokers="), "Ended"), false)
	near.ctl("rm", cloud)
}

func TestABacklogGoesWhereItWasAddressed(t *testing.T) {
	s := newTopicSite(t, line)
	pump := s.broker + "/Pump"
	s.apply(`{path: @/Pump, kind: Topic, enabled: false, mqtt_topic: one, forward_to_topics: [w, x, y], items: {value_type: number, item: One}}`)
	s.publish("one", "1")
	// Each that is mended keeps its own backlog, which is told by its length.
	s.ctl("set", pump, `forward_to_topics=["w", "x", "y", "z"]`)
	s.ctl("set", pump, `forward_to_topics=["w", "x", "y", "z2"]`)
	s.ctl("set", pump, `forward_to_topics=["z2", "y2", "x"]`)
	s.awaitQueued(pump, 0, 1, 1, 1)
	s.awaitQueued(pump+"/Ended", 1)

	// A site that is cut off gets these as one change.
	s.stop(line)
	s.ctl("set", pump, `forward_to_topics=["z2", "y2", "x2"]`)
	s.ctl("set", pump, "mqtt_topic=two", `forward_to_topics=["one"]`, "items.item=Two")
	s.start(line)
	s.awaitQueued(pump+"/Ended2", 0, 1, 1, 1) // until then the site may run the model that it had cached
	s.publish("two", "2")
	s.insist("enable", pump)
	for _, topic := range []string{"y", "y2", "x2"} {
		s.awaitStored(topic, "1")
	}
	s.awaitStored("one", "1", "2")
	s.awaitPrinted(buffer, "1", "2")
	expect(s.site, "the items", s.value(pump+"/One")+s.value(pump+"/Two"), "12")
	s.awaitAbsent(pump + "/Ended2")
	expect(s.site, "what the others got", fmt.Sprint(s.stored("w"), s.stored("x"), s.stored("z2")), "[] [] []")
}

func TestOnlyTheClientsOfAChangedListenerAreCutOff(t *testing.T) {
	s := newTopicSite(t, master)
	c := s.connect()
	defer c.Disconnect(0)
	for _, change := range []string{"description=x", "listen_ws=127.0.0.1:0", "listen_tls=127.0.0.1:0", `websocket_origins=["a"]`, "listen_tls=",
		"journal.max_size=1GiB", "max_packet_size=1KiB", "max_session_expiry=1h", "max_topics=1"} {
		s.ctl("set", s.broker, change)
		s.done(c.Publish("a", 1, false, strings.Repeat("x", 2000)))
	}
	s.contains(s.ctl("status", s.broker), "of 1.0 GiB")
	c.Publish("b", 1, false, "one topic too many")
	s.awaitWarning(s.broker, "max_topics is 1")

	other := s.connect()
	s.ctl("set", s.broker, "listen=")
	expect(s.site, "whether it listens", s.listens(), false)
	await(s.site, "whether the client is connected", false, other.IsConnectionOpen)
}

func TestATopicsSettingsReachItsSubscribers(t *testing.T) {
	s := newActionSite(t, master, master)
	s.publish("a", "1", "2", "3")
	s.act("configureTopic", `"topic": "a", "newSubscriberDeliveryMode": "storedMessages", "newSubscriberMaxDeliveredMessages": 2, "forwardToExternalBrokers": {}`)
	c, delivered := s.connect(), make(chan string, 2)
	defer c.Disconnect(0)
	replay := func() string {
		s.done(c.Subscribe("a", 2, func(_ paho.Client, m paho.Message) { delivered <- fmt.Sprintf("%s at QoS %d;", m.Payload(), m.Qos()) }))
		defer func() { s.done(c.Unsubscribe("a")) }()
		return <-delivered + <-delivered
	}
	expect(s.site, "the replay", replay(), "2 at QoS 2;3 at QoS 2;")
	s.act("configureTopic", `"topic": "a", "downgradeQoS": true`)
	expect(s.site, "the second replay", replay(), "2 at QoS 1;3 at QoS 1;")
	s.act("configureTopic", `"topic": "a", "retentionPolicy": "doNotPersist"`)
	s.awaitStored("a")
}

func TestWhatATopicHasSetAsideHoldsUpItsRemoval(t *testing.T) {
	s := newTopicSite(t, master)
	in := s.broker + "/In"
	s.apply(`{path: @/In, kind: Topic, mqtt_topic: in, items: {value_type: number}}`)
	s.publish("in", "one")
	s.awaitQueued(in, 0)
	s.refused("cannot move to another node", "set", s.broker, "node=2")
	s.contains(s.ctl("set", in, "items="), "has entries set aside (1)")
	s.contains(s.ctl("rm", in), "has entries set aside")
	s.ctl("aside", "purge", in)
	s.awaitAbsent(in)
}
