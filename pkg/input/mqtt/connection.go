package mqtt

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"penstock/pkg/input"
	"penstock/pkg/sink"
	client "penstock/pkg/sink/mqtt"
	"penstock/pkg/wake"
)

// registryPause spaces the tries of a message whose schema is out of reach.
const registryPause = time.Second

// connection is the client.Handler of one connection.
type connection struct {
	*source
	ctx        context.Context
	feed       *input.Feed
	subscribed bool
	message    input.Message // here, so that it takes no allocation
}

func (c *connection) Subscribed(grants []client.Grant, resumed bool) error {
	var granted, refused, lowered []string
	for i, f := range c.subscriber.Filters {
		if g := grants[i]; g.Refusal != nil {
			refused = append(refused, fmt.Sprintf("%.64q: %v", f.Topic, g.Refusal))
		} else if granted = append(granted, f.Topic); g.QoS == 0 && f.QoS > 0 {
			lowered = append(lowered, strconv.Quote(f.Topic))
		}
	}
	refusals := listed("the broker refused the subscription to ", refused)
	c.feed.Warn("qos", listed("messages can be lost, as the broker granted only qos 0 for ", lowered))
	if len(granted) == 0 {
		return errors.New(refusals)
	}
	c.feed.Warn("refusals", refusals)
	if !c.spec.CleanSession {
		if !resumed && !c.subscribed && len(c.session.Filters) > 0 {
			warning := fmt.Sprintf("the broker had forgotten the session at %s, and with it what was published during the outage", time.Now().UTC().Format(time.RFC3339))
			c.feed.Log.Warn(warning)
			c.feed.Warn("session", warning)
		}
		if err := c.session.save(granted, c.subscriber.Stale); err != nil {
			c.feed.Log.Warn("cannot note the session's subscriptions, so a restart may repeat retained messages", "error", err)
		}
	}
	c.subscribed = true
	c.feed.Connected()
	return nil
}

func listed(lead string, entries []string) string {
	if len(entries) == 0 {
		return ""
	}
	return lead + strings.Join(entries, "; ")
}

func (c *connection) Message(d client.Delivery) error {
	if c.retained.isOld(&d) {
		c.feed.Skip(1)
	} else if err := c.take(&d); err != nil {
		return err
	}
	if c.retained.note(&d); d.Ack != nil {
		c.feed.Then(d.Ack)
	}
	return nil
}

// take keeps the connection while the registry is away, and with it the messages of qos 0.
func (c *connection) take(d *client.Delivery) error {
	c.message = input.Message{Topic: d.Topic, Payload: d.Payload, Time: time.Now().UnixNano()}
	if d.Size > len(d.Payload) {
		c.message.Headers = []sink.Header{{Key: sizeHeader, Value: strconv.AppendInt(nil, int64(d.Size), 10)}}
	}
	err := c.feed.Take(&c.message)
	for errors.Is(err, input.ErrLater) {
		if c.feed.Lost(err); !wake.After(c.ctx, registryPause) {
			return c.ctx.Err()
		}
		if err = c.feed.Take(&c.message); err == nil {
			c.feed.Connected()
		}
	}
	return err
}

func (c *connection) Drain() {
	_ = c.feed.Sync(context.WithoutCancel(c.ctx)) // what is not acknowledged comes again
}
