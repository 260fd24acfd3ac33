//go:build !cgo

package kafka_test

import (
	"log/slog"
	"testing"

	"penstock/pkg/sink/internal/sinktest"
	"penstock/pkg/sink/kafka"
)

func TestUnavailableWithoutCgo(t *testing.T) {
	_, err := kafka.New(sound(), slog.New(slog.DiscardHandler))
	sinktest.Mentions(t, err, "kafka is unavailable")
}
