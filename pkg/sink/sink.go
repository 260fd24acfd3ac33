// Package sink defines what a store may expect of its connection to a message
// broker. The packages below it implement that for Kafka and MQTT.
package sink

import (
	"context"
	"errors"
)

// ErrClosed is the error of a Send that Close interrupted or preceded.
var ErrClosed = errors.New("the sink is closed")

// Header is a Kafka record header or an MQTT 5 user property.
type Header struct {
	Key   string
	Value []byte
}

// Message is one Kafka record or MQTT publication.
type Message struct {
	Payload []byte
	Topic   string // empty means the configured topic
	Key     []byte // nil means the configured key, or failing that Batch.Key
	Headers []Header
}

// Batch is a run of messages that must arrive in order.
type Batch struct {
	Messages []Message
	Key      []byte // the key of last resort: the source's path
}

// Rejection names a message that can never be taken, such as one that is too
// large. The caller sets it aside.
type Rejection struct {
	Index  int // in Batch.Messages
	Reason string
}

// Result says how far a Send got.
type Result struct {
	// Settled is the length of the unbroken prefix of messages that the broker
	// confirmed or that are in Rejected. The caller sends the rest again.
	Settled int
	// Rejected is in order of Index, and every Index is below Settled.
	Rejected []Rejection
	// Err says why the next message did not settle. It is nil exactly when the
	// whole batch settled.
	Err error
}

// Sink sends messages to a broker. Its methods are safe for concurrent use.
type Sink interface {
	// Send pipelines the batch and blocks until all of it has settled, the
	// broker reports a fault that someone must mend, ctx ends, or nothing has
	// been confirmed for the configured timeout. Once it returns, the sink
	// holds nothing of the batch, and the caller may reuse its memory.
	Send(ctx context.Context, b Batch) Result
	// Trouble says why sends are waiting or failing now, or nil if they are
	// not. It is cheap and does not block.
	Trouble() error
	// Close interrupts sends in progress and releases the connection.
	Close() error
}
