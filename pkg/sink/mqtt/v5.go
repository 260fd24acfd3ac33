package mqtt

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/eclipse/paho.golang/packets"

	"penstock/pkg/sink"
	"penstock/pkg/sink/template"
)

// farewell bounds the wait to send DISCONNECT.
const farewell = 100 * time.Millisecond

// wire5 speaks MQTT 5 with paho's codecs. Paho's client is no use here: it
// reports a message's outcome only to a blocked caller, and several such
// callers publish in no fixed order.
type wire5 struct {
	socket    socket
	in        *bufio.Reader
	qos       byte
	retain    bool
	noRetain  bool // the broker would hang up on a retained message
	quota     int  // the broker's Receive Maximum
	limit     int  // the broker's Maximum Packet Size
	keepAlive time.Duration

	outMu sync.Mutex // the pinger writes too
	out   *bufio.Writer

	answers chan packets.Packet // closed when reading fails
	readErr error               // why; set before answers is closed
	closed  chan struct{}
	workers sync.WaitGroup

	// Messages are numbered in order, and those from oldest up to next are in
	// flight. A number's packet id is its place in outcomes, plus one.
	oldest, next uint64
	outcomes     [maxWindow]outcome
}

type outcome struct {
	awaited bool
	err     error
}

func (w *wire5) window() int { return w.quota }

func (w *wire5) room(topic string, m *sink.Message) int {
	properties := len(m.Properties)
	for _, h := range m.Headers {
		properties += 5 + len(h.Key) + len(h.Value)
	}
	body := w.limit
	for body > 0 && 1+prefixed(body) > w.limit {
		body--
	}
	return body - 2 - len(topic) - 2*min(int(w.qos), 1) - prefixed(properties)
}

func (w *wire5) publish(topic string, m *sink.Message) error {
	slot := w.next % maxWindow
	p := packets.Publish{Topic: topic, Payload: m.Payload, QoS: w.qos, Retain: w.retain || m.Retain && !w.noRetain, PacketID: uint16(slot + 1)}
	if len(m.Headers)+len(m.Properties) > 0 {
		p.Properties = new(packets.Properties)
	}
	if len(m.Properties) > 0 {
		if err := p.Properties.Unpack(bytes.NewBuffer(append(binary.AppendUvarint(nil, uint64(len(m.Properties))), m.Properties...)), packets.PUBLISH); err != nil {
			return rejection("invalid properties: " + err.Error())
		}
		p.Properties.TopicAlias, p.Properties.SubscriptionIdentifier = nil, nil // they meant something on another connection
	}
	for _, h := range m.Headers {
		user := packets.User{Key: h.Key, Value: string(h.Value)}
		if !template.ValidMQTTText(user.Key) || !template.ValidMQTTText(user.Value) {
			return rejection(fmt.Sprintf("invalid header %.60q: its name and value must be %s", h.Key, template.MQTTTextRule))
		}
		p.Properties.User = append(p.Properties.User, user)
	}
	if err := w.write(&p); err != nil {
		return lost(err)
	}
	w.outcomes[slot] = outcome{awaited: w.qos > 0}
	w.next++
	return nil
}

// prefixed is the size of n bytes with their length in front.
func prefixed(n int) int {
	size := n + 1
	for ; n > 127; n >>= 7 {
		size++
	}
	return size
}

func (w *wire5) await() error {
	if w.qos == 0 {
		return w.awaitWritten()
	}
	oldest := &w.outcomes[w.oldest%maxWindow]
	for oldest.awaited {
		// Flushing only before a wait lets one write carry many messages.
		if len(w.answers) == 0 && w.flush() != nil {
			w.abort() // the reader reports the loss, after any answers that came
		}
		answer, open := <-w.answers
		if !open {
			return lost(w.readErr)
		}
		if err := w.handle(answer); err != nil {
			return err
		}
	}
	w.oldest++
	return oldest.err
}

// awaitWritten is all that QoS 0 offers: the message left on a connection that
// is not known to be broken.
func (w *wire5) awaitWritten() error {
	select {
	case <-w.answers:
		return lost(errors.New("the broker hung up"))
	default:
	}
	if err := w.flush(); err != nil {
		return lost(err)
	}
	w.oldest++
	return nil
}

