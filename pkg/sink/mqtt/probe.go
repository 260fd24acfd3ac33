package mqtt

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"

	"penstock/pkg/kind"
	"penstock/pkg/sink"
	"penstock/pkg/sink/internal/reach"
)

// Probe connects and logs in, publishes nothing, and explains a failure.
func Probe(ctx context.Context, cfg kind.MQTT) []sink.Finding {
	return probe(ctx, cfg, ", under which a broker may drop a refused message without saying so", "; the right to publish shows only on the first message")
}

// probe adds a remark to its note, by the version that it connected with.
func probe(ctx context.Context, cfg kind.MQTT, remark3, remark5 string) []sink.Finding {
	if err := Check(cfg); err != nil {
		return []sink.Finding{{Subject: "mqtt", Err: err}}
	}
	broker, _ := parseEndpoint(cfg.Broker) // Check has parsed it
	cfg.Timeout = min(cfg.Timeout, reach.Patience)
	d := &dialer{cfg: cfg, broker: broker, log: slog.New(slog.DiscardHandler)}

	// The configured id would push a running sink off the broker, so it is used
	// only if the broker, as some do, ties the login to it.
	d.cfg.ClientID, d.cfg.CleanSession = randomID(), true
	note, err := d.visit(ctx, remark3, remark5)
	if errors.Is(err, errLogin) && cfg.ClientID != "" {
		d.cfg = cfg
		note, err = d.visit(ctx, remark3, remark5)
	}
	return []sink.Finding{{Subject: "mqtt " + broker.address, Note: note, Err: err}}
}

func (d *dialer) visit(ctx context.Context, remark3, remark5 string) (note string, err error) {
	conf, err := d.loadTLS()
	if err != nil {
		return "", err
	}
	attempt, cancel := context.WithTimeout(ctx, d.cfg.Timeout)
	defer cancel()
	w, err := negotiate(attempt, d, d.connect3, d.connect5)
	if errors.Is(err, errLogin) {
		return "", fmt.Errorf("%w; check username and password", err)
	} else if err != nil {
		if attempt.Err() != nil {
			err = fmt.Errorf("%s takes the connection, but does not answer in MQTT", d.broker.address)
		}
		return "", cmp.Or(ctx.Err(), reach.Diagnose(ctx, d.broker.address, conf), err)
	}
	defer w.close()
	if _, ok := w.(*wire3); ok {
		return "connected with MQTT 3.1.1" + remark3, nil
	}
	return "connected with MQTT 5" + remark5, nil
}
