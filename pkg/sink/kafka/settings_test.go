package kafka_test

import (
	"path/filepath"
	"testing"
	"time"

	"penstock/pkg/kind"
	"penstock/pkg/sink/internal/sinktest"
	"penstock/pkg/sink/kafka"
)

func config(address, topic string) kind.Kafka {
	cfg := kind.Kafka{Topic: topic, Partition: -1, TopicCreation: kind.TopicCreation{Enabled: true, Partitions: -1, ReplicationFactor: -1}}
	cfg.BootstrapServers, cfg.Timeout = address, sinktest.Patience
	return cfg
}

func sound() kind.Kafka { return config("127.0.0.1:9092", "plant") }

func login(sasl kind.SASL) func(*kind.Kafka) {
	return func(c *kind.Kafka) { c.SecurityProtocol, c.SASL = "sasl_plaintext", &sasl }
}

func TestCheckRefuses(t *testing.T) {
	for cause, edit := range map[string]func(*kind.Kafka){
		"names no broker":       func(c *kind.Kafka) { c.BootstrapServers = " ," },
		"must not hold a login": func(c *kind.Kafka) { c.BootstrapServers = "plant:hush-hush@127.0.0.1:9092" },
		"invalid topic":         func(c *kind.Kafka) { c.Topic = "site/line" },
		"timeout":               func(c *kind.Kafka) { c.Timeout = 0 },
		"needs a sasl section":  func(c *kind.Kafka) { c.SecurityProtocol = "sasl_ssl" },
		"unmatched brace":       func(c *kind.Kafka) { c.Key = "{path" },
		"at least 1":            func(c *kind.Kafka) { c.TopicCreation.Partitions = 0 },
		"would wait for ever":   func(c *kind.Kafka) { c.QueueBufferingMaxSize = 1024 },
		"set twice": func(c *kind.Kafka) {
			c.Linger, c.Properties = time.Second, map[string]string{"queue.buffering.max.ms": "5"}
		},
		"failover: bootstrap":   func(c *kind.Kafka) { c.Failover = new(kind.KafkaFailover) },
		"both clusters":         func(c *kind.Kafka) { c.Failover, c.SchemaRegistry = new(kind.KafkaFailover), new(kind.SchemaRegistry) },
		"username and password": login(kind.SASL{Mechanism: "PLAIN", Token: "hush-hush"}),
		"one of oidc":           login(kind.SASL{Mechanism: kind.OAuthBearer, Username: "plant", Token: "hush-hush"}),
		"only letters":          login(kind.SASL{Mechanism: kind.GSSAPI, Kerberos: &kind.Kerberos{Principal: "two words"}}),
		"belongs in key":        func(c *kind.Kafka) { c.SecurityProtocol, c.TLS = "ssl", &kind.TLS{KeyFile: "-----BEGIN hush-hush"} },
		"tls needs":             func(c *kind.Kafka) { c.TLS = &kind.TLS{} },
		"set together":          func(c *kind.Kafka) { c.SecurityProtocol, c.TLS = "ssl", &kind.TLS{Key: "hush-hush"} },
	} {
		cfg := sound()
		edit(&cfg)
		err := kafka.Check(cfg)
		sinktest.Mentions(t, err, cause)
		sinktest.Conceals(t, err.Error(), "hush-hush")
	}
}

func TestCheckRefusesUnsafeProperties(t *testing.T) {
	for name, value := range map[string]string{
		"acks":                        "1",
		"topic.request.required.acks": "0",
		"acks\x00":                    "0",
		"enable.idempotence":          "false",
		"delivery.timeout.ms":         "1000",
		"partitioner":                 "random",
		"transactional.id":            "plant",
		"ssl.keystore.password":       "hush-hush",
		"sasl.kerberos.kinit.cmd":     "true",
		"sasl.oauthbearer.client.credentials.client.secret": "hush-hush",
		"sasl.password":         "hush-hush",
		"go.batch.producer":     "true",
		"test.mock.num.brokers": "1",
	} {
		cfg := sound()
		cfg.Properties = map[string]string{name: value}
		err := kafka.Check(cfg)
		sinktest.Mentions(t, err, name+" is refused")
		sinktest.Conceals(t, err.Error(), "hush-hush")
	}
}

func TestCheckNeedsNoFiles(t *testing.T) {
	cfg, absent := sound(), filepath.Join(t.TempDir(), "absent.pem")
	cfg.SecurityProtocol, cfg.TLS = "ssl", &kind.TLS{CAFile: absent, CRLFile: absent, CertFile: absent, KeyFile: absent}
	cfg.Properties = map[string]string{"https.ca.location": absent, "acks": "all", "linger.ms": "5"}
	if err := kafka.Check(cfg); err != nil {
		t.Error(err)
	}
}

func TestCheckTransactional(t *testing.T) {
	for cause, edit := range map[string]func(*kind.Kafka, *kafka.Transactions){
		"with failover": func(c *kind.Kafka, _ *kafka.Transactions) {
			c.Failover = &kind.KafkaFailover{KafkaCluster: c.KafkaCluster}
		},
		"acks all":           func(c *kind.Kafka, _ *kafka.Transactions) { c.Acks = "leader" },
		"no space":           func(_ *kind.Kafka, ids *kafka.Transactions) { ids.ID = "two words" },
		"topic of their own": func(c *kind.Kafka, ids *kafka.Transactions) { ids.Topic = c.Topic },
	} {
		cfg, ids := sound(), kafka.Transactions{ID: "writer", Topic: "positions"}
		edit(&cfg, &ids)
		sinktest.Mentions(t, kafka.CheckTransactional(cfg, ids), cause)
	}
}
