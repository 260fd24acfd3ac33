package mqtt_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	v5 "github.com/eclipse/paho.golang/packets"
	paho "github.com/eclipse/paho.mqtt.golang"
	"go.uber.org/goleak"

	"penstock/integration/service"
	"penstock/pkg/kind"
	"penstock/pkg/sink"
	"penstock/pkg/sink/internal/sinktest"
	"penstock/pkg/sink/mqtt"
)

const topic = "plant/line1"

var versions = []string{"5", "3.1.1"}

func TestMain(m *testing.M) {
	// A paho call that races with the loss of its connection ends only by its
	// timeout, and a subscriber may be between attempts to reconnect.
	goleak.VerifyTestMain(m,
		goleak.IgnoreAnyFunction("github.com/eclipse/paho%2emqtt%2egolang.(*client).Publish"),
		goleak.IgnoreAnyFunction("github.com/eclipse/paho%2emqtt%2egolang.(*client).reconnect"))
}

func config(broker, protocol string) kind.MQTT {
	return kind.MQTT{
		MQTTConnection: kind.MQTTConnection{Broker: broker, Protocol: protocol, KeepAlive: time.Hour, Timeout: sinktest.Patience},
		Topic:          topic, QoS: 1, CleanSession: true,
	}
}

func open(tb testing.TB, cfg kind.MQTT, secrets ...string) sink.Sink {
	tb.Helper()
	return sinktest.Open(tb, mqtt.New, cfg, secrets...)
}

func opener(t *testing.T, cfg kind.MQTT) func(time.Duration) sink.Sink {
	return func(timeout time.Duration) sink.Sink {
		cfg.Timeout = timeout
		return open(t, cfg)
	}
}

func payloads(messages []service.Message) []string {
	var all []string
	for _, m := range messages {
		all = append(all, string(m.Payload))
	}
	return all
}

func mosquitto(t *testing.T, protocol string, qos int) (*service.Mosquitto, sinktest.Broker) {
	const limit = 1_000_000
	m := service.StartMosquitto(t, fmt.Sprint("max_packet_size ", limit), "set_tcp_nodelay true")
	sub, cfg := m.Subscribe(topic), config(m.URL, protocol)
	cfg.QoS = qos
	if protocol == "3.1.1" {
		cfg.MaxPayload = limit / 2
	}
	return m, sinktest.Broker{
		Open: opener(t, cfg), Topic: topic, Stop: m.Stop, Start: m.Start,
		Received: func() []string { return payloads(sub.Messages()) },
	}
}

func TestContract(t *testing.T) {
	for _, version := range versions {
		for _, qos := range []int{1, 2} {
			t.Run(fmt.Sprintf("%s qos %d", version, qos), func(t *testing.T) {
				t.Parallel()
				sinktest.Run(t, func(t *testing.T) sinktest.Broker {
					_, b := mosquitto(t, version, qos)
					return b
				})
			})
		}
	}
}

func TestHoldsWhileDenied(t *testing.T) {
	for _, qos := range []int{1, 2} {
		t.Run(fmt.Sprint("qos ", qos), func(t *testing.T) {
			m, b := mosquitto(t, "auto", qos)
			sinktest.HoldsWhileDenied(t, b, func() { m.DenyWrites(topic) }, func() { m.AllowWrites(topic) })
		})
	}
}

// Unlike max_packet_size, this limit is not announced to clients.
func TestUnannouncedLimit(t *testing.T) {
	m := service.StartMosquitto(t, "message_size_limit 1000")
	sub, batch := m.Subscribe(topic), sinktest.Numbered(0, 100)
	batch.Messages[50].Payload = bytes.Repeat([]byte("x"), 2000)
	sinktest.Deliver(t, open(t, config(m.URL, "auto")), batch, 50)
	sinktest.Equal(t, payloads(sub.Messages()), sinktest.Payloads(batch, 50))
}

func TestAtMostOnceAndRetain(t *testing.T) {
	for _, version := range versions {
		t.Run(version, func(t *testing.T) {
			m := service.StartMosquitto(t)
			sub, cfg, batch := m.Subscribe(topic), config(m.URL, version), sinktest.Numbered(0, 1000)
			cfg.QoS, cfg.Retain = 0, true
			sinktest.Deliver(t, open(t, cfg), batch)
			sinktest.Eventually(t, "all messages", func() bool { return len(sub.Received()) == 1000 })
			sinktest.Equal(t, payloads(sub.Received()), sinktest.Payloads(batch))
			sinktest.Equal(t, payloads(m.Subscribe(topic).Messages()), sinktest.Payloads(batch)[999:])
		})
	}
}

