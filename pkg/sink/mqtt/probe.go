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
	if err := Check(cfg); err != nil {
		return []sink.Finding{{Subject: "mqtt", Err: err}}
	}
	broker, _ := parseEndpoint(cfg.Broker) // Check has parsed it
	cfg.Timeout = min(cfg.Timeout, reach.Patience)
	d := &dialer{cfg: cfg, broker: broker, log: slog.New(slog.DiscardHandler)}

	// The configured id would push a running sink off the broker, so it is used
	// only if the broker, as some do, ties the login to it.
	d.cfg.ClientID, d.cfg.CleanSession = randomID(), true
	note, err := d.visit(ctx)
	if errors.Is(err, errLogin) && cfg.ClientID != "" {
		d.cfg = cfg
		note, err = d.visit(ctx)
	}
	return []sink.Finding{{Subject: "mqtt " + broker.address, Note: note, Err: err}}
}

func (d *dialer) visit(ctx context.Context) (note string, err error) {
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
		return "connected with MQTT 3.1.1, under which a broker may drop a refused message without saying so", nil
	}
	return "connected with MQTT 5; the right to publish shows only on the first message", nil
}
