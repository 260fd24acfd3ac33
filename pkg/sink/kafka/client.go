//go:build cgo

package kafka

import (
	"fmt"
	"log/slog"
	"sync/atomic"

	ck "github.com/confluentinc/confluent-kafka-go/v2/kafka"
)

// client is a librdkafka producer whose events are always drained.
type client struct {
	*ck.Producer
	lastError atomic.Pointer[ck.Error]
	drained   chan struct{}
}

func newClient(props map[string]string, log *slog.Logger) (*client, error) {
	logs := make(chan ck.LogEvent, 16)
	conf := ck.ConfigMap{
		// The defaults copy every message back and allocate 24 MB of channels.
		"go.delivery.report.fields": "none",
		"go.events.channel.size":    16,
		"go.produce.channel.size":   0,
		"go.logs.channel.enable":    true,
		"go.logs.channel":           logs,
	}
	for name, value := range props {
		conf[name] = value
	}
	p, err := ck.NewProducer(&conf)
	if err != nil {
		return nil, fmt.Errorf("configure the producer: %w", err)
	}
	c := &client{Producer: p, drained: make(chan struct{})}
	go c.drain(logs, log)
	return c, nil
}

func (c *client) drain(logs <-chan ck.LogEvent, log *slog.Logger) {
	defer close(c.drained)
	for {
		select {
		case line := <-logs:
			log.Debug("librdkafka", "tag", line.Tag, "message", line.Message)
		case event, open := <-c.Events():
			if !open {
				return
			}
			if err, ok := event.(ck.Error); ok {
				c.note(err)
			}
		}
	}
}

// note keeps the most telling recent error.
func (c *client) note(err ck.Error) {
	last := c.lastError.Load()
	if last != nil && (last.IsFatal() || err.Code() == ck.ErrAllBrokersDown) {
		return
	}
	c.lastError.Store(&err)
}

// close discards whatever is queued, and does not flush.
func (c *client) close() {
	c.Close()
	<-c.drained
}
