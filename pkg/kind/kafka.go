package kind

import (
	"errors"
	"strings"
	"time"
)

// Kafka is a sink that produces to a Kafka cluster.
type Kafka struct {
	Connection      string `json:"connection" doc:"Path of a Connection that stands in for the properties from bootstrap_servers to properties, which are then left out."`
	KafkaConnection `unless:"connection"`
	Topic           string        `json:"topic" doc:"Topic for messages that name none; may hold placeholders such as {source}."`
	Key             string        `json:"key" doc:"Key for messages that have none; may hold placeholders. When empty, the source's path."`
	Partition       int32         `json:"partition" default:"-1" min:"-1" doc:"Partition for every message, or -1 to choose by key as the Java client does."`
	TopicCreation   TopicCreation `json:"topic_creation" doc:"What happens when a topic does not exist."`
}

// TopicCreation says whether and how a sink creates the topics that it lacks.
type TopicCreation struct {
	Enabled           bool  `json:"enabled" default:"true" doc:"Creates a missing topic; when false, its messages wait for it."`
	Partitions        int32 `json:"partitions" default:"-1" min:"-1" max:"100000" doc:"Partitions of a new topic, or -1 for the broker's default."`
	ReplicationFactor int32 `json:"replication_factor" default:"-1" min:"-1" max:"10000" doc:"Replicas of a new topic, or -1 for the broker's default."`
}

// Validate refuses a topic that could hold nothing.
func (t TopicCreation) Validate() error {
	if t.Enabled && (t.Partitions == 0 || t.ReplicationFactor == 0) {
		return errors.New("partitions and replication_factor must be at least 1, or -1 for the broker's default")
	}
	return nil
}

// KafkaConnection says how to reach a Kafka cluster, and perhaps its stand-in.
type KafkaConnection struct {
	KafkaCluster
	Failover *KafkaFailover `json:"failover" doc:"A second, independent cluster that takes the messages while the first cannot be reached."`
	ClientID string         `json:"client_id" default:"penstock" doc:"Name by which brokers know this client in logs and quotas."`
	Timeout  time.Duration  `json:"timeout" default:"30s" min:"1s" doc:"How long a send may go without a confirmation before it fails, or fails over."`
	KafkaTuning
	Properties map[string]string `json:"properties" doc:"Further librdkafka properties; those that could lose or reorder data are refused."`
}

// Validate refuses a failover cluster that could not read what is made for it.
func (k KafkaConnection) Validate() error {
	if k.Failover != nil && (k.SchemaRegistry == nil) != (k.Failover.SchemaRegistry == nil) {
		return errors.New("set schema_registry for both clusters or for neither: a schema's id holds only where it was issued")
	}
	return k.KafkaCluster.Validate()
}

// KafkaCluster is one cluster's address and what it takes to get in.
type KafkaCluster struct {
	BootstrapServers string          `json:"bootstrap_servers" required:"true" doc:"Brokers to contact first, as host:port separated by commas."`
	SecurityProtocol string          `json:"security_protocol" default:"plaintext" enum:"plaintext,ssl,sasl_plaintext,sasl_ssl" doc:"Whether the connection uses TLS, a SASL login, both or neither."`
	TLS              *TLS            `json:"tls" doc:"Certificates for the ssl and sasl_ssl protocols."`
	SASL             *SASL           `json:"sasl" doc:"Login for the sasl_plaintext and sasl_ssl protocols."`
	SchemaRegistry   *SchemaRegistry `json:"schema_registry" doc:"The cluster's registry, for payloads that carry a schema's id."`
}

// UsesTLS reports whether the protocol is encrypted.
func (k KafkaCluster) UsesTLS() bool { return strings.HasSuffix(k.SecurityProtocol, "ssl") }

// Validate refuses security sections that the protocol would ignore or lacks.
func (k KafkaCluster) Validate() error {
	usesSASL := strings.HasPrefix(k.SecurityProtocol, "sasl")
	switch {
	case k.TLS != nil && !k.UsesTLS():
		return errors.New("tls needs security_protocol ssl or sasl_ssl")
	case k.SASL != nil && !usesSASL:
		return errors.New("sasl needs security_protocol sasl_plaintext or sasl_ssl")
	case k.SASL == nil && usesSASL:
		return errors.New("security_protocol " + k.SecurityProtocol + " needs a sasl section")
	}
	return nil
}

// KafkaFailover is the cluster that stands in. It inherits no login or certificate.
type KafkaFailover struct {
	KafkaCluster
	ReturnToOnline time.Duration `json:"return_to_online" default:"60s" min:"0s" doc:"How often to try the first cluster, and return if it answers; 0s stays until the second fails."`
}

// KafkaTuning trades throughput against latency and safety. A zero leaves the
// choice to librdkafka, or to KafkaConnection.Properties.
type KafkaTuning struct {
	Acks                      string        `json:"acks" default:"all" enum:"all,leader,none" doc:"Who must have a record before it counts as delivered; leader and none can lose and repeat records."`
	Compression               string        `json:"compression" default:"snappy" enum:"none,gzip,snappy,lz4,zstd" doc:"Codec that compresses record batches."`
	Linger                    time.Duration `json:"linger" min:"0s" max:"15m" doc:"Wait for more messages before a record batch leaves; if unset, 2ms for a publisher that is not batched, and else none."`
	BatchNumMessages          int           `json:"batch_num_messages" min:"0" max:"1000000" doc:"Most messages in a record batch; 10,000 if unset."`
	BatchSize                 Size          `json:"batch_size" max:"1GB" doc:"Largest record batch; 1MB if unset."`
	MaxInFlight               int           `json:"max_in_flight" min:"0" max:"5" doc:"Unanswered requests to one broker; if unset, the most that keeps order: 5, or 1 unless acks is all."`
	MessageMaxBytes           Size          `json:"message_max_bytes" max:"1GB" doc:"Size above which a message is set aside; 1MB if unset."`
	QueueBufferingMaxMessages int           `json:"queue_buffering_max_messages" min:"0" max:"2147483647" doc:"Most messages in the client's queue; the sink never puts more than 16,384 there."`
	QueueBufferingMaxSize     Size          `json:"queue_buffering_max_size" max:"1TiB" doc:"Size of the client's queue; the sink never puts more than 4MiB or one message there."`
	RequestTimeout            time.Duration `json:"request_timeout" min:"0s" max:"15m" doc:"How long a broker may wait for its replicas; 30s if unset."`
	SocketConnectionTimeout   time.Duration `json:"socket_connection_timeout" min:"0s" max:"24h" doc:"How long connecting and logging in may take; 30s if unset."`
	SocketTimeout             time.Duration `json:"socket_timeout" min:"0s" max:"5m" doc:"How long a request may go unanswered; 60s if unset."`
	SocketKeepalive           bool          `json:"socket_keepalive" default:"true" doc:"Sends TCP keep-alives."`
}
