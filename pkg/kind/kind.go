// Package kind declares the properties of each kind of object, once, as a plain
// struct. Package schema reads the declarations.
//
// A field's tags are json (its name), default, min, max, enum, secret, required
// and doc; live if a change needs no restart, and system if no form offers it.
// Rules that span fields go in a Validate method. A section behind a
// pointer is optional, and nil unless it is set. An embedded struct with the tag
// unless is left zero, and its fields are refused, when the field that the tag names is set.
package kind

import "strings"

// Name is a kind of object.
type Name string

// The kinds.
const (
	CoreKind           Name = "Core"
	LocalCoreKind      Name = "LocalCore"
	ConnectorKind      Name = "Connector"
	FolderKind         Name = "Folder"
	DataStoreGroupKind Name = "DataStoreGroup"
	ItemKind           Name = "Item"
	ConnectionKind     Name = "Connection"
	BrokerKind         Name = "Broker"
	TopicKind          Name = "Topic"
	TransformKind      Name = "Transform"
	BufferKind         Name = "Buffer"
	PublisherKind      Name = "Publisher"
	ArchiveKind        Name = "Archive"
	SimulatorKind      Name = "Simulator"
	OpcUaInputKind     Name = "OpcUaInput"
	MQTTInputKind      Name = "MqttInput"
	KafkaInputKind     Name = "KafkaInput"
)

// Spec is a pointer to a kind's struct, such as *Buffer.
type Spec interface {
	// Base gives the properties that every kind has.
	Base() *Common
}

// Declaration ties a kind to its struct.
type Declaration struct {
	Name Name
	// Spec is a zero value, without defaults.
	Spec Spec
	Doc  string
}

// All lists the kinds, in the order of the reference.
func All() []Declaration {
	return []Declaration{
		{CoreKind, new(Core), "The master core, which holds the model. There is one, at /System/Core."},
		{LocalCoreKind, new(Core), "A site's core. It links the components below it to its parent, and works on when cut off."},
		{ConnectorKind, new(Component), "A component close to the plant, which accepts points into its journal."},
		{FolderKind, new(Folder), "Groups objects, and passes archive and enabled on to them."},
		{DataStoreGroupKind, new(Folder), "A folder for stores."},
		{ItemKind, new(Item), "A tag: one series of points."},
		{ConnectionKind, new(Connection), "The address of a broker and what it takes to get in, for sinks to share."},
		{BrokerKind, new(Broker), "An MQTT broker that stores its messages and sessions."},
		{TopicKind, new(Topic), "The settings of an MQTT topic of the Broker above it: what is kept, how it is delivered, and where it goes on to."},
		{TransformKind, new(Transform), "Steps that give messages further fields, for the topics of the Broker above it."},
		{BufferKind, new(Buffer), "A store that hands points to a Lua script, which acknowledges them."},
		{PublisherKind, new(Publisher), "A store that sends points to Kafka or MQTT in a known format, with no script."},
		{ArchiveKind, new(Archive), "A store that keeps history. The master has two from the start, Production and Test."},
		{SimulatorKind, new(Simulator), "A source of made-up measurements."},
		{OpcUaInputKind, new(OpcUaInput), "A source that subscribes to the variables of an OPC UA server."},
		{MQTTInputKind, new(MQTTInput), "A source that subscribes to topics of an MQTT broker."},
		{KafkaInputKind, new(KafkaInput), "A source that reads a Kafka topic, and produces to it what is written to its items."},
	}
}

// IsComponent reports whether objects of the kind run as nodes.
func (n Name) IsComponent() bool { return n.IsCore() || n == ConnectorKind }

// IsCore reports whether objects of the kind have data store sets, and components below them.
func (n Name) IsCore() bool { return n == CoreKind || n == LocalCoreKind }

// IsStore reports whether objects of the kind consume points. A Kafka input consumes the writes to its items.
func (n Name) IsStore() bool { return n.JoinsSets() || n == KafkaInputKind }

// JoinsSets reports whether a data store set may list objects of the kind.
func (n Name) JoinsSets() bool { return n == BufferKind || n == PublisherKind || n == ArchiveKind }

// IsSource reports whether objects of the kind produce points.
func (n Name) IsSource() bool {
	return n == SimulatorKind || n == BrokerKind || n == TopicKind || n.IsInput()
}

// IsInput reports whether objects of the kind take points from another system.
func (n Name) IsInput() bool { return strings.HasSuffix(string(n), "Input") }
