package packet

import (
	"bytes"
	"encoding/binary"

	v5 "github.com/eclipse/paho.golang/packets"

	"penstock/pkg/broker/filter"
)

// Publish is a PUBLISH packet.
type Publish struct {
	Topic       string
	Payload     []byte
	ID          uint16
	QoS         byte
	Retain, Dup bool
	// Properties are those that pass through unchanged, as on the wire, without their length.
	Properties []byte
	// Expiry is in seconds, and counts if Expires is set.
	Expiry  uint32
	Expires bool
	// Subscriptions are the identifiers that a subscriber gets.
	Subscriptions []uint32
}

// Decode reads a frame into p, whose Payload then shares its memory. A Topic that is unchanged costs no copy and no check.
func (p *Publish) Decode(v Version, f Frame) error {
	*p = Publish{Topic: p.Topic, QoS: f.Flags >> 1 & 3, Retain: f.Flags&1 != 0, Dup: f.Flags&8 != 0}
	if p.QoS == 3 || p.QoS == 0 && p.Dup {
		return f.malformed("its QoS is 3, or 0 with DUP")
	}
	if len(f.Body) < 2 || len(f.Body) < 2+int(binary.BigEndian.Uint16(f.Body))+2*min(1, int(p.QoS)) {
		return f.malformed("it ends early")
	}
	end := 2 + int(binary.BigEndian.Uint16(f.Body))
	topic, rest := f.Body[2:end], f.Body[end:]
	if p.QoS > 0 {
		if p.ID, rest = binary.BigEndian.Uint16(rest), rest[2:]; p.ID == 0 {
			return f.malformed("its packet id is 0")
		}
	}
	if v == V5 {
		length, n := varint(rest)
		if n <= 0 || n+length > len(rest) {
			return f.malformed("its properties end early")
		} else if length > 0 {
			if err := p.decodeProperties(f, rest[:n+length]); err != nil {
				return err
			}
		}
		rest = rest[n+length:]
	}
	if p.Payload = rest; len(topic) > 0 && p.Topic == string(topic) {
		return nil
	}
	p.Topic = string(topic)
	return checkTopic(p.Topic)
}

func checkTopic(topic string) error {
	if err := filter.CheckName(topic); err != nil {
		return &Fault{BadTopic, err.Error()}
	}
	return nil
}

func (p *Publish) decodeProperties(f Frame, data []byte) (err error) {
	var properties v5.Properties
	switch err := properties.Unpack(bytes.NewBuffer(data), v5.PUBLISH); {
	case err != nil:
		return f.malformed(err)
	case properties.TopicAlias != nil:
		return Faultf(BadTopicAlias, "this broker takes no topic aliases")
	case properties.SubscriptionIdentifier != nil:
		return Faultf(ProtocolError, "a client's PUBLISH may have no subscription identifier")
	case properties.MessageExpiry != nil:
		p.Expiry, p.Expires = *properties.MessageExpiry, true
	}
	p.Properties, err = PassedOn(&properties)
	return err
}

// PassedOn encodes those of a message's properties that its subscribers get unchanged. It refuses any that would make them hang up.
func PassedOn(p *v5.Properties) ([]byte, error) {
	valid := isText(p.ContentType) && (p.PayloadFormat == nil || *p.PayloadFormat <= 1)
	for _, user := range p.User {
		valid = valid && isText(user.Key, user.Value)
	}
	if !valid {
		return nil, Faultf(Malformed, "a property of the message is not valid UTF-8, or its payload format is neither 0 nor 1")
	}
	if p.ResponseTopic != "" {
		if err := filter.CheckName(p.ResponseTopic); err != nil {
			return nil, Faultf(ProtocolError, "the response topic: %v", err)
		}
	}
	passed := v5.Properties{PayloadFormat: p.PayloadFormat, ContentType: p.ContentType, ResponseTopic: p.ResponseTopic, CorrelationData: p.CorrelationData, User: p.User}
	return passed.Pack(v5.PUBLISH)
}

func (p *Publish) lengths(v Version) (body, properties int) {
	body = 2 + len(p.Topic) + 2*min(1, int(p.QoS)) + len(p.Payload)
	if v < V5 {
		return body, 0
	}
	if properties = len(p.Properties); p.Expires {
		properties += 5
	}
	for _, id := range p.Subscriptions {
		properties += 1 + varintSize(int(id))
	}
	return body + varintSize(properties) + properties, properties
}

// Size is that of the whole packet.
func (p *Publish) Size(v Version) int {
	body, _ := p.lengths(v)
	return 1 + varintSize(body) + body
}

// Append encodes the packet.
func (p *Publish) Append(dst []byte, v Version) []byte {
	first := v5.PUBLISH<<4 | p.QoS<<1
	if p.Retain {
		first |= 1
	}
	if p.Dup {
		first |= 8
	}
	body, properties := p.lengths(v)
	dst = binary.AppendUvarint(append(dst, first), uint64(body))
	dst = append(binary.BigEndian.AppendUint16(dst, uint16(len(p.Topic))), p.Topic...)
	if p.QoS > 0 {
		dst = binary.BigEndian.AppendUint16(dst, p.ID)
	}
	if v == V5 {
		if dst = binary.AppendUvarint(dst, uint64(properties)); p.Expires {
			dst = binary.BigEndian.AppendUint32(append(dst, v5.PropMessageExpiry), p.Expiry)
		}
		for _, id := range p.Subscriptions {
			dst = binary.AppendUvarint(append(dst, v5.PropSubscriptionIdentifier), uint64(id))
		}
		dst = append(dst, p.Properties...)
	}
	return append(dst, p.Payload...)
}

// Ack is a PUBACK, PUBREC, PUBREL or PUBCOMP.
type Ack struct {
	Type byte
	ID   uint16
	Code Code
}

// DecodeAck reads one.
func DecodeAck(v Version, f Frame) (Ack, error) {
	if len(f.Body) < 2 || v < V5 && len(f.Body) > 2 {
		return Ack{}, f.malformed("its length is wrong")
	}
	a := Ack{Type: f.Type, ID: binary.BigEndian.Uint16(f.Body)}
	if len(f.Body) > 2 {
		a.Code = Code(f.Body[2])
	}
	if len(f.Body) > 3 {
		return a, f.unpack(3, func(b *bytes.Buffer) error { return new(v5.Properties).Unpack(b, f.Type) })
	}
	return a, nil
}

// Append encodes the packet. MQTT 3.1.1 has no place for the code.
func (a Ack) Append(dst []byte, v Version) []byte {
	first := a.Type<<4 | flagsOf(a.Type)
	if v < V5 || a.Code == Success {
		return append(dst, first, 2, byte(a.ID>>8), byte(a.ID))
	}
	return append(dst, first, 3, byte(a.ID>>8), byte(a.ID), byte(a.Code))
}
