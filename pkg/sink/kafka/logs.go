//go:build cgo

package kafka

import (
	"context"
	"log/slog"
	"sync"

	ck "github.com/confluentinc/confluent-kafka-go/v2/kafka"
)

// logRelay passes librdkafka's lines to the debug log.
type logRelay struct {
	lines   chan ck.LogEvent
	running sync.WaitGroup
}

// relayLogs adds its settings to conf. With no debug log it turns the lines off, since they take a thread that polls.
func (c cluster) relayLogs(conf ck.ConfigMap, log *slog.Logger) *logRelay {
	r := &logRelay{lines: make(chan ck.LogEvent, 16)}
	if !log.Enabled(context.Background(), slog.LevelDebug) && c.props["debug"] == "" { // which overrides log_level
		conf["log_level"] = 0
		return r
	}
	conf["go.logs.channel.enable"], conf["go.logs.channel"] = true, r.lines
	r.running.Go(func() {
		for line := range r.lines {
			log.Debug("librdkafka", "tag", line.Tag, "message", line.Message)
		}
	})
	return r
}

// close follows that of the client.
func (r *logRelay) close() {
	close(r.lines)
	r.running.Wait()
}
