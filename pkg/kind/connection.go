package kind

import (
	"errors"
	"strings"
)

// Connection is a way to a broker that several objects share.
type Connection struct {
	Common
	Kafka *KafkaConnection `json:"kafka" doc:"How to reach a Kafka cluster."`
	MQTT  *MQTTConnection  `json:"mqtt" doc:"How to reach an MQTT broker."`
}

// Validate demands one broker.
func (c Connection) Validate() error {
	if (c.Kafka == nil) == (c.MQTT == nil) {
		return errors.New("set one of kafka and mqtt")
	}
	return nil
}

// Protocol is the name of the section that is set.
func (c Connection) Protocol() string {
	if c.Kafka != nil {
		return "kafka"
	}
	return "mqtt"
}

// Sink gives one that has nothing but the connection, to check or try that.
func (c Connection) Sink() *Sink {
	if c.Kafka != nil {
		return &Sink{Kafka: &Kafka{KafkaConnection: *c.Kafka, Partition: -1}}
	}
	return &Sink{MQTT: &MQTT{MQTTConnection: *c.MQTT, QoS: 1, CleanSession: true}}
}

// Reference is a section that takes its connection properties from a Connection.
type Reference struct {
	// Section is a dotted name, or empty for the object itself, and its member ReferenceName holds the Path.
	Section, Path string
	// Protocol is the one that the Connection must have.
	Protocol string
}

// ReferenceName is the property that names a Connection.
const ReferenceName = "connection"

// Property is the dotted name of the path.
func (r Reference) Property() string { return strings.TrimPrefix(r.Section+"."+ReferenceName, ".") }

// SinkOf gives a spec's sink, or nil.
func SinkOf(spec Spec) *Sink {
	switch spec := spec.(type) {
	case *Buffer:
		return spec.Sink
	case *Publisher:
		return spec.Sink
	case interface{ Sink() *Sink }: // a connection or an input
		return spec.Sink()
	}
	return nil
}

// ReferenceOf gives a spec's reference to a Connection. Its Path is empty if there is none.
func ReferenceOf(spec Spec) (r Reference) {
	switch s := SinkOf(spec); {
	case !s.HasBroker():
	case s.Kafka != nil:
		r = Reference{"sink.kafka", s.Kafka.Connection, "kafka"}
	default:
		r = Reference{"sink.mqtt", s.MQTT.Connection, "mqtt"}
	}
	if IsInput(spec) {
		r.Section = ""
	}
	return r
}

// IsInput reports whether a spec embeds an Intake. Its connection properties then stand in no section.
func IsInput(spec Spec) bool {
	_, ok := spec.(interface{ AsideLimit() int })
	return ok
}
