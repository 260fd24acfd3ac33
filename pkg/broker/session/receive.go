package session

import (
	"cmp"
	"time"

	v5 "github.com/eclipse/paho.golang/packets"

	"penstock/pkg/broker/packet"
	"penstock/pkg/broker/topiclog"
)

// maxUnread bounds the answers that wait for a client that does not read them.
const maxUnread = 8 << 20

// inbox gathers the packets of one read, which then share a write to the log. Only the reader uses it.
type inbox struct {
	policy Policy
	rights *Rights
	packet packet.Publish

	messages []topiclog.Message
	// received is the QoS 2 ids that come with the messages, with their topics, or are released, with "".
	received map[uint16]string
	acks     []packet.Ack
	answers  []byte
}

// read handles the client's packets, and gives why it stopped.
func (c *conn) read() error {
	for {
		err := c.receive()
		if err := cmp.Or(c.settle(), err); err != nil {
			return err
		}
		if err := c.fill(); err != nil {
			return err
		}
	}
}

// receive handles the packets that have arrived.
func (c *conn) receive() error {
	s := c.session
	c.server.Refresh()
	s.mu.Lock()
	allowed, unread := c.review(c.server.Topics.Now()), len(c.out.data)
	c.in.policy, c.in.rights = c.policy, c.rights
	s.mu.Unlock()
	if !allowed {
		return errLeft // review has given the cause
	} else if unread > maxUnread+2*c.reader.Limit {
		return packet.Faultf(packet.QuotaExceeded, "it does not read its answers")
	}
	for {
		f, whole, err := c.reader.Next()
		if whole {
			err = c.handle(f)
		}
		if !whole || err != nil {
			return err
		}
	}
}

func (c *conn) handle(f packet.Frame) error {
	switch f.Type {
	case v5.PUBLISH:
		return c.publish(f)
	case v5.PUBACK, v5.PUBREC, v5.PUBCOMP:
		ack, err := packet.DecodeAck(c.version, f)
		if err == nil {
			c.in.acks = append(c.in.acks, ack)
		}
		return err
	case v5.PUBREL:
		return c.release(f)
	case v5.PINGREQ:
		if len(f.Body) > 0 {
			return packet.Faultf(packet.Malformed, "malformed PINGREQ: it has a body")
		}
		c.in.answers = packet.AppendPingresp(c.in.answers)
		return nil
	}
	if err := c.settle(); err != nil {
		return err
	}
	switch f.Type {
	case v5.SUBSCRIBE:
		return c.subscribe(f)
	case v5.UNSUBSCRIBE:
		return c.unsubscribe(f)
	case v5.DISCONNECT:
		return c.disconnect(f)
	}
	return packet.Faultf(packet.ProtocolError, "a connected client may not send a packet of type %d", f.Type)
}

func (c *conn) publish(f packet.Frame) error {
	in, p := &c.in, &c.in.packet
	if err := p.Decode(c.version, f); err != nil {
		return err
	}
	ack := packet.Ack{Type: v5.PUBACK, ID: p.ID}
	if p.QoS == 2 {
		ack.Type = v5.PUBREC
	}
	switch {
	case p.QoS == 2 && c.hasReceived(p.ID):
	case !in.rights.Publish.Has(p.Topic):
		// With no place for a refusal, an acknowledgement would be a lie.
		if c.version < packet.V5 || p.QoS == 0 {
			return packet.Faultf(packet.NotAuthorized, "it may not publish to %.64q", p.Topic)
		}
		c.server.report("%s may not publish to %.64q", c, p.Topic)
		ack.Code = packet.NotAuthorized
	default:
		m := topiclog.Message{Topic: p.Topic, Payload: p.Payload, QoS: p.QoS, Retain: p.Retain, Properties: p.Properties, Origin: c.id}
		if p.Expires {
			m.Expires = c.server.expiresIn(p.Expiry)
		}
		if in.messages = append(in.messages, m); p.QoS == 2 {
			in.mark(p.ID, p.Topic)
		}
	}
	if p.QoS > 0 {
		in.answers = ack.Append(in.answers, c.version)
	}
	return nil
}

func (in *inbox) mark(id uint16, topic string) {
	if in.received == nil {
		in.received = map[uint16]string{}
	}
	in.received[id] = topic
}

func (c *conn) hasReceived(id uint16) bool {
	if topic, changed := c.in.received[id]; changed {
		return topic != ""
	}
	c.session.mu.Lock()
	defer c.session.mu.Unlock()
	_, found := c.session.received[id]
	return found
}

