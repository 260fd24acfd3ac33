package sinktest

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"penstock/pkg/sink"
)

// Broker is a running broker with one fresh topic, as the contract sees it.
type Broker struct {
	// Open returns a sink for the topic, to which a message of 2 MB is too large.
	Open  func(timeout time.Duration) sink.Sink
	Topic string
	// Received returns all that the topic has accepted, in order.
	Received func() []string
	// Stop and Start interrupt the service and keep what it has confirmed.
	Stop, Start func()
	// Idempotent says that the broker drops the repeats of an interrupted send.
	Idempotent bool
}

// Run tests the contract of sink.Sink, with a new Broker for each clause.
func Run(t *testing.T, newBroker func(*testing.T) Broker) {
	for name, clause := range map[string]func(*testing.T, Broker){
		"delivers in order":              deliversInOrder,
		"keeps nothing of a batch":       keepsNothing,
		"serves concurrent sends":        servesConcurrentSends,
		"rejects an invalid topic":       rejectsInvalidTopic,
		"rejects a large message":        rejectsLargeMessage,
		"takes the payload it promises":  takesMaxPayload,
		"holds while the broker is down": holdsWhileDown,
		"rides out a restart":            ridesOutRestart,
	} {
		t.Run(name, func(t *testing.T) { clause(t, newBroker(t)) })
	}
}

func deliversInOrder(t *testing.T, b Broker) {
	s := b.Open(Patience)
	first := 0
	for _, n := range []int{0, 1, 500, 1, 2000} {
		Deliver(t, s, Numbered(first, first+n))
		first += n
	}
	if err := s.Trouble(); err != nil {
		t.Errorf("trouble after success: %v", err)
	}
	Equal(t, b.Received(), Payloads(Numbered(0, first)))
}

func keepsNothing(t *testing.T, b Broker) {
	s, batch := b.Open(Patience), Numbered(0, 100)
	for first := 0; first < 500; first += 100 {
		for i, m := range Numbered(first, first+100).Messages {
			copy(batch.Messages[i].Payload, m.Payload)
		}
		Deliver(t, s, batch)
	}
	Equal(t, b.Received(), Payloads(Numbered(0, 500)))
}

func servesConcurrentSends(t *testing.T, b Broker) {
	const senders, each = 6, 100
	s := b.Open(Patience)
	var results []<-chan sink.Result
	for n := range senders {
		results = append(results, background(t, func() sink.Result { return s.Send(t.Context(), Numbered(n*each, (n+1)*each)) }))
	}
	for _, result := range results {
		if r := <-result; r.Err != nil || r.Settled != each {
			t.Fatalf("got %+v, want all settled", r)
		}
	}
	got := b.Received()
	// Sorting by sender alone leaves each one's messages in their order of arrival.
	slices.SortStableFunc(got, func(a, b string) int { return strings.Compare(a[:6], b[:6]) })
	Equal(t, got, Payloads(Numbered(0, senders*each)))
}

func rejectsInvalidTopic(t *testing.T, b Broker) {
	batch, invalid := Numbered(0, 8), []int{0, 3, 4, 7}
	for i, topic := range []string{"Pump#1", "A+B", "nul\x00", strings.Repeat("x", 70_000)} {
		batch.Messages[invalid[i]].Topic = topic
	}
	rejected := Deliver(t, b.Open(Patience), batch, invalid...)
	Mentions(t, errors.New(rejected[0].Reason), `invalid topic "Pump#1"`)
	Equal(t, b.Received(), Payloads(batch, invalid...))
}

func rejectsLargeMessage(t *testing.T, b Broker) {
	s, batch, large := b.Open(Patience), Numbered(0, 100), []int{1, 50, 98, 99}
	for _, i := range large {
		batch.Messages[i].Payload = bytes.Repeat([]byte("x"), 2<<20)
	}
	for _, r := range Deliver(t, s, batch, large...) {
		Mentions(t, errors.New(r.Reason), "too large")
	}
	if err := s.Trouble(); err != nil {
		t.Errorf("trouble after a rejection: %v", err)
	}
	Equal(t, b.Received(), Payloads(batch, large...))
}

