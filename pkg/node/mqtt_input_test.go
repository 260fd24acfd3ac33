package node_test

import (
	"bufio"
	"encoding/json"
	"fmt"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/packets"
	paho "github.com/eclipse/paho.mqtt.golang"

	"penstock/integration/service"
	"penstock/pkg/payload/registry"
	"penstock/pkg/payload/registry/registrytest"
)

const fromMQTT = line + "/FromMQTT"

// logGood logs the value of each good point.
const logGood = `
local iter = ...
for saf_id, _, v, q in iter() do
  if q == 0 then print(v) end
  iter:ack(saf_id)
end`

type mqttCounts struct {
	Connected         bool
	Accepted, Skipped int
	SetAside          int `json:"set_aside"`
}

func (s *site) mqttCounts() mqttCounts {
	var status struct{ Input mqttCounts }
	s.check(json.Unmarshal([]byte(s.ctl("status", fromMQTT, "-o", "json")), &status))
	return status.Input
}

func (s *site) awaitMQTT(want mqttCounts) {
	s.t.Helper()
	await(s, "the input's counts", want, s.mqttCounts)
}

// addMQTT applies an input with properties in YAML's flow style, and waits until it has subscribed.
func (s *site) addMQTT(properties string, args ...any) {
	s.t.Helper()
	s.ctl("apply", "-f", s.file(fmt.Sprintf("objects: [{path: "+fromMQTT+", kind: MqttInput, "+properties+"}]", args...)))
	await(s, "the connection", true, func() bool { return s.mqttCounts().Connected })
}

// sendMQTT publishes topics and payloads in turn.
func (s *site) sendMQTT(broker *service.Mosquitto, retain bool, messages ...string) {
	s.t.Helper()
	device := paho.NewClient(paho.NewClientOptions().AddBroker(broker.URL).SetAutoReconnect(false))
	defer device.Disconnect(1000)
	token := device.Connect()
	for ; token.Wait() && token.Error() == nil && len(messages) > 0; messages = messages[2:] {
		token = device.Publish(messages[0], 1, retain, messages[1])
	}
	s.check(token.Error())
}

func TestMQTTInputMapsTopicsToItems(t *testing.T) {
	s := newSite(t, logGood)
	broker := service.StartMosquitto(t)
	s.ctl("apply", "-f", s.file(fmt.Sprintf(
		"objects: [{path: %s/Broker, kind: Connection, mqtt: {broker: %q, username: %s, password: %q, max_payload: 100, tls: {ca_file: %s, cert_file: %[5]s, key_file: %s}}}]",
		plant, broker.SecureURL, service.Username, service.Password, broker.Certificate.CertFile, broker.Certificate.KeyFile)))
	s.addMQTT(`connection: %s/Broker, topic: "plain/#", subscriptions: [
		{topic: "tele/+/SENSOR", item: "%s/devices/{topic:2}", decoding: {members: {time: Time, time_zone: Europe/Berlin}}},
		{topic: "$share/penstock/raw", decoding: {value_type: short}}]`, plant, line)
	s.sendMQTT(broker, false, "plain/a^b", "21.5", "plain/x", "", "tele/d1/SENSOR", `{"Time":"2024-01-02T04:04:05","m/s":{"n":9007199254740993}}`,
		"raw", "abc", "plain/y", strings.Repeat("y", 101), "raw", "\x01\x00")
	s.awaitMQTT(mqttCounts{Connected: true, Accepted: 3, Skipped: 1, SetAside: 2})
	s.awaitPrinted(buffer, "21.5", "9007199254740993", "256")
	s.awaitValue(fromMQTT+"/plain/a^^b", 21.5)
	s.contains(s.ctl("read", line+"/devices/d1/m^/s/n", "-o", "json"), "2024-01-02T03:04:05Z")
	aside := s.ctl("aside", "list", fromMQTT, "-o", "json")
	s.contains(aside, "the type short takes 2 bytes, not 3")
	s.contains(aside, "101 bytes exceed max_payload")

	s.contains(s.ctl("check", fromMQTT), "subscribed at qos 1")
	s.ctl("set", plant+"/Broker", "mqtt.max_payload=0")
	s.ctl("set", fromMQTT, "subscriptions=[{\"topic\": \"raw\"}]")
	s.ctl("aside", "replay", fromMQTT)
	s.awaitValue(fromMQTT+"/raw", `"abc"`)
	s.ctl("set", plant+"/Broker", "mqtt.password=wrong")
	s.contains(s.awaitState(fromMQTT, "bad").LastError, "login refused")
	if output, _, ok := s.run("check", fromMQTT); ok || !strings.Contains(output, "check username and password") {
		t.Errorf("the check says %s", output)
	}
}

