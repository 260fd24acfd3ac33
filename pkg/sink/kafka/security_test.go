//go:build cgo

package kafka_test

import (
	"crypto/rand"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	ck "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"penstock/integration/service"
	"penstock/pkg/kind"
	"penstock/pkg/sink/internal/sinktest"
	"penstock/pkg/sink/kafka"
)

func overTLS(k *service.Kafka, topic string, tls kind.TLS) kind.Kafka {
	cfg := config(k.TLSAddress, topic)
	cfg.SecurityProtocol, cfg.TLS = "ssl", &tls
	return cfg
}

func loggedIn(k *service.Kafka, topic string, sasl kind.SASL) kind.Kafka {
	cfg := overTLS(k, topic, kind.TLS{CA: k.Certificate.Cert, Cert: k.Certificate.Cert, Key: k.Certificate.Key})
	cfg.BootstrapServers, cfg.SecurityProtocol, cfg.SASL = k.SecureAddress, "sasl_ssl", &sasl
	return cfg
}

func password(mechanism, password string) kind.SASL {
	return kind.SASL{Mechanism: mechanism, Username: service.Username, Password: password}
}

func oidc(url, secret string) kind.SASL {
	return kind.SASL{Mechanism: kind.OAuthBearer, OIDC: &kind.OIDC{TokenURL: url, ClientID: service.Username, ClientSecret: secret, Scope: "kafka"}}
}

func TestSecurity(t *testing.T) {
	k, token := cluster.Get(t), service.Token(time.Hour)
	topic := k.NewTopic(1)
	secrets := []string{service.Password, sinktest.Passphrase, token, strings.Split(k.Certificate.Key, "\n")[2]}
	sound := map[string]kind.Kafka{
		"OIDC":      loggedIn(k, topic, oidc(service.StartOIDC(t, "kafka"), service.Password)),
		"token":     loggedIn(k, topic, kind.SASL{Mechanism: kind.OAuthBearer, Token: token}),
		"unsecured": loggedIn(k, topic, kind.SASL{Mechanism: kind.OAuthBearer, Unsecured: "principal=plant"}),
	}
	for _, mechanism := range []string{"PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"} {
		sound[mechanism] = loggedIn(k, topic, password(mechanism, service.Password))
	}
	for name, tls := range sinktest.SoundTLS(t, k.Certificate) {
		sound[name] = overTLS(k, topic, tls)
	}
	for name, cfg := range sound {
		t.Run(name, func(t *testing.T) {
			must(t, kafka.Probe(t.Context(), cfg)[0].Err)
			cfg.Properties = map[string]string{"debug": "all"}
			sinktest.Deliver(t, open(t, cfg, secrets...), sinktest.Numbered(0, 10))
		})
	}
	if got := len(k.Consume(topic)); got != 10*len(sound) {
		t.Errorf("the topic has %d records", got)
	}
}

func TestFaultsAreExplained(t *testing.T) {
	k := cluster.Get(t)
	topic, denied := k.NewTopic(1), k.NewTopic(1)
	k.DenyWrites(denied)
	edited := func(cfg kind.Kafka, edit func(*kind.Kafka)) kind.Kafka {
		edit(&cfg)
		return cfg
	}
	plain, secure := config(k.Address, topic), loggedIn(k, topic, password("PLAIN", "wrong-password"))
	faulty := map[string]kind.Kafka{
		"refused the connection": config(service.FreeAddress(t), topic),
		"advertised.listeners":   config(k.RelayedAddress, topic),
		"speaks TLS":             config(k.TLSAddress, topic),
		"a plain text port":      edited(plain, func(c *kind.Kafka) { c.SecurityProtocol = "ssl" }),
		"wants a SASL login":     edited(secure, func(c *kind.Kafka) { c.SecurityProtocol, c.SASL = "ssl", nil }),
		"login refused":          secure,
		"invalid_token":          loggedIn(k, topic, kind.SASL{Mechanism: kind.OAuthBearer, Token: service.Token(-time.Minute)}),
		"invalid_client":         loggedIn(k, topic, oidc(service.StartOIDC(t, "kafka"), "wrong-password")),
		"permission denied":      config(k.Address, denied),
		"has no partition 5":     edited(plain, func(c *kind.Kafka) { c.Partition = 5 }),
		"does not exist":         edited(plain, func(c *kind.Kafka) { c.Topic, c.TopicCreation.Enabled = "absent", false }),
		"cannot be created":      edited(plain, func(c *kind.Kafka) { c.Topic, c.TopicCreation.ReplicationFactor = "absent", 3 }),
	}
	for cause, tls := range sinktest.FaultyTLS(t, k.Certificate, k.Server) {
		faulty[cause] = overTLS(k, topic, tls)
	}
	for cause, cfg := range faulty {
		t.Run(cause, func(t *testing.T) {
			err := kafka.Probe(t.Context(), cfg)[0].Err
			sinktest.Mentions(t, err, cause)
			sinktest.Conceals(t, err.Error(), "wrong-password")
		})
	}
	for cause, said := range map[string]string{
		"login refused": "Authentication failed", "is revoked": "certificate verify failed", "is not trusted: put its issuer": "certificate verify failed",
	} {
		_ = sinktest.Refused(t, open(t, faulty[cause], "wrong-password"), sinktest.Numbered(0, 10), said)
	}
}

func TestProbeCreatesNothing(t *testing.T) {
	k := cluster.Get(t)
	cfg := config(k.Address, rand.Text())
	cfg.Failover = &kind.KafkaFailover{KafkaCluster: kind.KafkaCluster{BootstrapServers: service.FreeAddress(t)}}
	findings := kafka.Probe(t.Context(), cfg)
	if f := findings[0]; f.Err != nil || !strings.Contains(f.Note, "will be created") || k.Partitions(cfg.Topic) != 0 {
		t.Errorf("got %+v, and %d partitions", f, k.Partitions(cfg.Topic))
	}
	sinktest.Mentions(t, findings[1].Err, "refused the connection")
}

func TestCheckFetchesNoToken(t *testing.T) {
	endpoint := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("Check asked for a token") }))
	defer endpoint.Close()
	cfg := sound()
	login(oidc(endpoint.URL, "hush-hush"))(&cfg)
	must(t, kafka.Check(cfg))
}

func TestGSSAPINeedsADynamicBuild(t *testing.T) {
	cfg := sound()
	login(kind.SASL{Mechanism: kind.GSSAPI, Kerberos: &kind.Kerberos{Principal: "plant@EXAMPLE.TEST"}})(&cfg)
	must(t, kafka.Check(cfg))
	s, err := kafka.New(cfg, slog.New(slog.DiscardHandler))
	if strings.HasPrefix(ck.LibrdkafkaLinkInfo, "static") && !strings.Contains(ck.LibrdkafkaLinkInfo, "darwin") {
		sinktest.Mentions(t, err, "-tags dynamic")
		return
	}
	must(t, err)
	must(t, s.Close())
}
