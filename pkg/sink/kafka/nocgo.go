//go:build !cgo

package kafka

import (
	"context"
	"errors"
	"log/slog"

	"penstock/pkg/kind"
	"penstock/pkg/sink"
)

// ErrUnavailable is the error of all that would need librdkafka.
var ErrUnavailable = errors.New("kafka is unavailable: this program was built without cgo")

// New reports that this build cannot reach Kafka.
func New(kind.Kafka, *slog.Logger) (sink.Sink, error) { return nil, ErrUnavailable }

// NewTransactional reports that this build cannot reach Kafka.
func NewTransactional(kind.Kafka, Transactions, *slog.Logger) (sink.Transactional, error) {
	return nil, ErrUnavailable
}

// Probe reports that this build cannot reach Kafka.
func Probe(context.Context, kind.Kafka) []sink.Finding {
	return []sink.Finding{{Subject: "kafka", Err: ErrUnavailable}}
}

// Check does the checks that need no librdkafka. It accepts a sound sink, as
// the component that will run it may have another build.
func Check(cfg kind.Kafka) error {
	_, err := clustersOf(cfg)
	return err
}

// CheckInput is Check for an input.
func CheckInput(in *kind.KafkaInput) error {
	_, err := readersOf(in, in.Group)
	return err
}

// ProbeInput reports that this build cannot reach Kafka.
func ProbeInput(ctx context.Context, _ *kind.KafkaInput, _ string) []sink.Finding {
	return Probe(ctx, kind.Kafka{})
}
