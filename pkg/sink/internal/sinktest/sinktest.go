// Package sinktest holds the contract that every sink must meet, and helpers
// for the tests that go beyond it.
package sinktest

import (
	"bytes"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"penstock/pkg/sink"
)

// Patience bounds waits that only a fault would exhaust, even on a busy machine.
const Patience = 2 * time.Minute

// Numbered returns the messages numbered from first up to end.
func Numbered(first, end int) sink.Batch {
	b := sink.Batch{Key: []byte("/plant/line1")}
	for n := first; n < end; n++ {
		b.Messages = append(b.Messages, sink.Message{Payload: fmt.Appendf(nil, "%08d", n)})
	}
	return b
}

// Payloads returns the batch's payloads, less those at the given indexes.
func Payloads(b sink.Batch, except ...int) []string {
	var all []string
	for i, m := range b.Messages {
		if !slices.Contains(except, i) {
			all = append(all, string(m.Payload))
		}
	}
	return all
}

// Deliver sends the batch, which must settle with just the given rejections.
func Deliver(tb testing.TB, s sink.Sink, b sink.Batch, rejected ...int) []sink.Rejection {
	tb.Helper()
	r := s.Send(tb.Context(), b)
	if r.Err != nil || r.Settled != len(b.Messages) {
		tb.Fatalf("%d of %d messages settled: %v", r.Settled, len(b.Messages), r.Err)
	}
	if !slices.EqualFunc(r.Rejected, rejected, func(r sink.Rejection, i int) bool { return r.Index == i }) {
		tb.Fatalf("rejected %v, want the indexes %v", r.Rejected, rejected)
	}
	return r.Rejected
}

// Refused sends the batch, of which nothing may settle. Both the error and
// Trouble must mention the cause.
func Refused(tb testing.TB, s sink.Sink, b sink.Batch, cause string) error {
	tb.Helper()
	r := s.Send(tb.Context(), b)
	if r.Settled != 0 || len(r.Rejected) != 0 {
		tb.Fatalf("got %+v, want nothing settled", r)
	}
	Mentions(tb, r.Err, cause)
	Mentions(tb, s.Trouble(), cause)
	return r.Err
}

// Mentions fails the test unless there is an error and it contains the text.
func Mentions(tb testing.TB, err error, text string) {
	tb.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		tb.Fatalf("got the error %v, want one that mentions %q", err, text)
	}
}

// Equal fails the test at the first difference between two runs of payloads.
func Equal(tb testing.TB, got, want []string) {
	tb.Helper()
	for i := range min(len(got), len(want)) {
		if got[i] != want[i] {
			tb.Fatalf("message %d is %.20q, want %.20q", i, got[i], want[i])
		}
	}
	if len(got) != len(want) {
		tb.Fatalf("got %d messages, want %d", len(got), len(want))
	}
}

// WithoutRepeats keeps the first arrival of each payload.
func WithoutRepeats(payloads []string) []string {
	seen := map[string]bool{}
	return slices.DeleteFunc(payloads, func(p string) bool {
		repeat := seen[p]
		seen[p] = true
		return repeat
	})
}

// Eventually waits for the condition.
func Eventually(tb testing.TB, what string, holds func() bool) {
	tb.Helper()
	tick := time.NewTicker(time.Millisecond)
	defer tick.Stop()
	for deadline := time.Now().Add(Patience); !holds(); <-tick.C {
		if time.Now().After(deadline) {
			tb.Fatalf("gave up waiting for %s", what)
		}
	}
}

// Open returns a sink that is closed when the test ends. The test fails if the
// sink has logged any of the secrets.
func Open[C any](tb testing.TB, newSink func(C, *slog.Logger) (sink.Sink, error), cfg C, secrets ...string) sink.Sink {
	tb.Helper()
	var log bytes.Buffer // the handler locks around its writes
	s, err := newSink(cfg, slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelDebug})))
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() {
		if err := s.Close(); err != nil {
			tb.Error(err)
		}
		Conceals(tb, log.String(), secrets...)
		if tb.Failed() {
			tb.Logf("the sink's log:\n%s", &log)
		}
	})
	return s
}

// Conceals fails the test if the text shows any of the secrets.
func Conceals(tb testing.TB, text string, secrets ...string) {
	tb.Helper()
	for _, secret := range secrets {
		if strings.Contains(text, secret) {
			tb.Errorf("the secret %q shows in %q", secret, text)
		}
	}
}

// background runs f beside the test, which waits for it before it ends.
func background[T any](t *testing.T, f func() T) <-chan T {
	result := make(chan T, 1)
	var running sync.WaitGroup
	running.Go(func() { result <- f() })
	t.Cleanup(running.Wait)
	return result
}