func TestMQTTInputTakesARetainedMessageOnce(t *testing.T) {
	for _, protocol := range []string{"5", "3.1.1"} {
		t.Run(protocol, func(t *testing.T) {
			s := newSite(t, logGood)
			broker := service.StartMosquitto(t)
			s.sendMQTT(broker, true, "a/1", "first", "b/1", "other")
			s.addMQTT(`broker: %q, protocol: %q, client_id: input, topic: "a/+"`, broker.URL, protocol)
			s.sendMQTT(broker, true, "a/2", "live")
			want := []string{"first", "live"}
			s.awaitPrinted(buffer, want...)
			settle := func(mark string, before ...string) {
				t.Helper()
				await(s, "the connection", true, func() bool { return s.mqttCounts().Connected })
				s.sendMQTT(broker, false, "a/mark", mark)
				want = append(append(want, before...), mark)
				s.awaitPrinted(buffer, want...)
			}

			s.stop(line)
			s.sendMQTT(broker, true, "a/1", "queued")
			s.start(line)
			settle("after a restart", "queued")

			broker.Stop()
			s.awaitState(fromMQTT, "bad")
			await(s, "the item's quality", true, func() bool { return strings.Contains(s.ctl("read", fromMQTT+"/a/2", "-o", "json"), "2150694912") })
			broker.Start()
			settle("after the broker's restart", "queued", "live") // which make their items good again
			s.awaitValue(fromMQTT+"/a/2", `"live"`)

			namesake := paho.NewClient(paho.NewClientOptions().AddBroker(broker.URL).SetClientID("input").SetAutoReconnect(false))
			namesake.Connect().Wait()
			namesake.Disconnect(1000)
			await(s, "a warning", true, func() bool {
				return strings.Contains(fmt.Sprint(s.status(fromMQTT).Warnings), "had forgotten the session")
			})
			settle("after the session's loss", "queued", "live")

			// The old filter would bring each message a second time.
			s.ctl("disable", fromMQTT)
			s.sendMQTT(broker, true, "b/1", "under a new filter")
			s.ctl("set", fromMQTT, "topic=+/+")
			s.ctl("enable", fromMQTT)
			settle("after a change", "under a new filter")
			settle("at last")
		})
	}
}

func TestMQTTInputHoldsWhileTheRegistryIsDown(t *testing.T) {
	s := newSite(t, logGood)
	broker, schemas := service.StartMosquitto(t), registrytest.Start(t, registrytest.Options{})
	client, err := registry.New(schemas.Settings())
	s.check(err)
	defer client.Close()
	_, err = client.ID(t.Context(), "a-value", `"int"`)
	s.check(err)
	schemas.SetDown(true)
	s.addMQTT(`broker: %q, topic: a, schema_registry: {url: %q}`, broker.URL, schemas.URL)
	s.sendMQTT(broker, false, "a", "\x00\x00\x00\x00\x01\x54", "a", "7")
	s.contains(s.awaitState(fromMQTT, "bad").LastError, "schema registry")
	schemas.SetDown(false)
	s.awaitPrinted(buffer, "42", "7")
	s.awaitMQTT(mqttCounts{Connected: true, Accepted: 2})
}

