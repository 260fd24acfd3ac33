package mqtt_test

import (
	"strings"
	"testing"
	"time"

	"penstock/integration/service"
	"penstock/pkg/kind"
	"penstock/pkg/sink/internal/sinktest"
	"penstock/pkg/sink/mqtt"
)

func TestSecurity(t *testing.T) {
	m := service.StartMosquitto(t)
	sound := sinktest.SoundTLS(t, m.Certificate)
	secrets := []string{service.Password, "wrong-password", sinktest.Passphrase, strings.Split(sound["text"].Key, "\n")[2]}

	for _, protocol := range []string{"auto", "3.1.1"} {
		secure := func(password string, tls kind.TLS) kind.MQTT {
			cfg := config(m.SecureURL, protocol)
			cfg.Username, cfg.Password, cfg.TLS = service.Username, password, &tls
			return cfg
		}
		for name, tls := range sound {
			t.Run(protocol+" "+name, func(t *testing.T) {
				cfg := secure(service.Password, tls)
				sinktest.Deliver(t, open(t, cfg, secrets...), sinktest.Numbered(0, 10))
				if f := mqtt.Probe(t.Context(), cfg)[0]; f.Err != nil || !strings.Contains(f.Note, "connected") {
					t.Errorf("got %+v", f)
				}
			})
		}
		faulty := map[string]kind.MQTT{
			"login refused":          secure("wrong-password", sound["text"]),
			"refused the connection": config("tcp://"+service.FreeAddress(t), protocol),
			"speaks TLS":             config(strings.Replace(m.SecureURL, "tls", "tcp", 1), protocol),
			"a plain text port":      config(strings.Replace(m.URL, "tcp", "tls", 1), protocol),
		}
		for cause, tls := range sinktest.FaultyTLS(t, m.Certificate, m.Server) {
			faulty[cause] = secure(service.Password, tls)
		}
		for cause, cfg := range faulty {
			t.Run(protocol+" "+cause, func(t *testing.T) {
				t.Parallel()
				err := mqtt.Probe(t.Context(), cfg)[0].Err
				sinktest.Mentions(t, err, cause)
				cfg.Timeout = 500 * time.Millisecond
				refusal := sinktest.Refused(t, open(t, cfg, secrets...), sinktest.Numbered(0, 10), "mqtt")
				sinktest.Conceals(t, err.Error()+refusal.Error(), secrets...)
			})
		}
		_ = sinktest.Refused(t, open(t, faulty["login refused"]), sinktest.Numbered(0, 10), "login refused")
		_ = sinktest.Refused(t, open(t, faulty["is revoked"]), sinktest.Numbered(0, 10), "is revoked")
	}
}
