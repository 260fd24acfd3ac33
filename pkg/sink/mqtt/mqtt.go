// Package mqtt is the sink for MQTT brokers, and the client that subscribes to
// them. It prefers MQTT 5, because under 3.1.1 a broker has no way to refuse a
// message, and some acknowledge what they drop.
package mqtt

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"time"

	"penstock/pkg/kind"
	"penstock/pkg/sink"
	"penstock/pkg/sink/certs"
	"penstock/pkg/sink/internal/driver"
	"penstock/pkg/sink/template"
)

// New returns a sink for the broker. It connects on the first Send.
func New(cfg kind.MQTT, log *slog.Logger) (sink.Sink, error) {
	if err := Check(cfg); err != nil {
		return nil, err
	}
	broker, _ := parseEndpoint(cfg.Broker) // Check has parsed both
	topic, _ := Topic(cfg)
	cfg.ClientID = cmp.Or(cfg.ClientID, randomID())
	d := &dialer{cfg: cfg, broker: broker, log: log}
	return driver.New(driver.Config{
		Name:     "mqtt " + broker.address,
		Topic:    topic,
		Dial:     d.dial,
		MaxConns: 1, // a client id has one connection
		Timeout:  cfg.Timeout,
		Log:      log,
	}), nil
}

// Check says what is wrong with cfg. It makes no connection and reads none of
// the files that cfg names, so any node can call it.
func Check(cfg kind.MQTT) error {
	broker, err := parseEndpoint(cfg.Broker)
	switch {
	case err != nil:
		return err
	case cfg.QoS < 0 || cfg.QoS > 2:
		return errors.New("qos must be 0, 1 or 2")
	case cfg.Timeout <= 0:
		return errors.New("timeout must be positive")
	case cfg.KeepAlive < time.Second || cfg.KeepAlive > math.MaxUint16*time.Second:
		return errors.New("keep_alive must be between 1s and 18h")
	case !template.ValidMQTTText(cfg.ClientID) || !template.ValidMQTTText(cfg.Username):
		return errors.New("client_id and username must be " + template.MQTTTextRule)
	case len(cfg.Password) > math.MaxUint16:
		return errors.New("password is too long for MQTT")
	case cfg.TLS != nil && !broker.secure:
		return errors.New("tls needs a tls:// broker")
	}
	if _, err := Topic(cfg); err != nil {
		return err
	}
	return cmp.Or(certs.Check(cfg.TLS), cfg.Validate())
}

// Topic parses the sink's topic, for a caller that names each message's own.
func Topic(cfg kind.MQTT) (template.Template, error) {
	topic, err := template.Parse(cfg.Topic, template.MQTTTopic)
	if err != nil {
		err = fmt.Errorf("topic: %w", err)
	}
	return topic, err
}

// randomID has 23 letters and digits, which every broker takes.
func randomID() string { return "penstock" + rand.Text()[:15] }