func TestMQTTInputKeepsTheStartOfAMessageThatIsTooLarge(t *testing.T) {
	s := newSite(t, logGood)
	broker := service.StartMosquitto(t)
	s.addMQTT(`broker: %q, topic: a`, broker.URL)
	s.sendMQTT(broker, false, "a", strings.Repeat("x", 9<<20), "a", strings.Repeat("\xff", 8<<20), "a", "7")
	s.awaitMQTT(mqttCounts{Connected: true, Accepted: 1, SetAside: 2})
	s.run("aside", "replay", fromMQTT)
	s.contains(s.ctl("aside", "list", fromMQTT), "it had 9437184 bytes")
	s.awaitPrinted(buffer, "7")
}

// startChoosyBroker refuses the filter "secret" until it is allowed, and grants any other at qos 0.
func startChoosyBroker(s *site, allowed *atomic.Bool) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	s.check(err)
	var serving sync.WaitGroup
	serve := func(c net.Conn) {
		defer c.Close()
		_ = c.SetDeadline(time.Now().Add(time.Minute))
		for in := bufio.NewReader(c); ; {
			p, err := packets.ReadPacket(in)
			if err != nil {
				return
			}
			var answer packets.Packet = new(packets.Pingresp)
			switch p := p.Content.(type) {
			case *packets.Disconnect:
				return
			case *packets.Connect:
				answer = &packets.Connack{Properties: new(packets.Properties)}
			case *packets.Subscribe:
				code := byte(packets.SubackGrantedQoS0)
				if p.Subscriptions[0].Topic == "secret" && !allowed.Load() {
					code = packets.SubackNotauthorized
				}
				answer = &packets.Suback{PacketID: p.PacketID, Reasons: []byte{code}, Properties: new(packets.Properties)}
			}
			_, _ = answer.WriteTo(c) // the next read fails too
		}
	}
	serving.Go(func() {
		for c, err := listener.Accept(); err == nil; c, err = listener.Accept() {
			serving.Go(func() { serve(c) })
		}
	})
	s.t.Cleanup(func() {
		s.stop(line)
		listener.Close()
		serving.Wait()
	})
	return "tcp://" + listener.Addr().String()
}

func TestMQTTInputReportsRefusedSubscriptions(t *testing.T) {
	s := newSite(t, logGood)
	var allowed atomic.Bool
	s.addMQTT(`broker: %q, keep_alive: 1s, topic: secret, subscriptions: [{topic: open}]`, startChoosyBroker(s, &allowed))
	warnings := func() string { return strings.Join(s.status(fromMQTT).Warnings, "\n") }
	s.contains(warnings(), `refused the subscription to "secret": permission denied`)
	s.contains(warnings(), `granted only qos 0 for "open"`)
	if output, _, ok := s.run("check", fromMQTT); ok || !strings.Contains(output, "permission denied") {
		t.Errorf("the check says %s", output)
	}
	allowed.Store(true)
	await(s, "a refusal", false, func() bool { return strings.Contains(warnings(), "refused") })
	allowed.Store(false)
	s.ctl("set", fromMQTT, "subscriptions=[]")
	s.contains(s.awaitState(fromMQTT, "bad").LastError, `refused the subscription to "secret"`)
}

func TestMQTTInputSettingsAreChecked(t *testing.T) {
	s := newSite(t, logGood)
	for properties, cause := range map[string]string{
		`qos: 1`:         "set topic or subscriptions",
		`topic: "a/#/b"`: "# the whole last level",
		`topic: "a/+", subscriptions: [{topic: "+/b"}]`:                  `subscriptions.0.topic: "+/b" overlaps "a/+"`,
		`subscriptions: [{topic: a, item: "{key}"}]`:                     "subscriptions.0.item: these messages have no key",
		`subscriptions: [{topic: a, decoding: {avro: {schema: "nil"}}}]`: "subscriptions.0.decoding.avro.schema",
		`topic: a, tls: {}`:               "tls needs a tls:// broker",
		`topic: a, item: ` + plant + `/x`: "is outside " + line,
	} {
		s.refused(cause, "apply", "-f", s.file("objects: [{path: "+fromMQTT+", kind: MqttInput, broker: 'tcp://127.0.0.1:1', enabled: false, "+properties+"}]"))
	}
}
