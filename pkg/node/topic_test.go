package node_test

import (
	"encoding/json"
	"fmt"
	"net"
	"strings"
	"testing"
	"time"

	paho "github.com/eclipse/paho.mqtt.golang"

	"penstock/integration/service"
)

// topicSite is a site with a broker that lets anyone in.
type topicSite struct {
	*site
	broker, url string
}

func newTopicSite(t *testing.T, host string) *topicSite {
	return newSite(t, logEach).withBroker(host + "/Mq")
}

func (s *site) withBroker(path string, properties ...string) *topicSite {
	address := service.FreeAddress(s.t)
	s.ctl(append([]string{"create", "Broker", path, "listen=" + address, "allow_anonymous=true"}, properties...)...)
	s.awaitState(path, "good")
	return &topicSite{s, path, "tcp://" + address}
}

// apply takes objects in which @ stands for the broker's path.
func (s *topicSite) apply(objects ...string) {
	s.t.Helper()
	s.ctl("apply", "-f", s.file(strings.ReplaceAll("objects: ["+strings.Join(objects, ",")+"]", "@", s.broker)))
}

func (s *topicSite) done(token paho.Token) {
	s.t.Helper()
	if !token.WaitTimeout(time.Minute) {
		s.t.Fatal("the broker did not answer")
	}
	s.check(token.Error())
}

func (s *topicSite) connect() paho.Client {
	s.t.Helper()
	s.awaitState(s.broker, "good")
	c := paho.NewClient(paho.NewClientOptions().AddBroker(s.url).SetAutoReconnect(false))
	s.done(c.Connect())
	return c
}

func (s *topicSite) publish(topic string, payloads ...string) {
	s.t.Helper()
	c := s.connect()
	defer c.Disconnect(1000)
	var last paho.Token
	for _, payload := range payloads {
		last = c.Publish(topic, 1, false, payload)
	}
	s.done(last)
}

type topicMessage struct {
	ID      int
	Payload string `json:"source_payload"`
	Fields  json.RawMessage
	Error   string
}

// stored gives none for a topic that does not exist.
func (s *topicSite) stored(topic string, flags ...string) (messages []topicMessage) {
	s.t.Helper()
	output, _ := s.try(append([]string{"topic", "read", s.broker, topic, "-o", "json"}, flags...)...)
	for line := range strings.Lines(output) {
		var m topicMessage
		s.check(json.Unmarshal([]byte(line), &m))
		messages = append(messages, m)
	}
	return messages
}

func (s *topicSite) awaitStored(topic string, want ...string) {
	s.t.Helper()
	await(s.site, "the topic "+topic, want, func() (payloads []string) {
		for _, m := range s.stored(topic, "--all") {
			payloads = append(payloads, m.Payload)
		}
		return payloads
	})
}

func (s *topicSite) awaitQueued(path string, want ...int) {
	s.t.Helper()
	await(s.site, "what is queued for "+path, want, func() (queued []int) {
		var status struct{ Routes []struct{ Queued int } }
		s.check(json.Unmarshal([]byte(s.ctl("status", path, "-o", "json")), &status))
		for _, r := range status.Routes {
			queued = append(queued, r.Queued)
		}
		return queued
	})
}

func TestForwardsToTopicsKeepTheirPlace(t *testing.T) {
	s := newTopicSite(t, line)
	s.apply(`{path: @/Old, kind: Topic, mqtt_topic: old/+, forward_to_topics: [all, "new/{topic}", "{topic}"]}`,
		`{path: @/All, kind: Topic, mqtt_topic: all, table_name: Everything, forward_to_topics: [copy]}`)
	s.publish("old/a", numbers(1, 300)...)
	s.awaitStored("copy", numbers(1, 300)...)

	s.ctl("disable", s.broker+"/Old")
	s.publish("old/b", "301", "302")
	s.awaitQueued(s.broker+"/Old", 2, 2)
	expect(s.site, "what a purge took", s.ctl("topic", "purge", s.broker, "old/+"), "purged 300 messages\n")
	s.stop(line)
	s.start(line)
	s.ctl("set", s.broker+"/Old", "enabled=true", `forward_to_topics=["mended/{topic}", "all"]`)
	s.awaitStored("everything", numbers(1, 302)...)
	s.awaitStored("new/old/a", numbers(1, 300)...)
	s.awaitStored("mended/old/b", "301", "302")
	s.awaitStored("old/b", "301", "302")

	for _, node := range []string{master, plant, line} {
		last := s.stored("all", s.at(node), "--last=2")
		expect(s.site, "the last two", fmt.Sprint(len(last), last[0].Payload), "2301")
		expect(s.site, "the one after", s.stored("all", s.at(node), fmt.Sprint("--after=", last[0].ID))[0].Payload, "302")
		s.contains(s.ctl("topic", "list", s.broker, "mended/#", s.at(node)), "mended/old/b  2")
	}
	s.refused(`has no topic or table "none"`, "topic", "read", s.broker, "none")
	s.refused("is not a broker", "topic", "list", line)
	s.refused("loop: copy -> all -> copy", "create", "Topic", s.broker+"/Copy", "mqtt_topic=copy", `forward_to_topics=["all"]`)
}

