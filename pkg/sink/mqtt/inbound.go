package mqtt

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/eclipse/paho.golang/packets"
	packets3 "github.com/eclipse/paho.mqtt.golang/packets"

	"penstock/pkg/wake"
)

const (
	// maxHeader is the room for a message's topic and properties, beside MaxDelivery.
	maxHeader = 256 << 10
	// keptStart is how much is kept of a payload that is too large.
	keptStart = 4 << 10
	// lastWords bounds the wait for a broker to read the last acknowledgements and hang up.
	lastWords = 2 * time.Second
)

var errMalformed = errors.New("the broker sent a malformed packet")

// inbound is a subscriber's connection, in either version. Paho's clients are no use here: they
// allocate whatever length a packet claims, and drop the connection while a handler waits for a full journal.
type inbound struct {
	socket      socket
	in          *bufio.Reader
	v5, resumed bool
	// repeats says that subscribing again brings the retained messages again.
	repeats   bool
	keepAlive time.Duration

	// The reader's. A filter's packet id is its place in grants, plus one.
	grants  []Grant
	awaited map[uint16]bool

	mu sync.Mutex
	// out is for the writer to send when it is woken, and again with its next ping.
	out, again bytes.Buffer
	woken      chan struct{}
}

// packet has all of a packet's bytes but the last cut.
type packet struct {
	typ, flags byte
	body       []byte
	cut        int
}

func (c *inbound) run(ctx context.Context, s Subscription, h Handler) error {
	c.grants, c.awaited = make([]Grant, len(s.Filters)), map[uint16]bool{}
	c.repeats = c.resumed && (!c.v5 || s.AlwaysRetained)
	for i := range s.Filters {
		c.subscribe(&c.out, s, uint16(i+1))
	}
	if c.resumed && len(s.Stale) > 0 {
		c.unsubscribe(s.Stale, uint16(len(s.Filters)+1))
	}
	c.wake()
	stop := make(chan struct{})
	var writer sync.WaitGroup
	writer.Go(func() { c.write(stop) })

	interrupted := make(chan struct{})
	keep := context.AfterFunc(ctx, func() {
		_ = c.socket.SetReadDeadline(time.Now()) // fails only if closed
		close(interrupted)
	})
	err := c.read(ctx, s, h)
	if !keep() {
		<-interrupted
		err = ctx.Err()
	}
	h.Drain()
	_ = c.socket.SetWriteDeadline(time.Now().Add(lastWords))
	close(stop)
	writer.Wait()
	c.close()
	return err
}

// close waits for the broker to hang up: closing with messages unread resets the connection, which could discard the last acknowledgements.
func (c *inbound) close() {
	defer c.socket.abort()
	_ = c.socket.SetDeadline(time.Now().Add(lastWords)) // a closed socket fails the write too
	if c.flush([]byte{packets.DISCONNECT << 4, 0}) == nil && c.socket.tcp.CloseWrite() == nil {
		_, _ = io.Copy(io.Discard, c.socket.tcp)
	}
}

func (c *inbound) subscribe(to *bytes.Buffer, s Subscription, id uint16) {
	f := s.Filters[id-1]
	if c.awaited[id] = true; !c.v5 {
		header := packets3.FixedHeader{MessageType: packets3.Subscribe, Qos: 1}
		_ = (&packets3.SubscribePacket{FixedHeader: header, MessageID: id, Topics: []string{f.Topic}, Qoss: []byte{byte(f.QoS)}}).Write(to) // a buffer never fails
		return
	}
	options := packets.SubOptions{Topic: f.Topic, QoS: byte(f.QoS), RetainAsPublished: s.RetainAsPublished, NoLocal: s.NoLocal && f.Unshared() == f.Topic}
	if !s.AlwaysRetained {
		options.RetainHandling = 1 // only for a filter that is new to the session
	}
	_, _ = (&packets.Subscribe{PacketID: id, Properties: new(packets.Properties), Subscriptions: []packets.SubOptions{options}}).WriteTo(to)
}

func (c *inbound) unsubscribe(filters []string, id uint16) {
	if c.v5 {
		_, _ = (&packets.Unsubscribe{PacketID: id, Properties: new(packets.Properties), Topics: filters}).WriteTo(&c.out) // a buffer never fails
		return
	}
	_ = (&packets3.UnsubscribePacket{FixedHeader: packets3.FixedHeader{MessageType: packets3.Unsubscribe, Qos: 1}, MessageID: id, Topics: filters}).Write(&c.out)
}

// answer queues a packet that has nothing but an id, which both versions write alike.
func (c *inbound) answer(typ byte, id uint16) {
	c.mu.Lock()
	first := c.out.Len() == 0
	c.out.Write([]byte{typ << 4, 2, byte(id >> 8), byte(id)})
	c.mu.Unlock()
	if first {
		c.wake()
	}
}

func (c *inbound) wake() {
	wake.Signal(c.woken)
}

// write pings even while the reader is held up, so that the broker keeps the connection.
func (c *inbound) write(stop <-chan struct{}) {
	ping := time.NewTicker(c.keepAlive)
	defer ping.Stop()
	for err := error(nil); err == nil; { // the reader meets the same fault, or the broker's silence
		select {
		case <-stop:
			return
		case <-c.woken:
			err = c.flush(nil)
		case <-ping.C:
			c.mu.Lock()
			_, _ = c.again.WriteTo(&c.out)
			c.mu.Unlock()
			err = c.flush([]byte{packets.PINGREQ << 4, 0})
		}
	}
}

