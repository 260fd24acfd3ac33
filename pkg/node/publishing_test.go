package node_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"penstock/integration/history"
	"penstock/integration/service"
	"penstock/integration/witness"
	"penstock/pkg/client"
	"penstock/pkg/vqt"
)

const publisher = plant + "/Publisher"

// publishing is a site whose connector's points go to a publisher on the local core, and on to Mosquitto.
type publishing struct {
	*watched
	// path is the publisher's.
	path       string
	subscriber *service.Subscriber
	read       int
}

func newPublishing(t *testing.T, properties ...string) *publishing {
	s := &publishing{watched: &watched{site: newSite(t, logEach), Witness: witness.New(t), clients: map[life]*client.Client{}}, path: publisher}
	s.broker, s.target = service.StartMosquitto(t), witness.Target{Source: line}
	s.subscriber = s.broker.Subscribe("out/#")
	s.ctl("create", "Publisher", publisher, "processing.retry_latency=20ms", "sink.mqtt.broker="+s.broker.URL, "sink.mqtt.topic=out/all")
	s.address(publisher)
	s.Watch(publisher, witness.Store{
		Messages: func() []string { return witness.Published(t, s.payloads()) },
		Ledger:   func() (history.Ledger, error) { return s.currentLedger(s.path) },
	})
	s.set(properties...)
	return s
}

// set returns once the publisher runs with the properties, which a replay waits for.
func (s *publishing) set(properties ...string) {
	s.t.Helper()
	if len(properties) > 0 {
		s.ctl(append([]string{"set", s.path}, properties...)...)
	}
	s.try("aside", "replay", s.path, "1")
}

func (s *publishing) payloads() (payloads []string) {
	for _, m := range s.subscriber.Messages() {
		payloads = append(payloads, string(m.Payload))
	}
	return payloads
}

// send pushes points such as a=1, or a=1! for a bad one, to the connector. Each is a second newer than the one before.
func (s *publishing) send(points string) {
	s.t.Helper()
	var batch []client.Point
	for text := range strings.FieldsSeq(points) {
		item, value, _ := strings.Cut(text, "=")
		s.noise++
		p := client.Point{Item: item, Time: time.Unix(int64(s.noise), 0)}
		if strings.HasSuffix(value, "!") {
			p.Quality = vqt.Bad
		}
		s.check(json.Unmarshal([]byte(strings.TrimSuffix(value, "!")), &p.Value))
		batch = append(batch, p)
	}
	s.check(s.client(line).Push(s.t.Context(), batch...))
}

// news gives the messages since the last awaitSent in the form that send takes.
func (s *publishing) news() (messages []string) {
	for _, payload := range s.payloads()[s.read:] {
		var batch struct {
			Values []struct {
				ID      string
				Value   any
				Quality bool
			}
		}
		s.check(json.Unmarshal([]byte(payload), &batch))
		var points []string
		for _, p := range batch.Values {
			points = append(points, fmt.Sprint(strings.TrimPrefix(p.ID, line+"/"), "=", p.Value, map[bool]string{false: "!"}[p.Quality]))
		}
		messages = append(messages, strings.Join(points, " "))
	}
	return messages
}

// awaitSent waits for just those points, in however many messages, and gives their number.
func (s *publishing) awaitSent(want string) int {
	s.t.Helper()
	var messages []string
	await(s.site, "what was published", want, func() string { messages = s.news(); return strings.Join(messages, " ") })
	s.read += len(messages)
	return len(messages)
}

func (s *publishing) awaitCounts(want history.Ledger) {
	s.t.Helper()
	want.Accepted = want.Delivered + want.Queued + want.Filtered + want.SetAside + want.Dropped
	await(s.site, "the ledger", want, func() history.Ledger { l, _ := s.currentLedger(s.path); return l })
}

func (s *publishing) readings(from, to int) {
	s.t.Helper()
	s.check(s.offer(s.target, witness.Readings(from, to)...))
}

// The master's points go to no store.
const switchTag = master + "/switch"

func (s *publishing) flip(values ...any) {
	s.t.Helper()
	for _, value := range values {
		s.check(s.client(master).Push(s.t.Context(), client.Point{Item: "switch", Value: value}))
	}
}

func (s *publishing) awaitFollowing() {
	s.t.Helper()
	await(s.site, "a warning about the tag", false, func() bool { return strings.Contains(fmt.Sprint(s.status(s.path).Warnings), "not following") })
}

// newTriggered gives a site that publishes whenever fire is called.
func newTriggered(t *testing.T, properties ...string) *publishing {
	s := newPublishing(t, append(properties, "schedule.trigger_tag="+switchTag)...)
	s.awaitFollowing()
	return s
}

func (s *publishing) fire() { s.flip(false, true) }
