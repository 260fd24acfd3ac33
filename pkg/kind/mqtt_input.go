package kind

import (
	"errors"
	"fmt"
	"time"
)

// The values of MQTTInput.Retained.
const (
	RetainedOnce   = "once"
	RetainedAlways = "always"
	RetainedNever  = "never"
)

const maxSubscriptions = 256

// MQTTInput is a source that subscribes to an MQTT broker.
type MQTTInput struct {
	Common
	Intake
	Connection     string `json:"connection" doc:"Path of a Connection that stands in for the properties from broker to timeout, which are then left out."`
	MQTTConnection `unless:"connection"`

	Topic         string             `json:"topic" doc:"Topic to subscribe to, or a filter with + or #."`
	Subscriptions []MQTTSubscription `json:"subscriptions" doc:"Further topics, each with its own item and decoding."`
	QoS           int                `json:"qos" default:"1" min:"0" max:"2" doc:"Quality of service; at 0 the broker keeps nothing during an outage, and 2 promises no more than 1."`
	Retained      string             `json:"retained" default:"once" enum:"once,always,never" doc:"Whether a retained message is taken if it is new, on every connection, or not at all."`

	ClientID      string        `json:"client_id" doc:"Client identifier, which names the session on the broker; when empty, one that is this input's alone."`
	CleanSession  bool          `json:"clean_session" doc:"When true, the broker keeps no session, and what is published during an outage is lost."`
	SessionExpiry time.Duration `json:"session_expiry" default:"720h" min:"1s" doc:"How long an MQTT 5 broker keeps the session and its messages with no connection."`
	MaxInflight   int           `json:"max_inflight" default:"1024" min:"1" max:"65535" doc:"Most messages that an MQTT 5 broker may send ahead of their acknowledgement, and so the most that a crash repeats."`

	Decoding
	SchemaRegistry *SchemaRegistry `json:"schema_registry" doc:"Registry for Avro messages that name their schema by its id."`
}

// MQTTSubscription is one of an input's topics.
type MQTTSubscription struct {
	Topic    string    `json:"topic" required:"true" doc:"Topic, or a filter with + or #."`
	Item     string    `json:"item" doc:"Stands in for the item of the input, or of this decoding."`
	Decoding *Decoding `json:"decoding" doc:"Stands in for all of the input's properties from value_type to max_items."`
}

// Sink gives the way to the input's broker.
func (m *MQTTInput) Sink() *Sink {
	return &Sink{MQTT: &MQTT{Connection: m.Connection, MQTTConnection: m.MQTTConnection, ClientID: m.ClientID, QoS: m.QoS, CleanSession: true}}
}

// Validate demands something to subscribe to.
func (m MQTTInput) Validate() error {
	switch {
	case m.Topic == "" && len(m.Subscriptions) == 0:
		return errors.New("set topic or subscriptions")
	case len(m.Subscriptions) > maxSubscriptions:
		return fmt.Errorf("there are more than %d subscriptions: use wildcards, or another input", maxSubscriptions)
	}
	return m.MQTTConnection.Validate()
}
