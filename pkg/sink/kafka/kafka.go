//go:build cgo

package kafka

import (
	"context"
	"log/slog"
	"maps"
	"strings"
	"sync/atomic"

	"penstock/pkg/kind"
	"penstock/pkg/sink"
	"penstock/pkg/sink/internal/driver"
)

// maxProducers bounds concurrent Sends. Producers beyond the first exist only
// if Sends have overlapped.
const maxProducers = 4

// New returns a sink for the cluster. It connects on the first Send.
func New(cfg kind.Kafka, log *slog.Logger) (sink.Sink, error) {
	if err := Check(cfg); err != nil {
		return nil, err
	}
	props, err := settings(cfg)
	if err != nil {
		return nil, err
	}
	window := new(atomic.Int64)
	window.Store(maxWindowBytes)
	return driver.New(driver.Config{
		Name: "kafka " + cfg.BootstrapServers,
		Dial: func(context.Context) (driver.Conn, error) {
			client, err := newClient(props, log)
			if err != nil {
				return nil, err
			}
			return newProducer(client, cfg, window), nil
		},
		MaxConns: maxProducers,
		Timeout:  cfg.Timeout,
		Log:      log,
	}), nil
}

// Check says what is wrong with cfg. It makes no connection and reads none of
// the files that cfg names, so any node can call it.
func Check(cfg kind.Kafka) error {
	props, err := settings(cfg)
	if err != nil {
		return err
	}
	delete(props, "bootstrap.servers")
	if props["ssl.key.pem"] == "" || props["ssl.certificate.pem"] == "" {
		// Half of a pair cannot be checked without the file that holds the other.
		delete(props, "ssl.key.pem")
		delete(props, "ssl.certificate.pem")
	}
	maps.DeleteFunc(props, func(name, _ string) bool {
		return strings.HasPrefix(name, "ssl.") && strings.HasSuffix(name, ".location")
	})
	props["log_level"] = "0"
	client, err := newClient(props, slog.New(slog.DiscardHandler))
	if err != nil {
		return err
	}
	client.close()
	return nil
}
