package kafka_test

import (
	"path/filepath"
	"testing"
	"time"

	"penstock/pkg/kind"
	"penstock/pkg/sink/internal/sinktest"
	"penstock/pkg/sink/kafka"
)

func sound() kind.Kafka {
	return kind.Kafka{BootstrapServers: "127.0.0.1:9092", Topic: "plant", Partition: -1, Timeout: time.Second}
}

func TestCheckRefuses(t *testing.T) {
	for cause, edit := range map[string]func(*kind.Kafka){
		"names no broker":       func(c *kind.Kafka) { c.BootstrapServers = " ," },
		"must not hold a login": func(c *kind.Kafka) { c.BootstrapServers = "plant:hush-hush@127.0.0.1:9092" },
		"invalid topic":         func(c *kind.Kafka) { c.Topic = "site/line" },
		"timeout":               func(c *kind.Kafka) { c.Timeout = 0 },
		"needs a sasl section":  func(c *kind.Kafka) { c.SecurityProtocol = "sasl_ssl" },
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
		"enable.idempotence":          "false",
		"delivery.timeout.ms":         "1000",
		"partitioner":                 "random",
		"transactional.id":            "plant",
		"queue.buffering.max.kbytes":  "1",
		"sasl.password":               "hush-hush",
		"go.batch.producer":           "true",
		"test.mock.num.brokers":       "1",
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
	cfg.SecurityProtocol, cfg.TLS = "ssl", &kind.TLS{CAFile: absent, CertFile: absent, KeyFile: absent}
	cfg.Properties = map[string]string{"ssl.crl.location": absent, "acks": "all", "linger.ms": "5"}
	if err := kafka.Check(cfg); err != nil {
		t.Error(err)
	}
}