func TestATransformShapesWhatIsDeliveredAndLosesNothing(t *testing.T) {
	s := newTopicSite(t, master)
	const bath, flow = master + "/Mq/Bath", master + "/Mq/Bath/ph"
	scale := func(script string) string {
		return fmt.Sprintf(`{path: @/Scale, kind: Transform, steps: [{json_to_table_fields: {fields: [{path: raw, name: raw}]}}, {lua: {script: %q}},
			{table_fields_to_json: {output: out, properties: [{path: ph, field: ph}]}}]}`, script)
	}
	s.apply(scale(`local m = ... return {ph = m.raw / 10}`),
		`{path: @/Bath, kind: Topic, mqtt_topic: bath, transform: Scale, output_payload_field: out, forward_to_topics: [copy], items: {item: "."}}`)
	c, delivered := s.connect(), make(chan string, 2)
	defer c.Disconnect(1000)
	s.done(c.Subscribe("bath", 1, func(_ paho.Client, m paho.Message) { delivered <- string(m.Payload()) }))

	s.publish("bath", `{"raw":25}`, `{"ph":99}`)
	s.awaitStored("copy", `{"ph":2.5}`, `{"ph":99}`)
	expect(s.site, "what was delivered", <-delivered+<-delivered, `{"ph":2.5}{"ph":99}`)
	stored := s.stored("bath")
	expect(s.site, "the first", stored[0].Payload+string(stored[0].Fields)+stored[0].Error, `{"raw":25}{"out":{"ph":2.5},"ph":2.5,"raw":25}`)
	s.contains(stored[1].Error, "step 2 (lua): script:1:")
	s.awaitQueued(bath, 0, 0)
	expect(s.site, "the count of errors", s.status(bath).Errors, 1)

	// What the transform failed on is no value, until a mended one has seen it.
	expect(s.site, "the item", s.value(flow), "2.5")
	s.contains(s.ctl("aside", "list", bath), "the transform failed")
	s.apply(scale(`local m = ... return {ph = (m.raw or 70) / 10}`))
	s.ctl("aside", "replay", bath)
	s.awaitValue(flow, 7)
}

func TestATopicFeedsItemsAndDrainsBeforeItGoes(t *testing.T) {
	s := newTopicSite(t, line)
	pumps := s.broker + "/Pumps"
	s.apply(`{path: @/Pumps, kind: Topic, mqtt_topic: pump/+, items: {value_type: number, item: "` + line + `/{topic}"}}`)
	s.publish("pump/1", "1", "two", "3")
	s.awaitPrinted(buffer, "1", "3")
	s.contains(s.ctl("aside", "list", pumps), "pump/1")
	s.ctl("aside", "purge", pumps)

	s.ctl("disable", pumps)
	s.publish("pump/2", "4")
	s.contains(s.ctl("rm", pumps), "has messages queued for its items (1)")
	s.stop(line)
	s.start(line)
	s.awaitQueued(pumps, 1)
	s.ctl("enable", pumps)
	s.awaitPrinted(buffer, "1", "3", "4")
	s.awaitLedger(buffer, delivered(3))
	s.awaitAbsent(pumps)
}

func (s *topicSite) listens() bool {
	c, err := net.Dial("tcp", strings.TrimPrefix(s.url, "tcp://"))
	return err == nil && c.Close() == nil
}

func (s *topicSite) awaitAbsent(path string) {
	s.t.Helper()
	await(s.site, "whether "+path+" is gone", true, func() bool { _, failure := s.try("get", path); return failure != "" })
}

