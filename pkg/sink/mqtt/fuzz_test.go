package mqtt

import (
	"bufio"
	"bytes"
	"testing"

	"github.com/eclipse/paho.golang/packets"

	"penstock/pkg/alloctest"
)

// FuzzAnswers checks that a broker's bytes cost bounded memory, and settle only the message that they name.
func FuzzAnswers(f *testing.F) {
	for _, seed := range []string{
		"\x40\x02\x00\x01", "\x40\x08\x00\x02\x99\x04\x1f\x00\x01x", "\x50\x02\x00\x01\x70\x02\x00\x01", "\xe0\x02\x95\x00", "\xe0\x00", "\xd0\x00",
		"\x20\x0b\x00\x00\x08\x21\x00\x0a\x27\x00\x00\x10\x00", "\x40\xff\xff\xff\x7f", "\x40\x02\x00\x00", "\x30\x05\x00\x01t\x00x",
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		w := &wire5{in: bufio.NewReader(bytes.NewReader(data)), out: bufio.NewWriter(new(bytes.Buffer)), qos: 1, quota: maxWindow, next: 2}
		w.outcomes[0].awaited, w.outcomes[1].awaited = true, true
		for {
			var p *packets.ControlPacket
			var err error
			alloctest.AtMost(t, 8<<20, func() { p, err = readPacket(w.in) })
			if err != nil {
				return
			}
			if ack, ok := p.Content.(*packets.Connack); ok {
				if w.accept(ack) == nil && (w.quota < 1 || w.quota > maxWindow || w.limit > maxPacket) {
					t.Fatalf("the terms became a window of %d and a limit of %d", w.quota, w.limit)
				}
				continue
			}
			before := w.outcomes
			if w.handle(p.Content) != nil {
				return
			}
			for slot, now := range w.outcomes {
				confirms := (p.Type == packets.PUBACK || p.Type == packets.PUBCOMP) && int(p.PacketID()) == slot+1
				if before[slot].awaited && !now.awaited && now.err == nil && !confirms {
					t.Fatalf("%v confirmed message %d", p, slot+1)
				}
			}
		}
	})
}

// FuzzDeliveries checks that a broker's bytes cost a subscriber bounded memory, and are acknowledged only when it says so.
func FuzzDeliveries(f *testing.F) {
	for _, seed := range []string{
		"\x30\x05\x00\x01t\x00x", "\x32\x09\x00\x01t\x00\x07\x02\x01\x01x", "\x90\x04\x00\x01\x00\x87", "\x62\x02\x00\x01", "\xe0\x01\x8e", "\x30\xff\xff\xff\x7f",
	} {
		f.Add([]byte(seed), true)
	}
	f.Fuzz(func(t *testing.T, data []byte, v5 bool) {
		c := &inbound{in: bufio.NewReader(bytes.NewReader(data)), v5: v5, grants: make([]Grant, 1), awaited: map[uint16]bool{1: true}}
		for err := error(nil); err == nil; c.out.Reset() {
			var p packet
			alloctest.AtMost(t, MaxDelivery+1<<20, func() {
				if p, err = c.readPacket(); err == nil {
					err = c.handle(p, Subscription{Filters: []Filter{{Topic: "t"}}}, &trialHandler{done: func() {}})
				}
			})
			if p.typ != packets.PUBREL && c.out.Len() > 0 {
				t.Fatalf("a packet of type %d was answered with %x", p.typ, c.out.Bytes())
			}
		}
	})
}
