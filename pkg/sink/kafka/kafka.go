//go:build cgo

package kafka

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"maps"
	"strings"
	"sync/atomic"
	"time"

	"penstock/pkg/kind"
	"penstock/pkg/sink"
	"penstock/pkg/sink/internal/driver"
	"penstock/pkg/sink/internal/failover"
)

// maxProducers bounds concurrent Sends. Producers beyond the first exist only
// if Sends have overlapped.
const maxProducers = 4

// maxIdle is how long an unused producer lasts. Its threads wake a dozen times a second,
// and by then it would have to meet its topics and prove their partitions anew in any case.
const maxIdle = recountDelay

// New returns a sink for the cluster. It connects on the first Send.
func New(cfg kind.Kafka, log *slog.Logger) (sink.Sink, error) {
	clusters, err := usable(cfg)
	if err != nil {
		return nil, err
	}
	var sinks []sink.Sink
	for _, c := range clusters {
		window := newWindow()
		sinks = append(sinks, newDriver(c, maxProducers, maxIdle, log, func() (driver.Conn, error) { return newProducer(c, window, log) }))
	}
	if cfg.Failover == nil {
		return sinks[0], nil
	}
	return failover.New(failover.Config{
		Primary: sinks[0], Failover: sinks[1], Interval: cfg.Failover.ReturnToOnline, Log: log,
		Outage: func(err error) bool { return !errors.Is(err, driver.ErrNoTopic) && !errors.As(err, new(topicFault)) },
		Probe:  func(ctx context.Context) error { return probe(ctx, clusters[0], inspectOwnTopic).Err },
	}), nil
}

func newDriver(c cluster, conns int, idle time.Duration, log *slog.Logger, dial func() (driver.Conn, error)) *driver.Driver {
	topic, key, _ := templates(c.Kafka) // Check has parsed them
	return driver.New(driver.Config{
		Name: c.name(), Topic: topic, Key: key, MaxConns: conns, Timeout: c.Timeout, MaxIdle: idle, Log: log,
		Dial: func(context.Context) (driver.Conn, error) { return dial() },
	})
}

func newWindow() *atomic.Int64 {
	window := new(atomic.Int64)
	window.Store(maxWindowBytes)
	return window
}

// usable returns cfg's clusters if it is sound and this build can reach them.
func usable(cfg kind.Kafka) ([]cluster, error) {
	if err := Check(cfg); err != nil {
		return nil, err
	}
	clusters, err := clustersOf(cfg)
	return clusters, cmp.Or(err, checkBuild(clusters))
}

func checkBuild(clusters []cluster) error {
	for _, c := range clusters {
		if c.SASL != nil && c.SASL.Mechanism == kind.GSSAPI && try(map[string]string{"builtin.features": "sasl_gssapi"}) != nil {
			return errors.New("this program has no GSSAPI (Kerberos): build it with -tags dynamic against a librdkafka that has")
		}
	}
	return nil
}

// Check says what is wrong with cfg. It makes no connection and reads none of
// the files that cfg names, so any node can call it. It accepts GSSAPI, as the
// component that will run the sink may have another build.
func Check(cfg kind.Kafka) error {
	clusters, err := clustersOf(cfg)
	if err != nil {
		return err
	}
	for _, c := range clusters {
		if err := try(c.offline().props); err != nil {
			return err
		}
	}
	return nil
}

// offline has no servers and no protocol, so that its client neither dials nor logs in, and reads no file.
func (c cluster) offline() cluster {
	props := maps.Clone(c.props)
	maps.DeleteFunc(props, func(name, _ string) bool {
		return name == "bootstrap.servers" || name == "security.protocol" || name == "sasl.mechanisms" ||
			strings.HasSuffix(name, ".location")
	})
	if c.UsesTLS() {
		props["security.protocol"] = "ssl" // to have ciphers and curves checked
	}
	return cluster{props: props}
}

// try has librdkafka check the properties.
func try(props map[string]string) error {
	client, err := newClient(cluster{props: props}, slog.New(slog.DiscardHandler))
	if err != nil {
		return err
	}
	client.close()
	return nil
}
