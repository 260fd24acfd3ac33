package kafka

import (
	"context"
	"errors"
	"slices"
	"time"

	"penstock/pkg/input"
	"penstock/pkg/payload/decode"
	"penstock/pkg/sink"
	"penstock/pkg/wake"
)

// record is one of a partition, or a sign that keeps its place among them.
type record struct {
	input.Message
	from *partition
	// passed says that the partition has no record to take up to and including the Offset.
	passed bool
	// drained, which has no partition, is called once all before it is synced.
	drained func()
}

// taker is the goroutine that decodes the readers' records and gives them to the feed. The readers go on polling while it waits.
type taker struct {
	*source
	feed *input.Feed
	// batches come back through spare. Ended is closed after the last.
	batches, spare chan []record
	ended          chan struct{}
	stop           context.CancelCauseFunc

	collector *collector // or nil
	mailer    *mailer    // or nil
	touched   []*partition
	skipped   int
}

func newTaker(s *source, feed *input.Feed, stop context.CancelCauseFunc) (t *taker, err error) {
	t = &taker{source: s, feed: feed, batches: make(chan []record, 1), spare: make(chan []record, 4), ended: make(chan struct{}), stop: stop}
	if email := s.spec.TombstoneEmail; email != nil {
		t.mailer = newMailer(email, s.path, s.spec.Topic, func(warning string) { feed.Warn("mail", warning) })
	}
	if s.spec.Collect != nil {
		t.collector, err = newCollector(t)
	}
	return t, err
}

// run takes no record once ctx has ended, but still lets the readers drain.
func (t *taker) run(ctx context.Context) {
	defer t.collector.free()
	for {
		select {
		case <-t.ended:
			return
		case now := <-t.collector.due(ctx):
			t.check(t.collector.closeDue(ctx, now))
		case batch := <-t.batches:
			for i := range batch {
				t.check(t.handle(ctx, &batch[i]))
			}
			clear(batch)
			select {
			case t.spare <- batch[:0]:
			default:
			}
		}
		t.acknowledge()
	}
}

// check ends the connection at the first record that is not taken, since no later one may be.
func (t *taker) check(err error) {
	if err != nil {
		t.stop(err)
	}
}

func (t *taker) handle(ctx context.Context, r *record) (err error) {
	switch {
	case r.drained != nil:
		err = t.collector.release(ctx)
		t.acknowledge()
		t.feed.Then(r.drained)
		return err
	case ctx.Err() != nil || r.from.isGone():
		return ctx.Err()
	case r.passed:
	case r.Payload == nil:
		t.skipped++
		if t.gauges.tombstones.Add(1); t.mailer != nil {
			t.mailer.add(&r.Message)
		}
	case t.isEcho(r.Headers):
		t.skipped++
	case t.collector != nil:
		err = t.collector.add(ctx, r)
	default:
		r.Track = r.from.note.track
		err = t.take(ctx, &r.Message)
	}
	if err == nil {
		r.from.taken = max(r.from.taken, r.Offset+1)
		t.touch(r.from)
	}
	return err
}

func (t *taker) isEcho(headers []sink.Header) bool {
	return t.echo != "" && slices.ContainsFunc(headers, func(h sink.Header) bool { return h.Key == echoHeader && string(h.Value) == t.echo })
}

func (t *taker) take(ctx context.Context, m *input.Message) error {
	return t.patiently(ctx, func() error { return t.feed.Take(m) })
}

// patiently waits out a registry that is away.
func (t *taker) patiently(ctx context.Context, try func() error) error {
	err := try()
	if err == nil {
		return nil
	}
	defer t.gauges.stall(nil)
	for errors.Is(err, decode.ErrUnavailable) {
		t.acknowledge()
		if t.gauges.stall(err); !wake.After(ctx, retryDelay) {
			break
		}
		err = try()
	}
	return err
}

func (t *taker) touch(p *partition) {
	if !p.touched {
		p.touched, t.touched = true, append(t.touched, p)
	}
}

// acknowledge lets the positions so far be committed, once they are synced.
func (t *taker) acknowledge() {
	if t.skipped > 0 {
		t.feed.Skip(t.skipped)
	}
	for _, p := range t.touched {
		position := p.position()
		p.touched = false
		t.feed.Then(func() {
			p.synced.Store(position)
			p.progressed()
		})
	}
	t.touched, t.skipped = t.touched[:0], 0
}

// hand gives the taker a batch, and returns an empty one, unless that takes longer than patience.
func (t *taker) hand(batch []record, patience time.Duration) (rest []record) {
	select {
	case t.batches <- batch:
	case <-time.After(patience):
		return batch
	}
	select {
	case rest = <-t.spare:
	default:
	}
	return rest
}
