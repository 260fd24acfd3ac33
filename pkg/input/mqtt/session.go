package mqtt

import (
	"encoding/json"
	"fmt"
	"slices"

	"go.etcd.io/bbolt"

	client "penstock/pkg/sink/mqtt"
)

const (
	sessionsBucket = "mqtt-sessions.v1"
	maxStale       = 256
)

// session is what this node knows of a session on a broker. MQTT has no way to ask.
type session struct {
	db     *bbolt.DB
	key    []byte
	loaded bool

	// Filters are those that the broker granted last.
	Filters []string `json:"filters"`
	// Stale are earlier ones. They are dropped on each connection, in case the broker falls back to an older state.
	Stale []string `json:"stale"`
}

func (s *session) load() error {
	err := s.db.View(func(tx *bbolt.Tx) error {
		if bucket := tx.Bucket([]byte(sessionsBucket)); bucket != nil {
			_ = json.Unmarshal(bucket.Get(s.key), s) // with none, the session is one that this node has not seen
		}
		return nil
	})
	if s.loaded = err == nil; err != nil {
		return fmt.Errorf("reading the session's subscriptions: %w", err)
	}
	return nil
}

func (s *session) save(filters, stale []string) error {
	if slices.Equal(filters, s.Filters) && slices.Equal(stale, s.Stale) {
		return nil
	}
	s.Filters, s.Stale = filters, stale
	content, _ := json.Marshal(s) // strings always encode
	return s.db.Update(func(tx *bbolt.Tx) error {
		bucket, err := tx.CreateBucketIfNotExists([]byte(sessionsBucket))
		if err != nil {
			return err
		}
		return bucket.Put(s.key, content)
	})
}

// stale gives the filters that the session may have and should not, the latest first.
func (s *session) stale(wanted []client.Filter) []string {
	stale := slices.DeleteFunc(slices.Concat(s.Filters, s.Stale), func(topic string) bool {
		return slices.ContainsFunc(wanted, func(f client.Filter) bool { return f.Topic == topic })
	})
	return stale[:min(len(stale), maxStale)]
}

// had gives the session's filters. One that another node began is taken to have those that are wanted.
func (s *session) had(wanted []client.Filter) (filters []string) {
	if len(s.Filters) > 0 {
		return s.Filters
	}
	for _, f := range wanted {
		filters = append(filters, f.Topic)
	}
	return filters
}
