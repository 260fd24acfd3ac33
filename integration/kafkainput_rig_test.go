//go:build cgo

package integration_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"penstock/integration/service"
	"penstock/integration/site"
)

const (
	inputPath = site.MasterPath + "/In"
	seenPath  = site.MasterPath + "/Seen"
)

// intake is a master with a topic to read. The points of the set "seen" are published to another, for the test to look at.
type intake struct {
	*plant
	kafka      *service.Kafka
	topic, out string
	producer   *service.Producer
}

func startIntake(t *testing.T, partitions int) *intake {
	t.Helper()
	k := cluster.Get(t)
	in := &intake{plant: startMaster(t), kafka: k, topic: k.NewTopic(partitions), out: k.NewTopic(1)}
	in.producer = k.NewProducer(in.topic, "")
	must(t, in.Apply(fmt.Sprintf(`objects:
  - {path: %s, kind: Publisher, sink: {kafka: {bootstrap_servers: %q, topic: %s}}}
  - {path: %s, kind: Core, data_store_sets: [{name: seen, stores: [%[1]s]}]}`, seenPath, k.Address, in.out, site.MasterPath)))
	return in
}

// input gives a model file. The group has the topic's name.
func (in *intake) input(path, properties string) string {
	return fmt.Sprintf("objects: [{path: %s, kind: KafkaInput, archive: seen, bootstrap_servers: %q, topic: %s, group: %[3]s, %s}]",
		path, in.kafka.Address, in.topic, properties)
}

func (in *intake) add(path, properties string) {
	in.t.Helper()
	must(in.t, in.Apply(in.input(path, properties)))
}

func (in *intake) set(path string, properties ...string) {
	in.t.Helper()
	in.must(in.Ctl(append([]string{"set", path}, properties...)...))
}

// send takes records of the first partition as "key=value", as "value" with no key, or as "key=" for a tombstone.
func (in *intake) send(texts ...string) {
	in.t.Helper()
	in.producer.Send(recordsOf(texts...)...)
}

func recordsOf(texts ...string) (records []service.Record) {
	for _, text := range texts {
		r := service.Record{Value: []byte(text)}
		if key, value, keyed := strings.Cut(text, "="); keyed {
			if r.Key, r.Value = []byte(key), []byte(value); value == "" {
				r.Value = nil
			}
		}
		records = append(records, r)
	}
	return records
}

func (in *intake) push(item, value string) error {
	file := filepath.Join(in.t.TempDir(), "points.jsonl")
	must(in.t, os.WriteFile(file, fmt.Appendf(nil, `{"item": %q, "value": %s}`, item, value), 0o600))
	_, err := in.Ctl("push", file)
	return err
}

// seen gives the points so far as "name=value", with the last name of each item. The value of a bad one is "bad".
func (in *intake) seen() (points []string) {
	in.t.Helper()
	for _, record := range in.kafka.Consume(in.out) {
		var message struct {
			Values []struct {
				ID      string
				Value   json.RawMessage
				Quality bool
			}
		}
		must(in.t, json.Unmarshal(record.Value, &message))
		for _, p := range message.Values {
			if !p.Quality {
				p.Value = []byte("bad")
			}
			points = append(points, filepath.Base(p.ID)+"="+string(p.Value))
		}
	}
	return points
}

// drained gives seen, once the publisher has all that is journaled.
func (in *intake) drained() []string {
	in.t.Helper()
	in.await(seenPath, "the publisher", func(s site.Status) bool { return s.Ledger.Queued == 0 })
	return in.seen()
}

func (in *intake) wantSeen(want ...string) {
	in.t.Helper()
	in.await(seenPath, "the points", func(s site.Status) bool { return s.Ledger.Accepted >= uint64(len(want)) })
	if got := in.drained(); !slices.Equal(got, want) {
		in.t.Fatalf("got the points %q, want %q", got, want)
	}
}

type intakeStatus struct {
	site.Status
	Input struct {
		Connected         bool
		Accepted, Skipped int
		SetAside          int `json:"set_aside"`
		Kafka             struct {
			Partitions         []int
			Lag                *int
			Tombstones, Missed int
		}
	}
}

func (s intakeStatus) lags(by int) bool { return s.Input.Kafka.Lag != nil && *s.Input.Kafka.Lag == by }

func (s intakeStatus) warns(text string) bool {
	return strings.Contains(strings.Join(s.Warnings, "\n"), text)
}

func (in *intake) awaitInput(path, what string, met func(intakeStatus) bool) (status intakeStatus) {
	in.t.Helper()
	waitFor(in.t, what, func() error {
		out, err := in.Ctl("status", path, "-o", "json")
		if status = (intakeStatus{}); err == nil {
			err = json.Unmarshal([]byte(out), &status)
		}
		if err == nil && (status.Stale || !met(status)) {
			err = fmt.Errorf("the status is %s", out)
		}
		return err
	})
	return status
}

func (in *intake) awaitPartitions(path string, count int) {
	in.t.Helper()
	in.awaitInput(path, "the partitions", func(s intakeStatus) bool { return len(s.Input.Kafka.Partitions) == count })
}

func (in *intake) awaitCommitted(want int64) {
	in.t.Helper()
	waitFor(in.t, "the commit", func() error {
		if got := in.kafka.Committed(in.topic); got != want {
			return fmt.Errorf("the group's offsets add up to %d, not %d", got, want)
		}
		return nil
	})
}

func (in *intake) must(output string, err error) string {
	in.t.Helper()
	must(in.t, err)
	return output
}