func (w *wire5) handle(answer packets.Packet) error {
	switch a := answer.(type) {
	case *packets.Puback:
		return w.finish(a.PacketID, a.ReasonCode, a.Properties)
	case *packets.Pubcomp:
		return w.finish(a.PacketID, a.ReasonCode, a.Properties)
	case *packets.Pubrec:
		if a.ReasonCode >= firstFailure {
			return w.finish(a.PacketID, a.ReasonCode, a.Properties)
		}
		if err := w.write(&packets.Pubrel{PacketID: a.PacketID}); err != nil {
			return lost(err)
		}
		return nil
	case *packets.Disconnect:
		r := reason{a.ReasonCode, a.Properties.ReasonString}
		switch {
		case r.blamesMessage() && w.next-w.oldest == 1:
			// Otherwise the next connection finds the culprit, by starting alone.
			w.outcomes[w.oldest%maxWindow] = outcome{err: rejection(r.Error())}
			return nil
		case r.code == packets.DisconnectNotAuthorized:
			return r
		}
		return lost(r)
	}
	return lost(fmt.Errorf("the broker sent an unexpected %T", answer))
}

func (w *wire5) finish(id uint16, code byte, props *packets.Properties) error {
	if id == 0 || id > maxWindow || !w.outcomes[id-1].awaited {
		return lost(fmt.Errorf("the broker answered packet %d, which was not sent", id))
	}
	var err error
	if r := (reason{code, props.ReasonString}); r.blamesMessage() {
		err = rejection(r.Error())
	} else if code >= firstFailure {
		err = r
	}
	w.outcomes[id-1] = outcome{err: err}
	return nil
}

func (w *wire5) write(p packets.Packet) error {
	w.outMu.Lock()
	defer w.outMu.Unlock()
	_, err := p.WriteTo(w.out)
	return err
}

func (w *wire5) flush() error {
	w.outMu.Lock()
	defer w.outMu.Unlock()
	return w.out.Flush()
}

// read passes on the broker's answers until the connection fails or goes silent.
func (w *wire5) read() {
	defer close(w.answers)
	for {
		if w.in.Buffered() == 0 {
			_ = w.socket.SetReadDeadline(time.Now().Add(2 * w.keepAlive)) // a closed socket fails the read too
		}
		p, err := readPacket(w.in)
		if err != nil {
			w.readErr = err
			_ = w.socket.SetWriteDeadline(time.Now()) // frees a blocked writer
			return
		}
		// A kept session may have subscriptions, whose messages stay unacknowledged.
		if p.Type == packets.PINGRESP || p.Type == packets.PUBLISH {
			continue
		}
		select {
		case w.answers <- p.Content:
		case <-w.closed:
			w.readErr = net.ErrClosed
			return
		}
	}
}

// readPacket refuses a length of 2 MiB or more, which the codec would allocate
// unseen and no answer to a publisher needs.
func readPacket(in *bufio.Reader) (*packets.ControlPacket, error) {
	for n := 2; n <= 4; n++ {
		head, err := in.Peek(n)
		if err != nil {
			return nil, err
		}
		if head[n-1] < 0x80 { // the length's last byte
			return packets.ReadPacket(in)
		}
	}
	return nil, errors.New("the broker sent an oversized packet")
}

func (w *wire5) ping() {
	tick := time.NewTicker(w.keepAlive)
	defer tick.Stop()
	for {
		select {
		case <-tick.C:
			if w.write(new(packets.Pingreq)) != nil || w.flush() != nil {
				return
			}
		case <-w.closed:
			return
		}
	}
}

func (w *wire5) abort() { w.socket.abort() }

func (w *wire5) close() {
	if w.oldest == w.next { // a courtesy, so its errors do not matter
		_ = w.socket.SetWriteDeadline(time.Now().Add(farewell))
		_ = w.write(new(packets.Disconnect))
		_ = w.flush()
		_ = w.socket.tcp.Close()
	}
	w.abort()
	close(w.closed)
	w.workers.Wait()
}
