package kafka

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"penstock/pkg/kind"
)

// settings checks cfg and translates it to librdkafka's properties.
func settings(cfg kind.Kafka) (map[string]string, error) {
	if err := validate(cfg); err != nil {
		return nil, err
	}
	s := map[string]string{
		// Idempotence makes retries neither repeat nor reorder, and the gapless
		// guarantee stops the producer rather than go on past a failed message.
		"enable.idempotence":       "true",
		"enable.gapless.guarantee": "true",
		"message.timeout.ms":       "0", // the sink keeps the time
		// Unlike murmur2_random, this also keeps keyless messages in order.
		"partitioner": "murmur2",

		// The pass-through may change the rest.
		"linger.ms":                         "0",
		"reconnect.backoff.max.ms":          "1000",
		"topic.metadata.propagation.max.ms": "3000", // until a missing topic is an error
		"socket.keepalive.enable":           "true",
		"socket.nagle.disable":              "true",
	}
	set := func(name, value string) {
		if value != "" {
			s[name] = value
		}
	}
	set("bootstrap.servers", cfg.BootstrapServers)
	set("client.id", cfg.ClientID)
	set("compression.codec", cfg.Compression)
	set("security.protocol", cfg.SecurityProtocol)
	if t := cfg.TLS; t != nil {
		set("ssl.ca.pem", t.CA)
		set("ssl.ca.location", t.CAFile)
		set("ssl.certificate.pem", t.Cert)
		set("ssl.certificate.location", t.CertFile)
		set("ssl.key.pem", t.Key)
		set("ssl.key.location", t.KeyFile)
	}
	if l := cfg.SASL; l != nil {
		set("sasl.mechanisms", l.Mechanism)
		set("sasl.username", l.Username)
		set("sasl.password", l.Password)
	}
	for _, given := range slices.Sorted(maps.Keys(cfg.Properties)) {
		name, value := canonical(given), cfg.Properties[given]
		if why := refusal(name, value); why != "" {
			return nil, fmt.Errorf("properties: %s is refused: %s", given, why)
		}
		s[name] = value
	}
	return s, nil
}

func validate(cfg kind.Kafka) error {
	if strings.Trim(cfg.BootstrapServers, ", ") == "" {
		return errors.New("bootstrap_servers names no broker")
	}
	if strings.Contains(cfg.BootstrapServers, "@") { // errors and logs show the addresses
		return errors.New("bootstrap_servers must not hold a login: use the sasl section")
	}
	if cfg.Timeout <= 0 {
		return errors.New("timeout must be positive")
	}
	if cfg.Topic != "" {
		if err := checkTopic(cfg.Topic); err != nil {
			return err
		}
	}
	if cfg.TLS != nil {
		if err := cfg.TLS.Validate(); err != nil {
			return fmt.Errorf("tls: %w", err)
		}
	}
	return cfg.Validate()
}

// checkTopic applies Kafka's naming rule. It also keeps long names from the
// client, which panics on them.
func checkTopic(name string) error {
	illegal := func(r rune) bool {
		legal := 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' || r == '.' || r == '_' || r == '-'
		return !legal
	}
	if len(name) > 249 || name == "." || name == ".." || strings.ContainsFunc(name, illegal) {
		return fmt.Errorf("invalid topic %.60q: a name has up to 249 letters, digits, dots, underscores and hyphens", name)
	}
	return nil
}

// canonical resolves the aliases of the properties that we set or refuse.
func canonical(name string) string {
	switch short := strings.TrimPrefix(name, "topic."); short { // topic properties may carry this prefix
	case "acks", "request.required.acks":
		return "acks"
	case "message.timeout.ms", "delivery.timeout.ms":
		return "message.timeout.ms"
	case "compression.codec", "compression.type":
		return "compression.codec"
	case "partitioner", "queuing.strategy":
		return short
	}
	switch name {
	case "metadata.broker.list":
		return "bootstrap.servers"
	case "queue.buffering.max.ms":
		return "linger.ms"
	case "message.send.max.retries":
		return "retries"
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
		return unless("a message that not all replicas confirmed can be lost", "all", "-1")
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
	case "queue.buffering.max.kbytes":
		return "a larger message would wait for ever; the sink bounds the queue itself"
	case "delivery.report.only.error":
		return "the sink needs every confirmation"
	case "transactional.id":
		return "nothing would commit the messages"
	case "bootstrap.servers", "client.id", "security.protocol":
		return "set " + strings.ReplaceAll(name, ".", "_") + " instead"
	case "compression.codec":
		return "set compression instead"
	case "sasl.mechanisms", "sasl.username", "sasl.password":
		return "use the sasl section instead"
	case "ssl.ca.pem", "ssl.ca.location", "ssl.certificate.pem", "ssl.certificate.location", "ssl.key.pem", "ssl.key.location":
		return "use the tls section instead"
	case "ssl.key.password", "ssl.keystore.password":
		return "properties are not kept secret"
	case "plugin.library.paths", "ssl.engine.location", "ssl.providers":
		return "it would load code into the process"
	case "internal.termination.signal":
		return unless("it would install a signal handler for the whole process", "0")
	}
	switch {
	case strings.HasPrefix(name, "test."):
		return "messages would not reach the cluster"
	case strings.HasPrefix(name, "go."), name == "log.queue":
		return "the sink manages the client itself"
	case strings.HasPrefix(name, "sasl.oauthbearer."), strings.HasPrefix(name, "sasl.kerberos."):
		return "only PLAIN and SCRAM logins are supported"
	}
	return ""
}
