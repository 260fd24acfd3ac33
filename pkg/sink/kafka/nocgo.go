//go:build !cgo

package kafka

import (
	"errors"
	"log/slog"

	"penstock/pkg/kind"
	"penstock/pkg/sink"
)

// New reports that this build cannot reach Kafka.
func New(kind.Kafka, *slog.Logger) (sink.Sink, error) {
	return nil, errors.New("kafka is unavailable: this program was built without cgo")
}

// Check does the checks that need no librdkafka. It accepts a sound sink, as
// the component that will run it may have another build.
func Check(cfg kind.Kafka) error {
	_, err := settings(cfg)
	return err
}