func TestABrokerPassesOnItsBacklogBeforeItGoes(t *testing.T) {
	far := newTopicSite(t, plant)
	near, forced := far.withBroker(master+"/Near"), far.withBroker(line+"/Forced")
	far.ctl("disable", far.broker)
	for _, s := range []*topicSite{near, forced} {
		s.apply(fmt.Sprintf(`{path: @/Far, kind: Connection, mqtt: {broker: %q}}`, far.url),
			`{path: @/First, kind: Topic, mqtt_topic: a, forward_to_topics: [b], enabled: false}`,
			`{path: @/Second, kind: Topic, mqtt_topic: b, forward_to_external_brokers: [{connection: @/Far}]}`)
		s.publish("a", "1", "2", "3")
		s.contains(s.ctl("rm", s.broker), "goes once it has drained")
		s.awaitQueued(s.broker, 3)
	}
	expect(near.site, "whether it listens", near.listens(), false)
	forced.ctl("rm", "--force", forced.broker)
	forced.awaitAbsent(forced.broker)

	near.stop(master)
	near.start(master)
	near.insist("enable", near.broker+"/First")
	near.awaitQueued(near.broker+"/First", 0)
	far.ctl("enable", far.broker)
	near.awaitAbsent(near.broker)
	far.awaitStored("b", "1", "2", "3")
}

func TestWhatAScriptWouldSendBackToItselfIsSetAside(t *testing.T) {
	s := newTopicSite(t, line)
	s.apply(`{path: @/In, kind: Topic, mqtt_topic: in, items: {value_type: number}}`, `{path: @/Round, kind: Topic, mqtt_topic: round, forward_to_topics: [in]}`)
	s.ctl("set", buffer, "sink.mqtt.connection="+s.broker, "sink.mqtt.topic=out", `script=local iter, sink = ...
		for id, _, v in iter() do assert(sink:SEND({{topic = v == 2 and "round" or "out", payload = tostring(v)}})) iter:ack(id) end`)
	s.publish("in", "1", "2", "3")
	s.awaitLedger(buffer, ledger{Accepted: 3, Delivered: 2, SetAside: 1})
	s.contains(s.ctl("aside", "list", buffer), "would go round in a loop")
	s.awaitStored("out", "1", "3")
	s.awaitStored("in", "1", "2", "3")
}

func TestStoresSendToABrokerByItsPath(t *testing.T) {
	s := newTopicSite(t, master)
	const publisher = line + "/Out"
	s.ctl("set", s.broker, "allow_anonymous=false", "listen=", "max_packet_size=1KiB")
	s.ctl("set", buffer, "sink.mqtt.connection="+s.broker, "sink.mqtt.topic=script", `script=local iter, sink = ...
		for id, _, v in iter() do assert(sink:SEND(v == 2 and ("x"):rep(2000) or tostring(v))) iter:ack(id) end`)
	s.ctl("create", "Publisher", publisher, "batched=false", "sink.mqtt.connection="+s.broker, "sink.mqtt.topic=points", "processing.retry_latency=20ms")
	s.useStores(buffer, publisher)
	s.push(line, 1, 3)
	s.awaitStored("script", "1", "3")
	s.awaitLedger(buffer, ledger{Accepted: 3, Delivered: 2, SetAside: 1})
	s.contains(s.ctl("check", publisher), "reached by the links")

	s.ctl("disable", s.broker)
	s.push(line, 4, 5)
	s.refused("is in use by", "rm", s.broker)
	s.ctl("enable", s.broker)
	s.awaitLedger(publisher, delivered(5))
	s.awaitStored("script", "1", "3", "4", "5")
	points := s.stored("points")
	expect(s.site, "the number of messages", len(points), 5)
	s.contains(points[4].Payload, `"id":"`+line+`/flow","value":5`)
}

func TestReadingATopicNeedsItsPermission(t *testing.T) {
	s := newTopicSite(t, line)
	s.publish("open", "1")
	s.publish("closed", "2")
	token := "--token=" + s.addUser("guest", "--role=viewer")
	s.ctl("set", s.broker, `permissions=[{"users": ["guest"], "subscribe": ["open"]}]`)
	s.awaitState(s.broker, "good")
	expect(s.site, "the open topic", s.stored("open", token)[0].Payload, "1")
	s.refused("do not let user guest receive", "topic", "read", s.broker, "closed", token)
	s.refused("may not change", "topic", "purge", s.broker, "open", token)
	expect(s.site, "whether the closed topic is listed", strings.Contains(s.ctl("topic", "list", s.broker, token), "closed"), false)
}

