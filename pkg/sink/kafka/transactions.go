package kafka

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"penstock/pkg/kind"
	"penstock/pkg/sink/template"
)

// Transactions names a transactional sink's state on the cluster.
type Transactions struct {
	// ID is the transactional id. It stays the same across restarts and moves of
	// a writer, and no other writer on the cluster has it.
	ID string
	// Topic holds the positions, and is created compacted if it is missing.
	// Writers may share one.
	Topic string
	// HoldOff is how long a fenced writer leaves the id alone; 30 s if zero.
	HoldOff time.Duration
}

// CheckTransactional is Check for NewTransactional.
func CheckTransactional(cfg kind.Kafka, t Transactions) error {
	switch {
	case cfg.Failover != nil:
		return errors.New("exactly_once cannot be combined with failover: a transaction cannot span two clusters")
	case tuning(cfg.KafkaTuning)["acks"] != "":
		return errors.New("exactly_once needs acks all")
	case t.ID == "" || len(t.ID) > 255 || strings.ContainsFunc(t.ID, func(r rune) bool { return r <= ' ' || r > '~' }):
		return errors.New("a transactional id has 1 to 255 printable ASCII characters, and no space")
	case t.Topic == "" || t.Topic == cfg.Topic:
		return errors.New("the positions need a topic of their own")
	}
	if err := template.KafkaTopic.Check(t.Topic); err != nil {
		return fmt.Errorf("positions: %w", err)
	}
	return Check(cfg)
}