func (c *conn) release(f packet.Frame) error {
	request, err := packet.DecodeAck(c.version, f)
	if err != nil {
		return err
	}
	ack := packet.Ack{Type: v5.PUBCOMP, ID: request.ID}
	if !c.hasReceived(ack.ID) {
		ack.Code = packet.IDNotFound
	}
	c.in.mark(ack.ID, "")
	c.in.answers = ack.Append(c.in.answers, c.version)
	return nil
}

// settle stores what the inbox has gathered, and queues its answers behind the sync.
// If the messages are refused, nothing is answered and the client sends them again.
func (c *conn) settle() (err error) {
	in, s, log := &c.in, c.session, c.server.Topics
	if len(in.messages)+len(in.acks)+len(in.answers) == 0 {
		return nil
	}
	defer in.reset()
	if len(in.messages) > 0 {
		err = log.Admit(c.ctx, in.messages, false)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	defer s.stirIfBusy()
	if len(in.acks) > 0 { // which make room for more
		c.wake()
	}
	now := log.Now()
	released := c.acknowledge(now)
	if err != nil {
		return err
	}
	if len(in.received) == 0 && !released {
		var receipt *topiclog.Receipt
		if len(in.messages) > 0 {
			receipt, err = log.Append(topiclog.Write{Messages: in.messages})
		}
		return c.queue(in.answers, receipt, err)
	}
	// At QoS 2 the ids must be as durable as the messages, and never more.
	fresh := make([]uint16, 0, len(in.received))
	for id, topic := range in.received {
		if delete(s.received, id); topic != "" {
			fresh, s.received[id] = append(fresh, id), retryAfter(c.retryEvery(in.policy.Rules(topic)), now)
		}
	}
	if err = c.answer(in.answers, in.messages, nil); err != nil {
		for _, id := range fresh {
			delete(s.received, id)
		}
	}
	return err
}

// reset keeps a busy client's memory, and lets go of the messages' bytes.
func (in *inbox) reset() {
	const few = 64
	if len(in.messages) < cap(in.messages)/8 && cap(in.messages) > few {
		in.messages = nil
	}
	clear(in.messages)
	in.messages, in.received, in.acks, in.answers = in.messages[:0], nil, in.acks[:0], in.answers[:0]
	in.packet = packet.Publish{Topic: in.packet.Topic}
}

// answer commits messages and a change with the session's progress, and queues packets behind that. It needs the session's lock.
func (c *conn) answer(packets []byte, messages []topiclog.Message, save change) error {
	receipt, err := c.session.commit(messages, save)
	c.wake()
	return c.queue(packets, receipt, err)
}

func (c *conn) queue(packets []byte, receipt *topiclog.Receipt, err error) error {
	if err == nil && len(packets) > 0 {
		c.gate(len(c.out.data), receipt)
		if c.out.data = append(c.out.data, packets...); len(c.out.gates) == 0 {
			c.wake()
		}
	}
	return err
}

// acknowledge takes in the client's answers to what it was sent, and reports whether any is owed a PUBREL. It needs the session's lock.
func (c *conn) acknowledge(now time.Time) (released bool) {
	s := c.session
	for _, ack := range c.in.acks {
		i, taken := s.flights.find(ack.ID), ack.Type == v5.PUBREC && ack.Code < packet.Unspecified
		release := packet.Ack{Type: v5.PUBREL, ID: ack.ID}
		if i == 0 || i > 0 && taken && s.flights.list[i-1].has(flightReleased) {
			c.advanced = now
		}
		if i < 0 || s.flights.list[i].has(flightExact) == (ack.Type == v5.PUBACK) {
			release.Code = packet.IDNotFound
		} else if f := &s.flights.list[i]; taken {
			s.flights.setWaiting(f, false)
			f.flags, f.retry, released = f.flags|flightReleased, retryAfter(f.retry.every, now), true
		} else if ack.Type != v5.PUBCOMP || f.has(flightReleased) {
			s.flights.remove(i)
		}
		if s.dirty = true; taken {
			c.in.answers = release.Append(c.in.answers, c.version)
		}
	}
	return released
}

func (c *conn) disconnect(f packet.Frame) error {
	request, err := packet.DecodeDisconnect(c.version, f)
	if err != nil {
		return err
	}
	s := c.session
	s.mu.Lock()
	defer s.mu.Unlock()
	if expiry := request.Properties.SessionExpiryInterval; expiry != nil {
		if *expiry > 0 && !s.durable() {
			return packet.Faultf(packet.ProtocolError, "its DISCONNECT gives an expiry to a session that had none")
		}
		s.state.ExpirySeconds = c.server.boundExpiry(*expiry)
	}
	if packet.Code(request.ReasonCode) == packet.Success {
		s.state.Will = nil
	}
	return errLeft
}
