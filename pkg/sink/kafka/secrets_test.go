package kafka_test

import (
	"fmt"
	"testing"

	"penstock/pkg/kind"
	"penstock/pkg/schema"
	"penstock/pkg/sink/internal/sinktest"
	"penstock/pkg/sink/kafka"
)

func TestSecretsInPropertiesAreRefusedOrRedacted(t *testing.T) {
	for _, name := range []string{
		"sasl.password", "sasl.jaas.config", "ssl.key.pem", "ssl.key.password", "ssl.keystore.password",
		"sasl.oauthbearer.config", "sasl.oauthbearer.client.secret", "sasl.oauthbearer.client.credentials.client.secret",
		"sasl.oauthbearer.assertion.private.key.pem", "sasl.oauthbearer.assertion.private.key.passphrase",
	} {
		properties := fmt.Sprintf(`{"sink":{"kafka":{"bootstrap_servers":"127.0.0.1:9092","properties":{%q:"hush-hush"}}}}`, name)
		spec, err := schema.Decode(kind.BufferKind, properties)
		if err != nil {
			t.Fatal(err)
		}
		shown := schema.Redact(kind.BufferKind, properties)
		if err := kafka.Check(*spec.(*kind.Buffer).Sink.Kafka); err != nil {
			shown = err.Error()
		}
		sinktest.Conceals(t, shown, "hush-hush")
	}
}
