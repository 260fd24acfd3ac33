package mqtt

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"penstock/pkg/kind"
	"penstock/pkg/sink/internal/driver"
)

// dialer connects with the best protocol version that the broker speaks.
type dialer struct {
	cfg    kind.MQTT
	broker endpoint
	log    *slog.Logger
	spoke5 bool // the broker has accepted version 5 before
	warned bool
	// failure is the latest try's, and stands for all tries before retryAt.
	failure error
	retryAt time.Time
}

func (d *dialer) dial(ctx context.Context) (driver.Conn, error) {
	w, err := negotiate(ctx, d, d.connect3, d.connect5)
	if err != nil {
		return nil, err
	}
	return &conn{wire: w, maxPayload: int64(d.cfg.MaxPayload)}, nil
}

// A publisher and a subscriber each have their own connections.
type (
	closer               interface{ close() }
	connector3[C closer] = func(context.Context) (C, error)
	connector5[C closer] = func(ctx context.Context, wait time.Duration) (C, error)
)

// negotiate leaves the broker alone for reconnect_interval after a failed try, however often its caller asks.
func negotiate[C closer](ctx context.Context, d *dialer, connect3 connector3[C], connect5 connector5[C]) (w C, _ error) {
	if d.failure == nil || !time.Now().Before(d.retryAt) {
		w, d.failure = connectBest(ctx, d, connect3, connect5)
		d.retryAt = time.Now().Add(d.cfg.ReconnectInterval)
	}
	return w, d.failure
}

// connectBest tries version 5 anew on every connection, because falling back
// needlessly would let the broker drop messages unnoticed.
func connectBest[C closer](ctx context.Context, d *dialer, connect3 connector3[C], connect5 connector5[C]) (C, error) {
	switch d.cfg.Protocol {
	case "3.1.1":
		return connect3(ctx)
	case "5":
		return connect5(ctx, d.cfg.Timeout)
	}
	w, err := probe5(ctx, d, connect3, connect5)
	if !errors.Is(err, errNoVersion5) {
		d.spoke5 = d.spoke5 || err == nil
		return w, err
	}
	if w, err = connect3(ctx); err == nil && !d.warned {
		d.warned = true
		d.log.Warn("broker speaks only MQTT 3.1.1, which cannot report a refused message", "broker", d.broker.address)
	}
	return w, err
}

// probe5 connects with version 5 to a broker that may not speak it. Many such
// brokers hang up or stay silent, which is also how an outage looks.
func probe5[C closer](ctx context.Context, d *dialer, connect3 connector3[C], connect5 connector5[C]) (none C, _ error) {
	if d.spoke5 {
		return connect5(ctx, d.cfg.Timeout)
	}
	wait := min(d.cfg.Timeout/4, 5*time.Second)
	w, err := connect5(ctx, wait)
	if !errors.Is(err, errNoAnswer) {
		return w, err
	}
	// Silence counts only from a broker that has just shown itself to be up.
	if w, err = connect3(ctx); err != nil {
		return none, err
	}
	w.close()
	if w, err = connect5(ctx, wait); errors.Is(err, errNoAnswer) {
		return none, errNoVersion5
	}
	return w, err
}
