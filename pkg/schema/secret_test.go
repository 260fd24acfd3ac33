package schema_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"penstock/pkg/kind"
	"penstock/pkg/schema"
)

const withSecrets = `{"sink":{"kafka":{"bootstrap_servers":"h","key":"k",` +
	`"properties":{"linger.ms":5,"sasl.oauthbearer.client.secret":"hunter1","ssl.key.password":"hunter2"},` +
	`"sasl":{"password":"hunter3","username":"u"},"security_protocol":"sasl_ssl","tls":{"cert":"c","key":"hunter4"}}}}`

func TestRedactAndKeep(t *testing.T) {
	redacted := schema.Redact(kind.BufferKind, withSecrets)
	if strings.Contains(redacted, "hunter") || strings.Count(redacted, schema.Redacted) != 4 {
		t.Errorf("got %s", redacted)
	}
	decode[*kind.Buffer](t, kind.BufferKind, redacted) // other components must be able to read it
	if kept, err := schema.KeepSecrets(kind.BufferKind, redacted, withSecrets); kept != withSecrets {
		t.Errorf("got %s, %v", kept, err)
	}
	if _, err := schema.KeepSecrets(kind.BufferKind, redacted, schema.None); !strings.Contains(fmt.Sprint(err), "write the secret itself") {
		t.Errorf("with no stored secret: %v", err)
	}
}

func TestDiffShowsThatASecretChanged(t *testing.T) {
	after := strings.NewReplacer("hunter3", "hunter5", `"key":"k"`, `"topic":"t"`).Replace(withSecrets)
	want := []schema.Difference{
		{Name: "sink.kafka.key", Old: `"k"`},
		{Name: "sink.kafka.sasl.password", Old: `"<redacted>"`, New: `"<redacted>"`},
		{Name: "sink.kafka.topic", New: `"t"`},
	}
	if got := schema.Diff(kind.BufferKind, withSecrets, after); !slices.Equal(got, want) {
		t.Errorf("got %v", got)
	}
}

func TestErrorsHideSecrets(t *testing.T) {
	for _, mqtt := range []string{
		`{"broker":"b","password":424242}`, `{"broker":"b","password":["424242"]}`,
		`{"broker":"b","pasword":"424242"}`, `{"broker":"b","tls":"424242"}`,
	} {
		if _, err := schema.Decode(kind.BufferKind, `{"sink":{"mqtt":`+mqtt+`}}`); err == nil || strings.Contains(err.Error(), "424242") {
			t.Errorf("%s gave %v", mqtt, err)
		}
	}
}
