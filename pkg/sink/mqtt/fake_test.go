package mqtt_test

import (
	"bufio"
	"bytes"
	"context"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	v5 "github.com/eclipse/paho.golang/packets"
	v3 "github.com/eclipse/paho.mqtt.golang/packets"

	"penstock/integration/service"
)

// silence is a verdict: the fake drops the message and does not answer.
const silence = 0xff

// fake is a broker that only records QoS 1 publications.
type fake struct {
	// only3, if set, is the answer to a version 5 connect before hanging up.
	only3   []byte
	terms   v5.Properties
	hangUps atomic.Int64 // how many more connections to drop unanswered

	tb      testing.TB
	address string
	cancel  context.CancelFunc
	serving sync.WaitGroup

	mu       sync.Mutex
	verdict  func(payload []byte) (reasonCode byte) // under 3.1.1, any refusal is silence
	payloads []string
	users    []v5.User
}

func startFake(tb testing.TB, f *fake) *fake {
	f.tb, f.address = tb, service.FreeAddress(tb)
	f.start()
	tb.Cleanup(f.stop)
	return f
}

func (f *fake) url() string { return "tcp://" + f.address }

func (f *fake) start() {
	listener, err := net.Listen("tcp", f.address)
	if err != nil {
		f.tb.Fatal(err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	f.cancel = func() { cancel(); listener.Close() }
	f.serving.Go(func() {
		for {
			c, err := listener.Accept()
			if err != nil {
				return
			}
			f.serving.Go(func() {
				defer c.Close()
				defer context.AfterFunc(ctx, func() { c.Close() })()
				f.serve(c)
			})
		}
	})
}

func (f *fake) stop() {
	f.cancel()
	f.serving.Wait()
}

func (f *fake) judge(verdict func([]byte) byte) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.verdict = verdict
}

func (f *fake) received() []string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.payloads)
}

func (f *fake) take(payload []byte, users []v5.User) (code byte) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.verdict != nil {
		code = f.verdict(payload)
	}
	if code == 0 {
		f.payloads, f.users = append(f.payloads, string(payload)), append(f.users, users...)
	}
	return code
}

// serve ignores write errors, since the next read fails too.
func (f *fake) serve(c net.Conn) {
	in := bufio.NewReader(c)
	head, _ := in.Peek(10)
	switch {
	case f.hangUps.Add(-1) >= 0:
	case bytes.Contains(head, []byte("MQTT\x04")):
		f.serve3(in, c)
	case f.only3 != nil:
		_, _ = c.Write(f.only3)
	default:
		f.serve5(in, c)
	}
}

func (f *fake) serve3(in *bufio.Reader, out net.Conn) {
	for {
		packet, err := v3.ReadPacket(in)
		if err != nil {
			return
		}
		switch p := packet.(type) {
		case *v3.ConnectPacket:
			_ = v3.NewControlPacket(v3.Connack).Write(out)
		case *v3.PublishPacket:
			if f.take(p.Payload, nil) == 0 {
				ack := v3.NewControlPacket(v3.Puback).(*v3.PubackPacket)
				ack.MessageID = p.MessageID
				_ = ack.Write(out)
			}
		}
	}
}

func (f *fake) serve5(in *bufio.Reader, out net.Conn) {
	for {
		packet, err := v5.ReadPacket(in)
		if err != nil {
			return
		}
		switch p := packet.Content.(type) {
		case *v5.Connect:
			_, _ = (&v5.Connack{Properties: &f.terms}).WriteTo(out)
		case *v5.Publish:
			if code := f.take(p.Payload, p.Properties.User); code != silence {
				_, _ = (&v5.Puback{PacketID: p.PacketID, ReasonCode: code, Properties: new(v5.Properties)}).WriteTo(out)
			}
		}
	}
}
