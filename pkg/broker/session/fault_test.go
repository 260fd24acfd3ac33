package session_test

import (
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	v5 "github.com/eclipse/paho.golang/packets"

	"penstock/pkg/broker/brokertest"
	"penstock/pkg/journal/crashfs"
)

// badPackets gives what MQTT 5 is told of each.
func badPackets() map[string]byte {
	return map[string]byte{
		"\x00\x00":                          0x81, // no such type
		"\xc1\x00":                          0x81, // flags
		"\xc0\x01x":                         0x81,
		"\x30\xff\xff\xff\xff\x01":          0x81,
		"\x30\xff\xff\xff\x7f":              0x95, // refused before its body arrives
		"\x36\x06\x00\x01a\x00\x01\x00":     0x81, // QoS 3
		"\x32\x06\x00\x01a\x00\x00\x00":     0x81, // id 0
		"\x30\x03\x00\x09a":                 0x81,
		"\x30\x04\x00\x01#\x00":             0x90,
		"\x30\x04\x00\x01\xff\x00":          0x90,
		"\x30\x03\x00\x00\x00":              0x90,
		"\x40\x01\x00":                      0x81,
		"\x82\x03\x00\x01\x00":              0x81, // no filter
		"\x82\x07\x00\x01\x00\x00\x01a\xc0": 0x81,
		"\xa2\x03\x00\x01\x00":              0x81,
		"\x20\x02\x00\x00":                  0x82, // a server's packet
		"\x10\x0d\x00\x04MQTT\x05\x02\x00\x00\x00\x00\x00": 0x82,
	}
}

func TestABadPacketClosesItsConnectionAlone(t *testing.T) {
	inBoth(t, func(r *rig, version byte) {
		bystander, bad := r.passing("bystander", version).subscribe("#", 0), badPackets()
		if version == 5 {
			bad["\x30\x07\x00\x01a\x03\x23\x00\x01"] = 0x94
			bad["\x30\x08\x00\x01a\x04\x03\x00\x01\xff"] = 0x81 // which a subscriber would hang up on
			bad["\x30\x05\x00\x01a\x09\x01"] = 0x81
		}
		for packet, code := range bad {
			c := r.passing("bad", version)
			// What came before it counts, and is answered.
			_, err := io.WriteString(c, map[byte]string{4: "\x32\x05\x00\x01a\x00\x01", 5: "\x32\x06\x00\x01a\x00\x01\x00"}[version]+packet)
			r.must(err)
			if got := c.news(); got != "puback#1 "+cutOff(version, code) {
				t.Errorf("after %q came %s", packet, got)
			}
			bystander.got("a=")
		}
	})
}

func TestABadStartIsRefused(t *testing.T) {
	with(t, func(r *rig) {
		for hello, want := range map[string]string{
			"": "", "GET / HTTP/1.1\r\n": "", "\xc0\x00": "", "\x10\xff\xff\x7f": "",
			"\x10\x0c\x00\x04MQTT\x04\x03\x00\x00\x00\x00":   "",
			"\x10\x0c\x00\x04MQTT\x06\x02\x00\x00\x00\x00":   "\x20\x02\x00\x01",
			"\x10\x0e\x00\x06MQIsdp\x03\x02\x00\x00\x00\x00": "\x20\x02\x00\x01",
			"\x10\x0c\x00\x04MQTT\x04\x00\x00\x00\x00\x00":   "\x20\x02\x00\x02",
		} {
			conn, _ := r.dial()
			_, _ = io.WriteString(conn, hello)
			got, _ := io.ReadAll(conn)
			r.equal(got, []byte(want))
		}
		for i := range 21 {
			r.equal(r.passing(fmt.Sprint(i), 5).ack.ReasonCode, map[int]byte{20: 0x97}[i])
		}
	})
}

// FuzzBytes sends anything on a connection whose session is kept. The broker must go on serving others, and start again.
func FuzzBytes(f *testing.F) {
	for packet := range badPackets() {
		f.Add(true, []byte(packet))
	}
	f.Add(true, []byte("\x82\x07\x00\x01\x00\x00\x01#\x02\x35\x0c\x00\x02up\x00\x01\x05\x02\x00\x00\x00\x09\x50\x02\x00\x01\x62\x02\x00\x01\xe0\x00"))
	f.Add(false, []byte("\x82\x06\x00\x01\x00\x01#\x01\x33\x07\x00\x03all\x00\x01\x40\x02\x00\x01\xa2\x05\x00\x02\x00\x01#"))
	f.Add(false, []byte("\x10\x15\x00\x04MQTT\x05\x2c\x00\x00\x00\x00\x01x\x00\x00\x01w\x00\x01y"))
	f.Fuzz(func(t *testing.T, modern bool, data []byte) {
		with(t, func(r *rig) {
			bystander := r.passing("bystander", 5).subscribe("#", 0)
			hello := brokertest.Lasting("fuzzed", map[bool]byte{false: 4, true: 5}[modern])
			_, _ = r.connect(hello).Write(data)
			first, _ := r.dial()
			go func() { _, _ = io.Copy(io.Discard, first) }()
			_, _ = first.Write(data)
			synctest.Wait()
			r.publish("the/end", "of/the/fuzz")
			if news := bystander.news(); !strings.HasSuffix(news, "the/end=of/the/fuzz") {
				t.Fatalf("the bystander got %q", news)
			}
			r.cut()
			r.equal(r.connect(hello).ack.ReasonCode, 0)
		})
	})
}