func (c *inbound) flush(last []byte) error {
	c.mu.Lock()
	data := slices.Concat(c.out.Bytes(), last)
	c.out.Reset()
	c.mu.Unlock()
	_, err := c.socket.Write(data)
	return err
}

// patient reads a socket until it has been silent for too long, or ctx ends.
type patient struct {
	c   *inbound
	ctx context.Context
}

// Read looks at ctx after it has set the deadline, which could undo an interruption.
func (p *patient) Read(data []byte) (int, error) {
	_ = p.c.socket.SetReadDeadline(time.Now().Add(2 * p.c.keepAlive)) // a closed socket fails the read too
	if err := p.ctx.Err(); err != nil {
		return 0, err
	}
	return p.c.socket.Read(data)
}

func (c *inbound) read(ctx context.Context, s Subscription, h Handler) error {
	early, _ := c.in.Peek(c.in.Buffered()) // what came with the CONNACK
	c.in = bufio.NewReaderSize(io.MultiReader(bytes.NewReader(early), &patient{c, ctx}), 64<<10)
	for {
		p, err := c.readPacket()
		if err != nil {
			return lost(err)
		}
		if err := c.handle(p, s, h); err != nil {
			return err
		}
	}
}

func (c *inbound) readPacket() (p packet, err error) {
	first, err := c.in.ReadByte()
	if err != nil {
		return p, err
	}
	length, err := binary.ReadUvarint(c.in)
	if err != nil {
		return p, err
	} else if length > maxPacket {
		return p, errMalformed
	}
	kept := int(length)
	if kept > MaxDelivery+maxHeader {
		kept = maxHeader
	}
	p = packet{first >> 4, first & 0x0f, make([]byte, kept), int(length) - kept}
	if _, err = io.ReadFull(c.in, p.body); err == nil {
		_, err = c.in.Discard(p.cut)
	}
	return p, err
}

func (c *inbound) handle(p packet, s Subscription, h Handler) error {
	switch {
	case p.typ == packets.PUBLISH:
		d, err := c.delivery(p)
		if err != nil {
			return lost(err)
		}
		return h.Message(d)
	case p.typ == packets.PINGRESP, p.typ == packets.UNSUBACK:
		return nil
	case p.typ == packets.DISCONNECT:
		goodbye := packets.Disconnect{Properties: new(packets.Properties)}
		_ = goodbye.Unpack(bytes.NewBuffer(p.body)) // whatever it says, the connection is over
		return lost(reason{goodbye.ReasonCode, goodbye.Properties.ReasonString})
	case p.typ == packets.PUBREL && len(p.body) >= 2:
		c.answer(packets.PUBCOMP, binary.BigEndian.Uint16(p.body))
		return nil
	case p.typ == packets.SUBACK && len(p.body) >= 3 && c.awaited[binary.BigEndian.Uint16(p.body)]:
		return c.granted(binary.BigEndian.Uint16(p.body), p.body[len(p.body)-1], s, h)
	}
	return lost(errMalformed)
}

func (c *inbound) granted(id uint16, code byte, s Subscription, h Handler) error {
	if c.grants[id-1] = (Grant{QoS: int(code)}); code >= firstFailure {
		c.grants[id-1] = Grant{Refusal: reason{code: code}}
	}
	if delete(c.awaited, id); len(c.awaited) > 0 {
		return nil
	}
	c.mu.Lock()
	for i, g := range c.grants {
		if g.Refusal != nil {
			c.subscribe(&c.again, s, uint16(i+1))
		}
	}
	c.mu.Unlock()
	return h.Subscribed(slices.Clone(c.grants), c.resumed)
}

// delivery reads a PUBLISH in place. The codecs copy each payload twice.
func (c *inbound) delivery(p packet) (Delivery, error) {
	const duplicate, retain = 0x08, 0x01
	d, rest := Delivery{QoS: p.flags >> 1 & 3, Retained: p.flags&retain != 0}, p.body
	d.Repeated = d.Retained && c.repeats && p.flags&duplicate == 0
	if len(rest) < 2 || d.QoS > 2 {
		return d, errMalformed
	}
	end := 2 + int(binary.BigEndian.Uint16(rest))
	if end == 2 || len(rest) < end+2*min(int(d.QoS), 1) { // no topic alias was allowed
		return d, errMalformed
	}
	if d.Topic, rest = string(rest[2:end]), rest[end:]; d.QoS > 0 {
		typ, id := packets.PUBACK+d.QoS-1, binary.BigEndian.Uint16(rest) // PUBREC is the next
		d.Ack, rest = func() { c.answer(typ, id) }, rest[2:]
	}
	if c.v5 {
		length, size := binary.Uvarint(rest)
		if size <= 0 || length > uint64(len(rest)-size) {
			return d, errMalformed
		}
		end = size + int(length)
		d.Properties, rest = rest[size:end], rest[end:]
	}
	if d.Payload, d.Size = rest, len(rest)+p.cut; d.Size > MaxDelivery {
		d.Payload = bytes.Clone(rest[:min(len(rest), keptStart)])
	}
	return d, nil
}