func TestUnansweredMessageEndsThePrefix(t *testing.T) {
	for _, version := range versions {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			f, batch := startFake(t, new(fake)), sinktest.Numbered(0, 100)
			f.judge(func(payload []byte) byte {
				if bytes.Equal(payload, batch.Messages[40].Payload) {
					return silence
				}
				return 0
			})
			s := open(t, config(f.url(), version))
			ctx, cancel := context.WithCancel(t.Context())
			result := make(chan sink.Result, 1)
			go func() { result <- s.Send(ctx, batch) }()
			sinktest.Eventually(t, "the rest to arrive and the sink to wait", func() bool {
				return len(f.received()) == 99 && s.Trouble() != nil
			})
			cancel()
			if r := <-result; r.Settled != 40 || !errors.Is(r.Err, context.Canceled) {
				t.Errorf("got %+v, want 40 settled", r)
			}
		})
	}
}

// Left to reconnect by itself, paho would report such a message as confirmed.
func TestMessagesLostWithTheConnectionAreResent(t *testing.T) {
	for _, version := range versions {
		t.Run(version, func(t *testing.T) {
			f, batch := startFake(t, new(fake)), sinktest.Numbered(0, 100)
			var swallowed atomic.Int64
			f.judge(func(payload []byte) byte {
				if bytes.Compare(payload, batch.Messages[40].Payload) < 0 {
					return 0
				}
				swallowed.Add(1)
				return silence
			})
			s, result := open(t, config(f.url(), version)), make(chan sink.Result, 1)
			go func() { result <- s.Send(t.Context(), batch) }()
			sinktest.Eventually(t, "the rest to be in flight", func() bool { return swallowed.Load() == 60 })
			f.stop()
			f.judge(nil)
			f.start()
			if r := <-result; r.Settled != 100 || r.Err != nil {
				t.Errorf("got %+v, want all settled", r)
			}
			sinktest.Equal(t, sinktest.WithoutRepeats(f.received()), sinktest.Payloads(batch))
		})
	}
}

// Under 3.1.1 the refusal would go unreported.
func TestOutageIsNoReasonToFallBack(t *testing.T) {
	f := new(fake)
	f.hangUps.Store(1)
	f.judge(func([]byte) byte { return v5.PubackNotAuthorized })
	cfg := config(startFake(t, f).url(), "auto")
	_ = sinktest.Refused(t, open(t, cfg), sinktest.Numbered(0, 10), "permission denied")
}

func TestFallsBackToVersion3(t *testing.T) {
	for name, answer := range map[string][]byte{"refusal": {0x20, 2, 0, 1}, "hang-up": {}, "nonsense": {0x20, 0xff, 0xff, 0xff, 0x7f}} {
		t.Run(name, func(t *testing.T) {
			f, batch := startFake(t, &fake{only3: answer}), sinktest.Numbered(0, 10)
			sinktest.Deliver(t, open(t, config(f.url(), "auto")), batch)
			sinktest.Equal(t, f.received(), sinktest.Payloads(batch))
		})
	}
}

func TestMendableFaultsHoldTheData(t *testing.T) {
	for cause, c := range map[string]struct {
		broker *fake
		edit   func(*kind.MQTT)
	}{
		"names no topic":        {new(fake), func(c *kind.MQTT) { c.Topic = "" }},
		"does not speak MQTT 5": {&fake{only3: []byte{0x20, 2, 0, 1}}, func(c *kind.MQTT) { c.Protocol = "5" }},
		"at most qos 1":         {&fake{terms: v5.Properties{MaximumQOS: new(byte(1))}}, func(c *kind.MQTT) { c.QoS = 2 }},
		"does not allow retain": {&fake{terms: v5.Properties{RetainAvailable: new(byte(0))}}, func(c *kind.MQTT) { c.Retain = true }},
	} {
		t.Run(cause, func(t *testing.T) {
			cfg := config(startFake(t, c.broker).url(), "auto")
			c.edit(&cfg)
			_ = sinktest.Refused(t, open(t, cfg), sinktest.Numbered(0, 10), cause)
		})
	}
}

func TestHeadersBecomeUserProperties(t *testing.T) {
	f, batch := startFake(t, new(fake)), sinktest.Numbered(0, 2)
	batch.Messages[0].Headers = []sink.Header{{Key: "raw", Value: []byte{0xff}}}
	batch.Messages[1].Headers = []sink.Header{{Key: "unit", Value: []byte("bar")}}
	sinktest.Deliver(t, open(t, config(f.url(), "5")), batch, 0)
	f.stop()
	if want := []v5.User{{Key: "unit", Value: "bar"}}; !slices.Equal(f.users, want) {
		t.Errorf("got %v, want %v", f.users, want)
	}
}