func takesMaxPayload(t *testing.T, b Broker) {
	s, m := b.Open(Patience), sink.Message{Topic: b.Topic, Key: []byte("key"), Headers: []sink.Header{{Key: "unit", Value: []byte("bar")}}}
	target, err := s.Target(t.Context(), m)
	if err != nil || target.Cluster != sink.Primary {
		t.Fatalf("got %+v, %v", target, err)
	}
	larger := m
	m.Payload, larger.Payload = make([]byte, target.MaxPayload), make([]byte, target.MaxPayload+200)
	Deliver(t, s, sink.Batch{Messages: []sink.Message{m, larger}, Cluster: target.Cluster}, 1)
	Equal(t, b.Received(), []string{string(m.Payload)})
}

// HoldsWhileDenied is the clause for brokers that can report a refusal. The
// functions withdraw and grant the right to write to the topic.
func HoldsWhileDenied(t *testing.T, b Broker, deny, allow func()) {
	s := b.Open(time.Hour) // so only a prompt report can end a send
	Deliver(t, s, Numbered(0, 10))
	deny()
	held := Numbered(10, 2000)
	for range 2 { // on the connection that has worked, then on a new one
		_ = Refused(t, s, held, "permission denied")
	}
	allow()
	Deliver(t, s, held)
	if err := s.Trouble(); err != nil {
		t.Errorf("trouble after recovery: %v", err)
	}
	Equal(t, b.Received(), Payloads(Numbered(0, 2000)))
}

// holdsWhileDown has one outage meet every way in which a wait can end.
func holdsWhileDown(t *testing.T, b Broker) {
	b.Stop()
	wait := func(ctx context.Context) (sink.Sink, <-chan sink.Result) {
		s := b.Open(time.Hour)
		result := background(t, func() sink.Result { return s.Send(ctx, Numbered(0, 100)) })
		Eventually(t, "the sink to report trouble", func() bool { return s.Trouble() != nil })
		return s, result
	}
	failed := func(r sink.Result, want error) {
		t.Helper()
		if r.Settled != 0 || !errors.Is(r.Err, want) {
			t.Errorf("got %+v, want nothing settled and %v", r, want)
		}
	}

	r := b.Open(200*time.Millisecond).Send(t.Context(), Numbered(0, 100))
	Mentions(t, r.Err, "nothing was confirmed for 200ms")
	failed(r, r.Err)

	ctx, cancel := context.WithCancel(t.Context())
	_, result := wait(ctx)
	cancel()
	failed(<-result, context.Canceled)

	closed, result := wait(t.Context())
	if err := closed.Close(); err != nil {
		t.Error(err)
	}
	failed(<-result, sink.ErrClosed)
	failed(closed.Send(t.Context(), Numbered(0, 1)), sink.ErrClosed)

	_, result = wait(t.Context())
	b.Start()
	if r := <-result; r.Err != nil || r.Settled != 100 {
		t.Fatalf("got %+v, want all settled", r)
	}
	Equal(t, b.Received(), Payloads(Numbered(0, 100)))
}

func ridesOutRestart(t *testing.T, b Broker) {
	const batches, each = 10, 500
	s := b.Open(time.Hour)
	var sent atomic.Int64
	stopped := make(chan struct{})
	result := background(t, func() error {
		for n := range batches {
			if n == batches-1 { // on a fast machine, keep something for after the outage
				select {
				case <-stopped:
				case <-t.Context().Done():
				}
			}
			if r := s.Send(t.Context(), Numbered(n*each, (n+1)*each)); r.Err != nil {
				return r.Err
			}
			sent.Add(1)
		}
		return nil
	})
	Eventually(t, "the first batches", func() bool { return sent.Load() >= 2 })
	b.Stop()
	close(stopped)
	b.Start()
	if err := <-result; err != nil {
		t.Fatal(err)
	}
	got := b.Received()
	if !b.Idempotent {
		got = WithoutRepeats(got)
	}
	Equal(t, got, Payloads(Numbered(0, batches*each)))
}
