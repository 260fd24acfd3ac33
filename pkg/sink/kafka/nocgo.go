//go:build !cgo

package kafka

import (
	"context"
	"errors"
	"log/slog"

	"penstock/pkg/kind"
	"penstock/pkg/sink"
)

var errUnavailable = errors.New("kafka is unavailable: this program was built without cgo")

// New reports that this build cannot reach Kafka.
func New(kind.Kafka, *slog.Logger) (sink.Sink, error) { return nil, errUnavailable }

// NewTransactional reports that this build cannot reach Kafka.
func NewTransactional(kind.Kafka, Transactions, *slog.Logger) (sink.Transactional, error) {
	return nil, errUnavailable
}

// Probe reports that this build cannot reach Kafka.
func Probe(context.Context, kind.Kafka) []sink.Finding {
	return []sink.Finding{{Subject: "kafka", Err: errUnavailable}}
}

// Check does the checks that need no librdkafka. It accepts a sound sink, as
// the component that will run it may have another build.
func Check(cfg kind.Kafka) error {
	_, err := clustersOf(cfg)
	return err
}
