package session_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	v5 "github.com/eclipse/paho.golang/packets"

	"penstock/pkg/broker/brokertest"
	"penstock/pkg/broker/topiclog"
)

func TestAMessagePurgedInFlightIsCountedOnce(t *testing.T) {
	with(t, func(r *rig) {
		hello := brokertest.Lasting("deaf", 5)
		c := r.connect(hello).subscribe("a", 1)
		r.publish("a", "answered late", "purged while connected")
		time.Sleep(6 * time.Minute)
		r.publish("a", "purged while away")
		time.Sleep(5 * time.Minute)
		c.send(&v5.Puback{PacketID: 1})
		c.drop()
		time.Sleep(6 * time.Minute)
		for range 2 {
			r.cut()
			r.connect(hello).got("")
			time.Sleep(time.Second)
			r.equal([]any{r.server.Figures().Lost, r.server.Topics.Figures().Lost}, "[map[deaf:2] 2]")
		}
	})
}

func TestManyRetainedMessagesCostLittleToSendAtQoS2(t *testing.T) {
	with(t, func(r *rig) {
		const count = 1500 // a list of 3 KB
		messages := make([]topiclog.Message, count)
		for i := range messages {
			messages[i] = topiclog.Message{Topic: fmt.Sprint("state/", i), Payload: []byte("x"), QoS: 2, Retain: true}
		}
		_, err := r.server.Topics.Publish(r.ctx, messages)
		r.must(err)
		hello := brokertest.Lasting("sub", 5)
		hello.Properties.ReceiveMaximum = new(uint16(1))
		c := r.connect(hello)
		_, err = c.Subscribe(slices.Repeat([]v5.SubOptions{{Topic: "#", QoS: 2}}, 3)...)
		r.must(err)
		for i := range count {
			if i == 300 {
				if written := r.server.Topics.Figures().Usage.Written; written > 200_000 {
					t.Fatalf("it has written %d bytes", written)
				}
				r.cut()
				c = r.connect(hello)
			}
			m, err := brokertest.Expect[*v5.Publish](c.Client)
			r.must(err)
			r.equal(m.Topic, messages[i].Topic)
			c.send(&v5.Pubrec{PacketID: m.PacketID})
			c.got(fmt.Sprint("pubrel#", m.PacketID))
			c.send(&v5.Pubcomp{PacketID: m.PacketID})
		}
		c.got("")
		r.equal(len(r.server.Topics.Saved("retained/")), 0)
	})
}

func TestASecondSubscriptionDoesNotCutAReplayShort(t *testing.T) {
	with(t, func(r *rig) {
		r.publish("held", "1", "2", "3")
		c := r.passing("c", 5).subscribe("held", 1)
		c.got("held=1#1")
		r.publish("held", "4", "5", "6")
		c.subscribe("+", 1)
		for id := range uint16(5) {
			c.send(&v5.Puback{PacketID: id + 1})
			c.got(fmt.Sprintf("held=%d#%[1]d", id+2))
		}
	})
}

func TestSessionsTogetherHaveALimit(t *testing.T) {
	with(t, func(r *rig) {
		hello := brokertest.Lasting("hoarder", 5)
		hoarder := r.connect(hello)
		for _, level := range []string{"a", "b"} {
			hoarder.subscribe(strings.Repeat(level, 60_000), 0)
		}
		codes, err := hoarder.Subscribe(v5.SubOptions{Topic: "more"})
		r.equal([]any{codes, err}, "[[151] <nil>]")
		r.cut()
		r.equal(r.connect(brokertest.Lasting("new", 5)).ack.ReasonCode, 0x97)
		r.equal(r.connect(v5.Connect{WillTopic: "will", WillMessage: make([]byte, 2000)}).ack.ReasonCode, 0x97)
		r.passing("passing", 5).subscribe("a", 0)
		hello.WillTopic = "will"
		r.equal(r.connect(hello).ack.SessionPresent, true)
		r.passing("hoarder", 5)
		r.equal(r.connect(brokertest.Lasting("new", 5)).ack.ReasonCode, 0)
	})
}

func TestQuietTopicsAreCompleteAmongABusyOne(t *testing.T) {
	with(t, func(r *rig) {
		hello := brokertest.Lasting("away", 5)
		r.connect(hello).subscribe("quiet/+", 0).subscribe("ram", 0).drop()
		var backlog, replay []string
		for i := range 12 {
			topic := []string{"quiet/a", "all", "quiet/b", "all", "ram"}[i%5]
			if i == 3 {
				r.cut()
			}
			r.publish(topic, fmt.Sprint(i))
			if news := fmt.Sprint(topic, "=", i); topic == "all" {
				replay = append(replay, news)
			} else {
				backlog = append(backlog, news)
			}
			_, err := r.server.Topics.Publish(r.ctx, slices.Repeat([]topiclog.Message{{Topic: "busy"}}, 3000))
			r.must(err)
			r.publish("busy", "")
		}
		r.passing("new", 5).subscribe("all", 0).got(strings.Join(replay, " "))
		r.connect(hello).got(strings.Join(backlog, " "))
	})
}
