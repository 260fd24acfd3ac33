package kafka

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"penstock/pkg/kind"
)

// canonical resolves the aliases of the properties that we set or refuse.
func canonical(name string) string {
	switch short := strings.TrimPrefix(name, "topic."); short { // topic properties may carry this prefix
	case "acks", "request.required.acks":
		return "acks"
	case "message.timeout.ms", "delivery.timeout.ms":
		return "message.timeout.ms"
	case "compression.codec", "compression.type":
		return "compression.codec"
	case "partitioner", "queuing.strategy", "request.timeout.ms":
		return short
	}
	switch name {
	case "metadata.broker.list":
		return "bootstrap.servers"
	case "queue.buffering.max.ms":
		return "linger.ms"
	case "message.send.max.retries":
		return "retries"
	case "max.in.flight.requests.per.connection":
		return "max.in.flight"
	case "sasl.oauthbearer.client.credentials.client.id", "sasl.oauthbearer.client.credentials.client.secret":
		return strings.Replace(name, "client.credentials.", "", 1)
	case "sasl.mechanism":
		return "sasl.mechanisms"
	}
	return name
}

// refusal says why a pass-through property is not allowed, or "" if it is.
func refusal(name, value string) string {
	unless := func(why string, safe ...string) string {
		if slices.Contains(safe, value) {
			return ""
		}
		return why
	}
	switch name {
	case "acks":
		return unless("a message that not all replicas confirmed can be lost; to accept that, set acks beside properties", "all", "-1")
	case "enable.idempotence":
		return unless("without it, retries repeat and reorder messages", "true")
	case "enable.gapless.guarantee":
		return unless("without it, later messages overtake one that failed", "true")
	case "queuing.strategy":
		return unless("it would reorder messages", "fifo")
	case "partitioner":
		return unless("to keep a key in order, the sink must know its partition", "murmur2")
	case "retries", "message.timeout.ms":
		return "a message that the client gives up on is repeated; set timeout instead"
	case "allow.auto.create.topics":
		return "use the topic_creation section instead"
	case "delivery.report.only.error":
		return "the sink needs every confirmation"
	case "transactional.id":
		return "nothing would commit the messages"
	case "bootstrap.servers", "client.id", "security.protocol":
		return "set " + strings.ReplaceAll(name, ".", "_") + " instead"
	case "compression.codec":
		return "set compression instead"
	case "sasl.mechanisms", "sasl.username", "sasl.password", "sasl.jaas.config",
		"sasl.oauthbearer.config", "enable.sasl.oauthbearer.unsecure.jwt", "sasl.oauthbearer.method",
		"sasl.oauthbearer.token.endpoint.url", "sasl.oauthbearer.client.id", "sasl.oauthbearer.client.secret",
		"sasl.oauthbearer.scope", "sasl.oauthbearer.extensions",
		"sasl.kerberos.principal", "sasl.kerberos.keytab", "sasl.kerberos.service.name":
		return "use the sasl section instead"
	case "ssl.ca.pem", "ssl.ca.location", "ssl.certificate.pem", "ssl.certificate.location", "ssl.key.pem", "ssl.key.location",
		"ssl.key.password", "ssl.keystore.location", "ssl.keystore.password", "ssl.crl.location":
		return "use the tls section instead"
	case "plugin.library.paths", "ssl.engine.location", "ssl.providers", "sasl.kerberos.kinit.cmd":
		return "it would run code on the host"
	case "internal.termination.signal":
		return unless("it would install a signal handler for the whole process", "0")
	}
	switch {
	case strings.Contains(name, "\x00"):
		return "librdkafka would read only the start of the name"
	case strings.HasPrefix(name, "test."):
		return "messages would not reach the cluster"
	case strings.HasPrefix(name, "go."), name == "log.queue":
		return "the sink manages the client itself"
	}
	return ""
}

// Lingering gives the settings for a writer that sends many messages at once. Unless they say how long, the client
// then waits a moment for more, and does not wake for each.
func Lingering(cfg kind.Kafka) *kind.Kafka {
	for name := range cfg.Properties {
		if canonical(name) == "linger.ms" {
			return &cfg
		}
	}
	cfg.Linger = cmp.Or(cfg.Linger, 2*time.Millisecond)
	return &cfg
}
