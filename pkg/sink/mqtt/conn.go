package mqtt

import (
	"context"
	"errors"
	"fmt"

	"penstock/pkg/sink"
	"penstock/pkg/sink/internal/driver"
	"penstock/pkg/sink/template"
)

const (
	// maxWindow bounds the unconfirmed messages, and so how many a broken
	// connection can repeat.
	maxWindow      = 256
	maxWindowBytes = 4 << 20
	maxPacket      = 1<<28 - 1 // the protocol's limit
)

// wire is one connection in one protocol version.
type wire interface {
	// window is how many messages may await their outcome.
	window() int
	// room is the largest payload that the protocol and the broker's stated
	// limit leave to such a message.
	room(topic string, m *sink.Message) int
	// publish queues a message. After a rejection, there is no outcome to await.
	publish(topic string, m *sink.Message) error
	// await returns the outcome of the oldest message: nil, a rejection, or an
	// error that ends the connection.
	await() error
	// abort makes the other methods fail. Any goroutine may call it.
	abort()
	// close ends the session, politely if nothing awaits its outcome.
	close()
}

// rejection is the outcome of a message that can never be taken.
type rejection string

func (r rejection) Error() string { return string(r) }

// conn is a driver.Conn that keeps a window of messages on a wire.
type conn struct {
	wire       wire
	maxPayload int64  // 0 means no limit
	checked    string // the last topic that was found valid
	// proven is set by the first confirmation. Until then messages travel alone,
	// so that retrying a refused one does not repeat those behind it.
	proven bool
}

func (c *conn) Close() { c.wire.close() }

func (c *conn) Send(ctx context.Context, job *driver.Job) error {
	stop := context.AfterFunc(ctx, c.wire.abort)
	err := c.pipeline(job)
	if !stop() {
		return ctx.Err()
	}
	return err
}

func (c *conn) MaxPayload(_ context.Context, job *driver.Job) (int, error) {
	room := c.wire.room(job.TopicOf(0), &job.Messages[0])
	if c.maxPayload > 0 {
		room = int(min(int64(room), c.maxPayload))
	}
	return room, nil
}

func (c *conn) pipeline(job *driver.Job) error {
	// The unsettled messages from oldest up to next are in flight.
	oldest, next := job.Next(0), job.Next(0)
	flying, bytes := 0, 0
	for oldest < len(job.Messages) {
		if next < len(job.Messages) && c.hasRoom(flying, bytes) {
			err := c.publish(job.TopicOf(next), &job.Messages[next])
			if r, ok := errors.AsType[rejection](err); ok {
				job.Reject(next, string(r))
				oldest, next = job.Next(oldest), job.Next(next)
				continue
			}
			if err == nil {
				flying, bytes = flying+1, bytes+len(job.Messages[next].Payload)
				next = job.Next(next + 1)
				continue
			}
			if flying == 0 {
				return err
			}
			// Collect the outcomes of earlier messages before giving up.
		}
		err := c.wire.await()
		if r, ok := errors.AsType[rejection](err); ok {
			job.Reject(oldest, string(r))
		} else if err != nil {
			return fmt.Errorf("topic %s: %w", job.TopicOf(oldest), err)
		} else {
			job.Confirm(oldest)
			c.proven = true
		}
		flying, bytes = flying-1, bytes-len(job.Messages[oldest].Payload)
		oldest = job.Next(oldest)
	}
	return nil
}

func (c *conn) hasRoom(flying, bytes int) bool {
	return flying == 0 || c.proven && flying < c.wire.window() && bytes < maxWindowBytes
}

func (c *conn) publish(topic string, m *sink.Message) error {
	if size := int64(len(m.Payload)); c.maxPayload > 0 && size > c.maxPayload {
		return rejection(fmt.Sprintf("too large: %d bytes exceed max_payload", size))
	}
	if topic == "" {
		return driver.ErrNoTopic
	}
	if topic != c.checked {
		if err := template.MQTTTopic.Check(topic); err != nil {
			return rejection(err.Error())
		}
		c.checked = topic
	}
	if room := c.wire.room(topic, m); len(m.Payload) > room {
		return rejection(fmt.Sprintf("too large: the broker's limit leaves %d bytes for a payload of %d", max(0, room), len(m.Payload)))
	}
	return c.wire.publish(topic, m)
}

func lost(err error) error {
	return driver.Transient(fmt.Errorf("connection lost: %w", err))
}
