package service

import (
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	paho "github.com/eclipse/paho.mqtt.golang"
)

// observer is the user that subscribers log in as, so that no denial hits them.
const observer = "observer"

// Message is what a subscriber received.
type Message struct {
	Topic   string
	Payload []byte
}

// Subscriber collects messages through a persistent QoS 1 session. It misses
// nothing across restarts of the broker, but may see repeats around them.
type Subscriber struct {
	tb     testing.TB
	client paho.Client
	marker string // a topic on which it sends to itself

	mu       sync.Mutex
	messages []Message
	lastMark string
}

// Subscribe collects what is published to the topic filter from now on.
func (m *Mosquitto) Subscribe(filter string) *Subscriber {
	m.tb.Helper()
	id := rand.Text()
	s := &Subscriber{tb: m.tb, marker: "marker/" + id}
	s.client = paho.NewClient(paho.NewClientOptions().AddBroker(m.URL).
		SetClientID(id).SetUsername(observer).SetPassword(Password).SetProtocolVersion(4).
		SetCleanSession(false).SetMaxReconnectInterval(100 * time.Millisecond).
		SetDefaultPublishHandler(s.receive))
	m.tb.Cleanup(func() { s.client.Disconnect(100) })
	must(m.tb, complete(s.client.Connect()))
	must(m.tb, complete(s.client.SubscribeMultiple(map[string]byte{filter: 1, s.marker: 1}, nil)))
	return s
}

func (s *Subscriber) receive(_ paho.Client, m paho.Message) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if m.Topic() == s.marker {
		s.lastMark = string(m.Payload())
	} else if !strings.HasPrefix(m.Topic(), "marker/") {
		s.messages = append(s.messages, Message{m.Topic(), m.Payload()})
	}
}

// Leave disconnects until Return. The broker keeps the messages meanwhile.
func (s *Subscriber) Leave() { s.client.Disconnect(uint(patience.Milliseconds())) }

// Return connects again after Leave.
func (s *Subscriber) Return() {
	s.tb.Helper()
	must(s.tb, complete(s.client.Connect()))
}

// Received returns what has arrived so far. It does not wait, and any goroutine
// may call it.
func (s *Subscriber) Received() []Message {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clip(s.messages)
}

// Messages returns all that the broker has accepted up to now. It sends a
// marker through the broker, which must be running, and waits for it.
func (s *Subscriber) Messages() []Message {
	s.tb.Helper()
	mark := rand.Text()
	waitFor(s.tb, "the subscriber to reconnect", func() error {
		if !s.client.IsConnectionOpen() {
			return errors.New("it is not connected")
		}
		return complete(s.client.Publish(s.marker, 1, false, mark))
	})
	waitFor(s.tb, "the subscriber to catch up", func() error {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.lastMark != mark {
			return fmt.Errorf("it has %d messages", len(s.messages))
		}
		return nil
	})
	return s.Received()
}

func complete(t paho.Token) error {
	if !t.WaitTimeout(patience) {
		return errors.New("the broker did not answer")
	}
	return t.Error()
}
