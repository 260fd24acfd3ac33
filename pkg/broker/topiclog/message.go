package topiclog

import (
	"encoding/binary"
	"errors"
	"unsafe"

	"google.golang.org/protobuf/encoding/protowire"
)

// Message is one publication. The bytes of one that was read are shared, and must not be changed.
type Message struct {
	// ID and Time, in nanoseconds since 1970, are set by the log. IDs grow across all topics, from 1.
	ID   uint64
	Time int64

	Topic   string
	Payload []byte
	QoS     byte
	Retain  bool
	// Expires is the time after which it is no longer delivered, or 0.
	Expires int64
	// Properties are those of MQTT 5 that pass through, as on the wire, without their length.
	Properties []byte
	// Origin names the publisher.
	Origin string
	// Result is nil unless a transform ran.
	Result *Result

	topic    *topic // nil if it is forgotten
	size     int32  // on disk
	volatile bool
}

// Result is what a transform made of a message.
type Result struct {
	Fields []byte
	// Output, unless nil, is what subscribers get.
	Output []byte
	Error  string
}

// Output gives the payload for subscribers.
func (m *Message) Output() []byte {
	if m.Result != nil && m.Result.Output != nil {
		return m.Result.Output
	}
	return m.Payload
}

// messageMemory is what a message takes beside its bytes.
const messageMemory = int(unsafe.Sizeof(Message{}))

// The flags of a stored message, above its QoS.
const (
	qosMask = 3

	flagRetain = 1 << (iota + 1)
	flagFirst  // its id and time stand alone, rather than as differences
	flagTopic  // the topic is not that of the message before
	flagOrigin
	flagProperties
	flagExpires
	flagResult
	flagOutput
)

// encoder makes a record's payload. Two payloads end to end are a payload too.
type encoder struct {
	data          []byte
	count         int
	id            uint64
	time          int64
	topic, origin string
}

func flagIf(set bool, flag uint64) uint64 {
	if set {
		return flag
	}
	return 0
}

func (e *encoder) add(m *Message) {
	first := len(e.data) == 0
	flags := uint64(m.QoS&qosMask) | flagIf(m.Retain, flagRetain) | flagIf(first, flagFirst) |
		flagIf(first || m.Topic != e.topic, flagTopic) | flagIf(first || m.Origin != e.origin, flagOrigin) |
		flagIf(len(m.Properties) > 0, flagProperties) | flagIf(m.Expires != 0, flagExpires) |
		flagIf(m.Result != nil, flagResult) | flagIf(m.Result != nil && m.Result.Output != nil, flagOutput)
	b := binary.AppendUvarint(e.data, flags)
	b = binary.AppendUvarint(b, m.ID-e.id)
	b = binary.AppendVarint(b, m.Time-e.time)
	if flags&flagTopic != 0 {
		b = protowire.AppendString(b, m.Topic)
	}
	if flags&flagOrigin != 0 {
		b = protowire.AppendString(b, m.Origin)
	}
	if flags&flagProperties != 0 {
		b = protowire.AppendBytes(b, m.Properties)
	}
	if flags&flagExpires != 0 {
		b = binary.AppendVarint(b, m.Expires-m.Time)
	}
	if flags&flagResult != 0 {
		b = protowire.AppendString(protowire.AppendBytes(b, m.Result.Fields), m.Result.Error)
	}
	if flags&flagOutput != 0 {
		b = protowire.AppendBytes(b, m.Result.Output)
	}
	*e = encoder{protowire.AppendBytes(b, m.Payload), e.count + 1, m.ID, m.Time, m.Topic, m.Origin}
}

var errMalformed = errors.New("a record of the broker's journal holds no messages of this version")

// decoder reads a payload. A failure leaves it empty and broken.
type decoder struct {
	data   []byte
	broken bool
}

func (d *decoder) advance(n int) {
	if n < 0 {
		d.data, d.broken, n = nil, true, 0
	}
	d.data = d.data[n:]
}

func (d *decoder) number() uint64 {
	v, n := protowire.ConsumeVarint(d.data)
	d.advance(n)
	return v
}

func (d *decoder) bytes() []byte {
	v, n := protowire.ConsumeBytes(d.data)
	d.advance(n)
	return v[:len(v):len(v)]
}

// decode adds a payload's messages, which share its memory.
func decode(messages []Message, payload []byte) ([]Message, error) {
	var before Message
	for d := (decoder{data: payload}); len(d.data) > 0; {
		left, flags := len(d.data), d.number()
		if flags&flagFirst != 0 {
			before = Message{}
		}
		m := Message{Topic: before.Topic, Origin: before.Origin, QoS: byte(flags & qosMask), Retain: flags&flagRetain != 0}
		m.ID = before.ID + d.number()
		m.Time = before.Time + protowire.DecodeZigZag(d.number())
		if flags&flagTopic != 0 {
			m.Topic = string(d.bytes())
		}
		if flags&flagOrigin != 0 {
			m.Origin = string(d.bytes())
		}
		if flags&flagProperties != 0 {
			m.Properties = d.bytes()
		}
		if flags&flagExpires != 0 {
			m.Expires = m.Time + protowire.DecodeZigZag(d.number())
		}
		if flags&flagResult != 0 {
			m.Result = &Result{Fields: d.bytes(), Error: string(d.bytes())}
			if flags&flagOutput != 0 {
				m.Result.Output = d.bytes()
			}
		}
		if m.Payload = d.bytes(); d.broken {
			return nil, errMalformed
		}
		m.size = int32(left - len(d.data))
		messages, before = append(messages, m), m
	}
	return messages, nil
}
