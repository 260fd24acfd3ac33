// Package mqtt is the sink for MQTT brokers. It prefers MQTT 5, because under
// 3.1.1 a broker has no way to refuse a message, and some acknowledge what
// they drop.
package mqtt

import (
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"penstock/pkg/kind"
	"penstock/pkg/sink"
	"penstock/pkg/sink/internal/driver"
)

// New returns a sink for the broker. It connects on the first Send.
func New(cfg kind.MQTT, log *slog.Logger) (sink.Sink, error) {
	if err := Check(cfg); err != nil {
		return nil, err
	}
	broker, err := parseEndpoint(cfg.Broker)
	if err != nil {
		return nil, err
	}
	if cfg.ClientID == "" {
		cfg.ClientID = "penstock" + rand.Text()[:15] // every broker takes 23 letters and digits
	}
	d := &dialer{cfg: cfg, broker: broker, log: log}
	return driver.New(driver.Config{
		Name:     "mqtt " + broker.address,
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
	case !validText(cfg.ClientID) || !validText(cfg.Username):
		return errors.New("client_id and username must be " + textRule)
	case len(cfg.Password) > math.MaxUint16:
		return errors.New("password is too long for MQTT")
	case cfg.TLS != nil && !broker.secure:
		return errors.New("tls needs a tls:// broker")
	}
	if cfg.Topic != "" {
		if err := checkTopic(cfg.Topic); err != nil {
			return err
		}
	}
	if cfg.TLS != nil {
		if err := checkTLS(*cfg.TLS); err != nil {
			return fmt.Errorf("tls: %w", err)
		}
	}
	return cfg.Validate()
}

// checkTopic finds the names that would make a broker drop the connection.
func checkTopic(name string) error {
	if strings.ContainsAny(name, "+#") {
		return fmt.Errorf("invalid topic %.60q: + and # are wildcards", name)
	}
	if !validText(name) {
		return fmt.Errorf("invalid topic %.60q: a name must be %s", name, textRule)
	}
	return nil
}

const textRule = "UTF-8 text of at most 65,535 bytes with no control characters"

func validText(s string) bool {
	return len(s) <= math.MaxUint16 && utf8.ValidString(s) && !strings.ContainsFunc(s, func(r rune) bool {
		return unicode.IsControl(r) || r > unicode.MaxLatin1 && unicode.Is(unicode.Noncharacter_Code_Point, r)
	})
}
