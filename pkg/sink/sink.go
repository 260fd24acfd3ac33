// Package sink defines what a store may expect of its connection to a message
// broker. The packages below it implement that for Kafka and MQTT.
package sink

import (
	"context"
	"errors"
)

// ErrClosed is the error of a Send that Close interrupted or preceded.
var ErrClosed = errors.New("the sink is closed")

// ErrClusterChanged is the error of a Send whose batch was made for a cluster
// that is no longer in use. The caller asks for the Target again, and makes the
// unsettled messages anew.
var ErrClusterChanged = errors.New("the sink has changed clusters")

// Cluster is one of the two that a sink with failover has.
type Cluster int

// The clusters. A sink without failover has only Primary.
const (
	AnyCluster Cluster = iota
	Primary
	Failover
)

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
	// Retain and Properties are for MQTT. Properties are in version 5's wire form, without their length, and 3.1.1 drops them.
	Retain     bool
	Properties []byte
}

// Batch is a run of messages that must arrive in order.
type Batch struct {
	Messages []Message
	// Key is the source's path. It is the key of last resort, and stands for
	// both item and source in the configured topic and key.
	Key []byte
	// Cluster is the only one that can read the payloads, as when they hold a
	// schema's id.
	Cluster Cluster
}

// Rejection names a message that can never be taken, such as one that is too
// large. The caller sets it aside.
type Rejection struct {
	Index  int    // in Batch.Messages
	Topic  string // where it was bound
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

// Target is where a message would go now.
type Target struct {
	Cluster Cluster
	// MaxPayload is the largest payload that is known to fit. It is a guide for
	// splitting: only Send can tell that a message is too large.
	MaxPayload int
}

// Finding is what a probe learned about one cluster or broker.
type Finding struct {
	Subject string // such as "kafka 10.0.0.1:9092"
	Err     error  // why it cannot be used
	Note    string // otherwise, what was seen
}

// Sink sends messages to a broker. Its methods are safe for concurrent use.
type Sink interface {
	// Send pipelines the batch and blocks until all of it has settled, the
	// broker reports a fault that someone must mend, ctx ends, or nothing has
	// been confirmed for the configured timeout. Once it returns, the sink
	// holds nothing of the batch, and the caller may reuse its memory.
	Send(ctx context.Context, b Batch) Result
	// Target says where a message with m's topic, key and headers would go, and
	// what it could carry. The topic must be set. It waits and fails over as
	// Send does, but seldom has to ask the broker.
	Target(ctx context.Context, m Message) (Target, error)
	// Trouble says why sends are waiting or failing now, or nil if they are
	// not. It is cheap and does not block.
	Trouble() error
	// Close interrupts sends in progress and releases the connection.
	Close() error
}
