package kind

import (
	"errors"
	"time"
)

// Sink is a store's connection to Kafka or to an MQTT broker.
type Sink struct {
	Kafka *Kafka `json:"kafka" doc:"Sends messages to a Kafka cluster."`
	MQTT  *MQTT  `json:"mqtt" doc:"Sends messages to an MQTT broker."`
}

// Validate refuses a sink with two destinations.
func (s Sink) Validate() error {
	if s.Kafka != nil && s.MQTT != nil {
		return errors.New("set kafka or mqtt, not both")
	}
	return nil
}

// Kafka is a producer's connection to a Kafka cluster.
type Kafka struct {
	BootstrapServers string            `json:"bootstrap_servers" required:"true" doc:"Brokers to contact first, as host:port separated by commas."`
	Topic            string            `json:"topic" doc:"Topic for messages that name none."`
	Key              string            `json:"key" doc:"Key for messages that have none; when empty, the source's path."`
	Partition        int32             `json:"partition" default:"-1" min:"-1" doc:"Partition for every message, or -1 to choose by key as the Java client does."`
	Compression      string            `json:"compression" default:"none" enum:"none,gzip,snappy,lz4,zstd" doc:"Codec that compresses record batches."`
	ClientID         string            `json:"client_id" default:"penstock" doc:"Name by which brokers know this producer in logs and quotas."`
	Timeout          time.Duration     `json:"timeout" default:"30s" min:"1s" doc:"How long a send may go without a confirmation before it fails."`
	SecurityProtocol string            `json:"security_protocol" default:"plaintext" enum:"plaintext,ssl,sasl_plaintext,sasl_ssl" doc:"Whether the connection uses TLS, a SASL login, both or neither."`
	TLS              *TLS              `json:"tls" doc:"Certificates for the ssl and sasl_ssl protocols."`
	SASL             *SASL             `json:"sasl" doc:"Login for the sasl_plaintext and sasl_ssl protocols."`
	Properties       map[string]string `json:"properties" doc:"Further librdkafka properties; those that could lose or reorder data are refused."`
}

// Validate refuses security sections that the protocol would ignore or lacks.
func (k Kafka) Validate() error {
	usesTLS := k.SecurityProtocol == "ssl" || k.SecurityProtocol == "sasl_ssl"
	usesSASL := k.SecurityProtocol == "sasl_plaintext" || k.SecurityProtocol == "sasl_ssl"
	switch {
	case k.TLS != nil && !usesTLS:
		return errors.New("tls needs security_protocol ssl or sasl_ssl")
	case k.SASL != nil && !usesSASL:
		return errors.New("sasl needs security_protocol sasl_plaintext or sasl_ssl")
	case k.SASL == nil && usesSASL:
		return errors.New("security_protocol " + k.SecurityProtocol + " needs a sasl section")
	}
	return nil
}

// SASL is a login to Kafka.
type SASL struct {
	Mechanism string `json:"mechanism" default:"PLAIN" enum:"PLAIN,SCRAM-SHA-256,SCRAM-SHA-512" doc:"How the password is proved to the broker."`
	Username  string `json:"username" required:"true" doc:"Name to log in with."`
	Password  string `json:"password" required:"true" secret:"true" doc:"Password to log in with."`
}

// MQTT is a client's connection to an MQTT broker.
type MQTT struct {
	Broker     string        `json:"broker" required:"true" doc:"Address of the broker, as tcp://host:port or tls://host:port."`
	Topic      string        `json:"topic" doc:"Topic for messages that name none."`
	QoS        int           `json:"qos" default:"1" min:"0" max:"2" doc:"Quality of service; at 0 the broker confirms nothing, so messages can be lost."`
	Retain     bool          `json:"retain" doc:"Asks the broker to keep each topic's last message for new subscribers."`
	Protocol   string        `json:"protocol" default:"auto" enum:"auto,5,3.1.1" doc:"MQTT version; auto tries 5, which reports refused messages, and falls back to 3.1.1."`
	ClientID   string        `json:"client_id" doc:"Client identifier, which must be unique on the broker; random when empty."`
	KeepAlive  time.Duration `json:"keep_alive" default:"30s" min:"1s" max:"18h" doc:"Idle time after which the connection is tested with a ping."`
	Username   string        `json:"username" doc:"Name to log in with."`
	Password   string        `json:"password" secret:"true" doc:"Password to log in with."`
	TLS        *TLS          `json:"tls" doc:"Certificates for a tls:// broker."`
	MaxPayload Size          `json:"max_payload" default:"0" doc:"Size above which a message is set aside, for a broker that cannot report its own limit; 0 means none."`
	Timeout    time.Duration `json:"timeout" default:"30s" min:"100ms" doc:"How long a send may go without a confirmation before it fails."`
}

// Validate refuses a password that MQTT 3.1.1 could not send.
func (m MQTT) Validate() error {
	if m.Password != "" && m.Username == "" {
		return errors.New("password needs a username")
	}
	return nil
}

// TLS holds a client's certificates, each as PEM text or as a file on the
// machine that runs the object.
type TLS struct {
	CA       string `json:"ca" doc:"Certificates to trust, as PEM; the system's when neither this nor ca_file is set."`
	CAFile   string `json:"ca_file" doc:"PEM file of certificates to trust."`
	Cert     string `json:"cert" doc:"Client certificate, as PEM."`
	CertFile string `json:"cert_file" doc:"PEM file of the client certificate."`
	Key      string `json:"key" secret:"true" doc:"Private key of the client certificate, as PEM."`
	KeyFile  string `json:"key_file" doc:"PEM file of the client certificate's private key."`
}

// Validate refuses a part given twice, and half of a key pair.
func (t TLS) Validate() error {
	switch {
	case t.CA != "" && t.CAFile != "":
		return errors.New("set ca or ca_file, not both")
	case t.Cert != "" && t.CertFile != "":
		return errors.New("set cert or cert_file, not both")
	case t.Key != "" && t.KeyFile != "":
		return errors.New("set key or key_file, not both")
	case (t.Cert+t.CertFile == "") != (t.Key+t.KeyFile == ""):
		return errors.New("a client certificate and its key must be set together")
	}
	return nil
}