// FuzzSessions has a subscriber come, go, answer and change its filters at random, between publishes and restarts, on
// topics with each kind of rule. In the end it must have just what a plain queue for each topic would have given it.
func FuzzSessions(f *testing.F) {
	for seed := range uint64(40) {
		script := make([]byte, 120)
		_, _ = rand.NewChaCha8([32]byte{byte(seed)}).Read(script)
		f.Add(script)
	}
	f.Fuzz(func(t *testing.T, script []byte) {
		with(t, func(r *rig) {
			m := &subscriber{r: r, hello: brokertest.Lasting("sub", 5), stored: map[string][]string{}, owed: map[string][]string{}, filters: map[string]bool{}}
			m.hello.Properties.ReceiveMaximum = new(uint16(3))
			m.c = r.connect(m.hello)
			for i, b := range script[:min(len(script), 300)] {
				m.step(i, b%16, []string{"plain", "narrow", "slow", "last2", "all"}[b/16%5])
			}
			m.drain()
		})
	})
}

type subscriber struct {
	r            *rig
	hello        v5.Connect
	c            *client
	filters      map[string]bool
	stored, owed map[string][]string
	unanswered   []uint16
}

func (m *subscriber) step(i int, action byte, topic string) {
	switch action {
	case 0, 1:
		m.toggle(topic)
	case 2:
		m.read()
		m.c.drop()
		m.c = m.r.connect(m.hello)
	case 3:
		m.read()
		m.r.stop()
		m.r.start()
		m.c = m.r.connect(m.hello)
	case 4:
		time.Sleep(150 * time.Millisecond)
	case 5, 6, 7:
		if m.read(); len(m.unanswered) > 0 {
			m.answer(i % len(m.unanswered))
		}
	default:
		if m.stored[topic] = append(m.stored[topic], fmt.Sprint(i)); m.filters[topic] {
			m.owed[topic] = append(m.owed[topic], fmt.Sprint(i))
		}
		m.r.publish(topic, fmt.Sprint(i))
	}
}

func (m *subscriber) toggle(topic string) {
	if m.read(); m.filters[topic] {
		m.c.send(&v5.Unsubscribe{PacketID: 1, Topics: []string{topic}})
		m.filters[topic], m.owed[topic] = false, nil
		return
	}
	stored := m.stored[topic]
	m.filters[topic], m.owed[topic] = true, slices.Clone(stored[len(stored)-int(min(policy{}.Rules(topic).Replay, uint64(len(stored)))):])
	m.c.send(&v5.Subscribe{PacketID: 1, Subscriptions: []v5.SubOptions{{Topic: topic, QoS: 1}}})
}

func (m *subscriber) answer(i int) {
	id := m.unanswered[i]
	m.unanswered = slices.Delete(m.unanswered, i, i+1)
	m.c.send(&v5.Puback{PacketID: id})
}

func (m *subscriber) read() {
	for synctest.Wait(); len(m.c.In) > 0; {
		p, ok := (<-m.c.In).(*v5.Publish)
		if !ok {
			continue
		}
		if m.r.equal(p.Duplicate, slices.Contains(m.unanswered, p.PacketID)); p.Duplicate {
			continue
		}
		owed := m.owed[p.Topic]
		m.r.equal([]string{string(p.Payload)}, owed[:min(1, len(owed))])
		m.owed[p.Topic], m.unanswered = owed[1:], append(m.unanswered, p.PacketID)
		m.r.equal(len(m.unanswered) <= 3, true)
	}
}

func (m *subscriber) drain() {
	for m.read(); len(m.unanswered) > 0 || len(m.owed["slow"]) > 0; m.read() {
		if len(m.unanswered) > 0 {
			m.answer(0)
			continue
		}
		time.Sleep(time.Second)
		m.read()
		m.r.equal(len(m.unanswered) > 0, true)
	}
	for _, owed := range m.owed {
		m.r.equal(owed, "[]")
	}
}

func TestHistoryUnderPowerCuts(t *testing.T) {
	for seed := range uint64(6) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			withDisk(t, crashfs.New(seed), 4<<20, func(r *rig) {
				random := rand.New(rand.NewPCG(seed, 0))
				ordeal, err := brokertest.StartOrdeal(r.dial)
				r.must(err)
				for range 12 {
					r.disk.FailAt(1+random.IntN(80), []crashfs.Fault{crashfs.PowerCut, crashfs.Kill, crashfs.NoSpace}[random.IntN(3)])
					ordeal.Publish(40)
					time.Sleep(time.Duration(30+random.IntN(400)) * time.Millisecond)
					r.disk.Intercept(nil)
					r.disk.PowerCut()
					r.stop()
					r.start()
				}
				r.must(ordeal.Finish())
			})
		})
	}
}
