//go:build cgo

package kafka_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"penstock/integration/service"
	"penstock/pkg/kind"
	"penstock/pkg/sink"
	"penstock/pkg/sink/internal/sinktest"
	"penstock/pkg/sink/kafka"
)

// writer commits numbered messages, with the next number as its position.
type writer struct {
	sink.Transactional
	t *testing.T
}

func freshIDs() kafka.Transactions {
	return kafka.Transactions{ID: rand.Text(), Topic: "positions-" + rand.Text()}
}

func newWriter(t *testing.T, cfg kind.Kafka, ids kafka.Transactions) writer {
	s, err := kafka.NewTransactional(cfg, ids, slog.New(slog.DiscardHandler))
	must(t, err)
	t.Cleanup(func() { s.Close() })
	return writer{s, t}
}

func (w writer) resumesAt(want map[string]string) {
	w.t.Helper()
	got, err := w.Resume(w.t.Context())
	if err != nil || !maps.EqualFunc(got, want, func(a []byte, b string) bool { return string(a) == b }) {
		w.t.Fatalf("got the positions %q, %v; want %q", got, err, want)
	}
}

func (w writer) commit(ctx context.Context, first, end int) error {
	return w.Commit(ctx, sinktest.Numbered(first, end), at(end), func(r []sink.Rejection) error { return fmt.Errorf("rejected %v", r) })
}

// midway runs during in a transaction whose records the broker has, and returns the commit's error.
func (w writer) midway(first, end int, during func() error) error {
	b := sinktest.Numbered(first, end)
	b.Messages = append(b.Messages, sink.Message{Topic: "not valid"})
	return w.Commit(w.t.Context(), b, at(end), func([]sink.Rejection) error { return during() })
}

func at(n int) sink.Position { return sink.Position{Key: "line1", Value: fmt.Append(nil, n)} }

func fails(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got %v, want %v", err, want)
	}
}

func holds(t *testing.T, k *service.Kafka, topic string, want []string) {
	t.Helper()
	var got []string
	sinktest.Eventually(t, "the commit's markers", func() bool {
		got = values(k.Consume(topic))
		return len(got) >= len(want)
	})
	sinktest.Equal(t, got, want)
}

func upTo(end int) []string { return sinktest.Payloads(sinktest.Numbered(0, end)) }

func TestPositionsComeBack(t *testing.T) {
	k, ids := cluster.Get(t), freshIDs()
	cfg := loggedIn(k, k.NewTopic(3), kind.SASL{Mechanism: kind.OAuthBearer, Token: service.Token(time.Hour)})
	cfg.Partition = 2
	w := newWriter(t, cfg, ids)
	fails(t, w.commit(t.Context(), 0, 10), sink.ErrNotResumed)
	w.resumesAt(nil)
	must(t, w.commit(t.Context(), 0, 10))
	must(t, w.commit(t.Context(), 10, 20_000))
	for _, p := range []sink.Position{{Key: "line2", Value: []byte("a")}, {Key: "gone", Value: []byte("b")}, {Key: "gone"}} {
		must(t, w.Commit(t.Context(), sink.Batch{}, p, nil))
	}
	want := map[string]string{"line1": "20000", "line2": "a"}
	w.resumesAt(want)
	must(t, w.Close())
	newWriter(t, cfg, ids).resumesAt(want)
	holds(t, k, cfg.Topic, upTo(20_000))
}

func TestPositionsMustNotExpire(t *testing.T) {
	k := cluster.Get(t)
	_, err := newWriter(t, config(k.Address, "plant"), kafka.Transactions{ID: "writer", Topic: k.NewTopic(1)}).Resume(t.Context())
	sinktest.Mentions(t, err, "cleanup.policy")
}

func TestResumeWaitsBehindAnotherWriter(t *testing.T) {
	k, ids := cluster.Get(t), freshIDs()
	w := newWriter(t, config(k.Address, k.NewTopic(1)), ids)
	other := newWriter(t, config(k.Address, k.NewTopic(1)), kafka.Transactions{ID: ids.ID + "2", Topic: ids.Topic})
	w.resumesAt(nil)
	other.resumesAt(nil)
	resumed := make(chan map[string][]byte, 1)
	must(t, other.midway(0, 7, func() error {
		must(t, w.commit(t.Context(), 0, 10))
		go func() {
			positions, _ := w.Resume(t.Context())
			resumed <- positions
		}()
		sinktest.Eventually(t, "the wait", func() bool {
			return len(resumed) > 0 || w.Trouble() != nil && strings.Contains(w.Trouble().Error(), "open transaction")
		})
		return nil
	}))
	if got := <-resumed; string(got["line1"]) != "10" {
		t.Errorf("got the positions %q", got)
	}
}

