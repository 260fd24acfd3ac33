package node_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"penstock/integration/history"
	"penstock/integration/service"
	"penstock/integration/witness"
	"penstock/pkg/client"
	"penstock/pkg/journal/crashfs"
)

// watchedWindow is the max_items of a watched buffer.
const watchedWindow = 500

// watched is a site under the history checker.
type watched struct {
	*site
	*witness.Witness
	broker *service.Mosquitto
	// target is that of the connector's points.
	target        witness.Target
	topics, noise int
	clients       map[life]*client.Client
}

func newWatched(t *testing.T, properties ...string) *watched {
	return newWatchedOn(t, nil, properties...)
}

func newWatchedOn(t *testing.T, disks map[string]*crashfs.Disk, properties ...string) *watched {
	s := &watched{site: newSiteOn(t, disks, logEach), Witness: witness.New(t), broker: service.StartMosquitto(t), clients: map[life]*client.Client{}}
	s.target = witness.Target{Source: line, Stores: []string{buffer}}
	s.watch(buffer, properties)
	return s
}

// addWatched adds a buffer, and gives the way to read its messages.
func (s *watched) addWatched(path string, properties ...string) (messages func() []string) {
	s.t.Helper()
	s.addBuffer(path, logEach)
	return s.watch(path, properties)
}

func (s *watched) watch(path string, properties []string) (messages func() []string) {
	s.t.Helper()
	s.topics++
	topic := fmt.Sprint("store", s.topics)
	subscriber := s.broker.Subscribe(topic)
	s.ctl("set", path, "script="+witness.Script, "sink.mqtt.broker="+s.broker.URL, "sink.mqtt.topic="+topic,
		"custom.properties.lines=100", fmt.Sprint("limits.max_items=", watchedWindow))
	if len(properties) > 0 {
		s.ctl(append([]string{"set", path}, properties...)...)
	}
	messages = func() (payloads []string) {
		for _, m := range subscriber.Messages() {
			payloads = append(payloads, string(m.Payload))
		}
		return payloads
	}
	s.Watch(path, witness.Store{Messages: messages, Ledger: func() (history.Ledger, error) { return s.currentLedger(path) }})
	return messages
}

func (s *site) currentLedger(path string) (history.Ledger, error) {
	var figures struct {
		Stale  bool
		Ledger history.Ledger
	}
	output, failure := s.try("status", path, "-o", "json")
	if json.Unmarshal([]byte(output), &figures) != nil || figures.Stale {
		return figures.Ledger, errors.New(output + failure)
	}
	return figures.Ledger, nil
}

// address chooses the stores of the connector's points.
func (s *watched) address(stores ...string) {
	s.t.Helper()
	s.useStores(stores...)
	s.target.Stores = stores
}

// offer pushes once to a component. Each start of a node gets a new client, which has no broken connection to notice.
func (s *watched) offer(to witness.Target, points ...client.Point) error {
	s.t.Helper()
	key := life{s.nodes[to.Source], s.nodes[to.Source].life}
	if s.clients[key] == nil {
		s.clients[key] = s.client(to.Source)
	}
	return s.Push(s.t.Context(), s.clients[key], to, points...)
}

type life struct {
	*process
	number int
}

// send pushes points that the connector must accept.
func (s *watched) send(points ...client.Point) {
	s.t.Helper()
	s.check(s.offer(s.target, points...))
}

// One push of noise has so many points, and takes at least so many bytes.
const noisePoints, noiseBytes = 100, 10_000

func (s *watched) nextNoise() []client.Point {
	s.noise += noisePoints
	return witness.Noise(s.noise-noisePoints, s.noise, noiseBytes/noisePoints)
}

func (s *watched) sendNoise() error { return s.offer(s.target, s.nextNoise()...) }

// fill pushes noise until the connector refuses, which it must do clearly and with a code that invites a retry.
func (s *watched) fill() {
	s.t.Helper()
	for range 1000 {
		if err := s.sendNoise(); err != nil {
			expect(s.site, "the refusal's code", status.Code(err), codes.Unavailable)
			s.contains(err.Error(), "the journal is full")
			return
		}
	}
	s.t.Fatal("the journal does not fill")
}

// verify checks each store of the connector's points.
func (s *watched) verify(allow history.Allow) {
	s.t.Helper()
	for _, store := range s.target.Stores {
		s.Verify(store, allow)
	}
}

func (s *site) journalDir(path string) string { return filepath.Join(s.nodes[path].Data, "journal") }

// journalBytes measures the files, so as not to take the node's word for it.
func (s *site) journalBytes(path string) (total int64) {
	s.t.Helper()
	for _, name := range s.segments(path) {
		if info, err := os.Stat(name); !errors.Is(err, fs.ErrNotExist) {
			s.check(err)
			total += info.Size()
		}
	}
	return total
}