// The names of items hold wildcards, and the sink's own topic has the source's.
func TestItemNamesInTopics(t *testing.T) {
	for _, version := range versions {
		t.Run(version, func(t *testing.T) {
			m := service.StartMosquitto(t)
			sub, cfg, batch := m.Subscribe("plant/+"), config(m.URL, version), sinktest.Numbered(0, 4)
			cfg.Topic, batch.Key = "plant/{name}", []byte("/site/Line#3")
			topics, err := mqtt.Topic(cfg)
			if err != nil {
				t.Fatal(err)
			}
			for i, item := range []string{"/site/Pump#1", "/site/A+B", "/site/m^/s"} {
				batch.Messages[i].Topic = topics.Expand(item, "/site")
			}
			sinktest.Deliver(t, open(t, cfg), batch)
			var got []string
			for _, m := range sub.Messages() {
				got = append(got, m.Topic)
			}
			sinktest.Equal(t, got, []string{"plant/Pump%231", "plant/A%2BB", "plant/m%2Fs", "plant/Line%233"})
		})
	}
}

// The session has a subscription from another client, which a clean start would end.
func TestKeptSession(t *testing.T) {
	for _, version := range versions {
		t.Run(version, func(t *testing.T) {
			m := service.StartMosquitto(t)
			owner := paho.NewClientOptions().AddBroker(m.URL).SetClientID("line1").SetCleanSession(false).SetAutoReconnect(false)
			visit := func() (kept bool) {
				client := paho.NewClient(owner)
				connected := client.Connect().(*paho.ConnectToken)
				connected.Wait()
				defer client.Disconnect(1000)
				client.Subscribe(topic, 1, nil).Wait()
				return connected.SessionPresent()
			}
			visit()
			cfg := config(m.URL, version)
			cfg.ClientID = "line1"
			for _, cfg.CleanSession = range []bool{false, true} {
				s := open(t, cfg)
				sinktest.Deliver(t, s, sinktest.Numbered(0, 100))
				s.Close()
				if kept := visit(); kept == cfg.CleanSession {
					t.Errorf("with clean_session %v, the session was kept: %v", cfg.CleanSession, kept)
				}
			}
		})
	}
}

func TestCheck(t *testing.T) {
	const secure = "tls://127.0.0.1"
	for cause, edit := range map[string]func(*kind.MQTT){
		"must be tcp://":        func(c *kind.MQTT) { c.Broker = "plant:hush-hush@127.0.0.1:1883" },
		"must not hold a login": func(c *kind.MQTT) { c.Broker = "tcp://plant:hush-hush@127.0.0.1" },
		"wildcards":             func(c *kind.MQTT) { c.Topic = "plant/#" },
		"unknown placeholder":   func(c *kind.MQTT) { c.Topic = "plant/{tag}" },
		"needs a client_id":     func(c *kind.MQTT) { c.CleanSession = false },
		"needs clean_session":   func(c *kind.MQTT) { c.CleanSession, c.ClientID, c.QoS = false, "plant", 2 },
		"qos":                   func(c *kind.MQTT) { c.QoS = 3 },
		"keep_alive":            func(c *kind.MQTT) { c.KeepAlive = 0 },
		"needs a username":      func(c *kind.MQTT) { c.Password = "hush-hush" },
		"password is too long":  func(c *kind.MQTT) { c.Username, c.Password = "plant", strings.Repeat("hush-hush", 8000) },
		"needs a tls:// broker": func(c *kind.MQTT) { c.TLS = &kind.TLS{} },
		"no PEM certificate":    func(c *kind.MQTT) { c.Broker, c.TLS = secure, &kind.TLS{CA: "text"} },
		"client certificate":    func(c *kind.MQTT) { c.Broker, c.TLS = secure, &kind.TLS{Cert: "text", Key: "hush-hush"} },
	} {
		cfg := config("tcp://127.0.0.1", "auto")
		edit(&cfg)
		err := mqtt.Check(cfg)
		sinktest.Mentions(t, err, cause)
		sinktest.Conceals(t, err.Error(), "hush-hush")
	}

	cfg, absent := config(secure, "auto"), filepath.Join(t.TempDir(), "absent.pem")
	cfg.TLS = &kind.TLS{CAFile: absent, CertFile: absent, KeyFile: absent}
	if err := mqtt.Check(cfg); err != nil {
		t.Errorf("Check read a file: %v", err)
	}
}