func TestSuccessorFencesItsPredecessor(t *testing.T) {
	k, ids := cluster.Get(t), freshIDs()
	cfg := config(k.Address, k.NewTopic(1))
	ids.HoldOff = time.Hour
	first, second := newWriter(t, cfg, ids), newWriter(t, cfg, ids)
	ids.HoldOff = time.Millisecond
	third := newWriter(t, cfg, ids)

	first.resumesAt(nil)
	must(t, first.commit(t.Context(), 0, 10))
	fails(t, first.midway(10, 20, func() error {
		third.resumesAt(map[string]string{"line1": "10"})
		return nil
	}), sink.ErrFenced)
	_, err := first.Resume(t.Context())
	fails(t, err, sink.ErrFenced)
	must(t, third.commit(t.Context(), 10, 30))

	second.resumesAt(map[string]string{"line1": "30"}) // between transactions this time
	fails(t, third.commit(t.Context(), 30, 50), sink.ErrFenced)
	must(t, second.commit(t.Context(), 30, 40))
	third.resumesAt(map[string]string{"line1": "40"})
	must(t, third.commit(t.Context(), 40, 60))
	holds(t, k, cfg.Topic, upTo(60))
}

func TestCommitInDoubt(t *testing.T) {
	for fate, next := range map[service.Fate]int{service.LoseRequest: 10, service.LoseAnswer: 20} {
		t.Run(fmt.Sprint("resumes at ", next), func(t *testing.T) {
			k := cluster.Get(t)
			ctx, giveUp := context.WithCancel(t.Context())
			defer giveUp()
			var broken atomic.Bool
			k.StartRelay(func(request int) service.Fate {
				if request != service.EndTxn || !broken.Load() {
					return service.Pass
				}
				giveUp()
				return fate
			})
			cfg := config(k.RelayAddress, k.NewTopic(1))
			w := newWriter(t, cfg, freshIDs())
			w.resumesAt(nil)
			must(t, w.commit(ctx, 0, 10))
			broken.Store(true)
			fails(t, w.commit(ctx, 10, 20), context.Canceled)
			broken.Store(false)

			fails(t, w.commit(t.Context(), 10, 20), sink.ErrNotResumed)
			w.resumesAt(map[string]string{"line1": fmt.Sprint(next)})
			must(t, w.commit(t.Context(), next, 30))
			holds(t, k, cfg.Topic, upTo(30))
		})
	}
}

func TestRejectionsDoNotWedgeATransaction(t *testing.T) {
	for _, codec := range []string{"none", "lz4"} {
		t.Run(codec, func(t *testing.T) {
			k, ids := cluster.Get(t), freshIDs()
			cfg := config(k.Address, k.NewTopic(1, "max.message.bytes=20000"))
			cfg.Compression = codec
			w, batch := newWriter(t, cfg, ids), sinktest.Numbered(0, 100)
			for i, size := range map[int]int{0: 30_000, 40: 30_000, 99: 2 << 20} {
				batch.Messages[i].Payload = make([]byte, size)
				rand.Read(batch.Messages[i].Payload)
			}
			batch.Messages[50].Topic, batch.Messages[60].Topic = "not valid", ids.Topic
			w.resumesAt(nil)
			var aside []int
			must(t, w.Commit(t.Context(), batch, at(100), func(rejected []sink.Rejection) error {
				for _, r := range rejected {
					aside = append(aside, r.Index)
				}
				return nil
			}))
			must(t, w.Trouble())
			if want := []int{0, 40, 50, 60, 99}; !slices.Equal(aside, want) {
				t.Errorf("set aside %v, want %v", aside, want)
			}
			holds(t, k, cfg.Topic, sinktest.Payloads(batch, aside...))
		})
	}
}

func TestFailedTransactionLeavesNothing(t *testing.T) {
	k := cluster.Get(t)
	cfg, denied := config(k.Address, k.NewTopic(1)), k.NewTopic(1)
	k.DenyWrites(denied)
	w, batch, full := newWriter(t, cfg, freshIDs()), sinktest.Numbered(0, 10), errors.New("the shelf is full")
	w.resumesAt(nil)
	fails(t, w.midway(0, 10, func() error { return full }), full)

	w.resumesAt(nil)
	sinktest.Mentions(t, w.Commit(t.Context(), sink.Batch{}, sink.Position{Value: make([]byte, 2<<20)}, nil), "position is refused")

	w.resumesAt(nil)
	batch.Messages[5].Topic = denied
	sinktest.Mentions(t, w.Commit(t.Context(), batch, at(10), nil), "permission denied")
	sinktest.Mentions(t, w.Trouble(), denied)

	w.resumesAt(nil)
	must(t, w.commit(t.Context(), 0, 10))
	holds(t, k, cfg.Topic, upTo(10))
}