func TestTwoBrokersBridgeBothWaysWithNoEcho(t *testing.T) {
	near := newTopicSite(t, line)
	far := near.withBroker(plant + "/Far")
	near.apply(fmt.Sprintf(`{path: @/Far, kind: Connection, mqtt: {broker: %q}}`, far.url),
		`{path: @/Both, kind: Topic, mqtt_topic: "both/#", subscribe_to_external_broker: {connection: @/Far}, forward_to_external_brokers: [{connection: @/Far}]}`)
	await(near.site, "the subscriber", true, func() bool {
		far.publish("both/ready", "")
		return len(near.stored("both/ready")) > 0
	})
	for i := 1; i < 5; i += 2 {
		near.publish("both/a", fmt.Sprint(i))
		far.awaitStored("both/a", numbers(1, i)...)
		far.publish("both/a", fmt.Sprint(i+1))
		near.awaitStored("both/a", numbers(1, i+1)...)
	}
	near.awaitQueued(near.broker+"/Both", 0, 0)
	far.awaitStored("both/a", numbers(1, 4)...)

	near.ctl("rm", near.broker+"/Both")
	await(near.site, "whether the session is left", false, func() bool {
		return strings.Contains(near.ctl("topic", "list", far.broker, "-o", "json"), `"penstock`)
	})
}

// Loopback addresses on two components could be those of two machines, so the model cannot see this loop.
func TestALoopThatTheModelCannotSeeEndsAfterOneRound(t *testing.T) {
	near := newTopicSite(t, line)
	far := near.withBroker(plant + "/Far")
	for from, to := range map[*topicSite]*topicSite{near: far, far: near} {
		from.apply(fmt.Sprintf(`{path: @/Other, kind: Connection, mqtt: {broker: %q}}`, to.url),
			`{path: @/Round, kind: Topic, mqtt_topic: round, forward_to_external_brokers: [{connection: @/Other}]}`)
	}
	near.ctl("disable", near.broker+"/Other")
	near.publish("round", "1")
	near.contains(near.awaitState(near.broker+"/Round", "bad").LastError, "is disabled")
	near.ctl("enable", near.broker+"/Other")
	near.awaitWarning(near.broker+"/Round", "came back in a loop (1)")
	near.awaitStored("round", "1", "1")
	far.awaitStored("round", "1")
}

func TestASubscriptionSetsAsideWhatIsTooLarge(t *testing.T) {
	far := newTopicSite(t, plant)
	near, large := far.withBroker(line+"/Near", "max_packet_size=1KiB"), strings.Repeat("x", 2000)
	in := near.broker + "/In"
	near.apply(fmt.Sprintf(`{path: @/Far, kind: Connection, mqtt: {broker: %q}}`, far.url),
		`{path: @/In, kind: Topic, mqtt_topic: in, subscribe_to_external_broker: {connection: @/Far}}`)
	subscribed := func() bool { status := near.status(in); return status.State == "good" && len(status.Warnings) == 0 }
	await(near.site, "whether it has subscribed", true, subscribed)
	far.publish("in", "1", large, "2")
	near.awaitStored("in", "1", "2")
	near.contains(near.ctl("aside", "list", in), "too large")
	near.ctl("set", near.broker, "max_packet_size=1MiB")
	far.publish("in", "3")
	near.awaitStored("in", "1", "2", "3")
	near.insist("aside", "replay", in)
	near.awaitStored("in", "1", "2", "3", large)
}

func TestBridgesKeepToTheReconnectInterval(t *testing.T) {
	near := newTopicSite(t, master)
	far := near.withBroker(line + "/Far")
	far.ctl("disable", far.broker)
	await(near.site, "the state of the other broker's port", false, far.listens)
	near.apply(fmt.Sprintf(`{path: @/Slow, kind: Connection, mqtt: {broker: %q, reconnect_interval: 1h}}`, far.url),
		fmt.Sprintf(`{path: @/Quick, kind: Connection, mqtt: {broker: %q}}`, far.url),
		`{path: @/In, kind: Topic, mqtt_topic: in, subscribe_to_external_broker: {connection: @/Slow}}`,
		`{path: @/Out, kind: Topic, mqtt_topic: out, forward_to_external_brokers: [{connection: @/Slow, topic: slow}]}`,
		`{path: @/Also, kind: Topic, mqtt_topic: +, forward_to_external_brokers: [{connection: @/Quick, topic: quick}]}`)
	near.publish("out", "1")
	near.awaitState(near.broker+"/In", "bad")
	near.awaitState(near.broker+"/Out", "bad")
	far.ctl("enable", far.broker)
	far.awaitStored("quick", "1")
	expect(near.site, "the states", near.status(near.broker+"/In").State+near.status(near.broker+"/Out").State, "badbad")
	near.ctl("set", near.broker+"/Slow", "mqtt.reconnect_interval=0s")
	far.awaitStored("slow", "1")
	near.awaitState(near.broker+"/In", "good")
}
