package opcua

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/gopcua/opcua/ua"

	"penstock/pkg/input/opcua/channel"
	"penstock/pkg/vqt"
)

// overflowBits, in a value's status, say that the server's queue dropped values before it.
const overflowBits = 0x480

// receiver turns the server's notifications into points. It has one request out at a time,
// which keeps them in order, and leaves them in the server's queues while the feed is full.
type receiver struct {
	*connection
	// known is the part of the connection's list that has its items.
	known []*monitored
	// sequences has the number of each subscription's last message.
	sequences map[uint32]uint32
	messages  uint32
	// heard is when the server last answered a request.
	heard time.Time
	// overflowed is when values were last found to be missing, until their gap is closed.
	overflowed  time.Time
	unsupported problems
	batch       vqt.Batch
}

func (r *receiver) run(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-r.subscribed:
	}
	for {
		r.mu.Lock()
		req, silence := &ua.PublishRequest{SubscriptionAcknowledgements: r.synced}, r.silence
		r.synced = nil
		r.mu.Unlock()
		message, err := call[*channel.Message](ctx, r.session, req, silence)
		if err == nil {
			err = r.take(message)
		}
		if err != nil {
			return err
		}
		// A gap stays open while the losses go on, or each publish would add one.
		if !r.overflowed.IsZero() && time.Since(r.overflowed) > 2*silence {
			r.overflowed = time.Time{}
			r.feed.Gaps.Close()
		}
	}
}

func (r *receiver) take(message *channel.Message) error {
	now := time.Now()
	r.checkSequence(message, now)
	r.messages++
	r.batch.Reset()
	r.mu.Lock()
	for _, m := range r.monitored[len(r.known):] {
		m.item, m.last = r.feed.Item(m.path), r.heard.UnixNano()
	}
	r.known = r.monitored
	for _, p := range r.refused {
		p.Item = r.known[p.Item].item
		r.batch.Append(p)
	}
	r.refused = nil
	r.convert(message, now)
	r.mu.Unlock()
	if r.heard = now; r.batch.Len() > 0 {
		if err := r.feed.Put(&r.batch); err != nil {
			return err
		}
	}
	if !message.KeepAlive {
		ack, c := &ua.SubscriptionAcknowledgement{SubscriptionID: message.Subscription, SequenceNumber: message.Sequence}, r.connection
		r.feed.Then(func() {
			c.mu.Lock()
			defer c.mu.Unlock()
			c.synced = append(c.synced, ack)
		})
	}
	if message.Ended != nil {
		return fmt.Errorf("it ended a subscription (%w)", statusError{message.Ended.Status})
	}
	return nil
}

// checkSequence goes by the rule that a keep-alive has the number of the next message, and that numbers skip 0.
func (r *receiver) checkSequence(message *channel.Message, now time.Time) {
	last, known := r.sequences[message.Subscription]
	if skipped := message.Sequence - last - 1; known && last != math.MaxUint32 && 0 < skipped && skipped < math.MaxInt32 {
		r.miss(r.heard, now, "the server dropped messages that were not fetched in time")
	}
	if !message.KeepAlive {
		r.sequences[message.Subscription] = message.Sequence
	} else if known && message.Sequence > last {
		r.sequences[message.Subscription] = message.Sequence - 1
	}
}

func (r *receiver) miss(from, to time.Time, cause string) {
	r.overflowed = to
	r.feed.Gaps.Miss(r.feed.Log, from, to, 0, cause)
}

// convert needs mu held.
func (r *receiver) convert(message *channel.Message, now time.Time) {
	var cause string
	from, ns, unsupported := now.UnixNano(), now.UnixNano(), r.unsupported.count
	for handle, value := range message.Changes() {
		if handle >= uint32(len(r.known)) {
			r.feed.Skip(1)
			continue
		}
		m := r.known[handle]
		p, err := pointOf(value, ns)
		if p.Item = m.item; err != nil && !m.unsupported {
			m.unsupported = true
			r.unsupported.add(m.id, err)
		}
		r.batch.Append(p)
		if m.inMessage != r.messages {
			m.inMessage, m.values, m.before, m.last = r.messages, 0, m.last, ns
		}
		// Not every server flags an overflow, so a queue that comes full counts as one.
		m.values++
		flagged := p.Quality&overflowBits == overflowBits
		if !flagged && (m.queueSize < 2 || m.values != m.queueSize) {
			continue
		}
		from = min(from, m.before)
		if cause == "" && flagged {
			cause = fmt.Sprintf("the server's queue overflowed, first for %s: raise queue_size", m.id)
		} else if cause == "" {
			cause = fmt.Sprintf("the server's queue was full and may have overflowed, first for %s: raise queue_size", m.id)
		}
	}
	if cause != "" {
		r.miss(time.Unix(0, from), now, cause)
	}
	if r.unsupported.count > unsupported {
		r.feed.Warn("nodes' types", r.unsupported.text("nodes have values that no point can hold, which are written as null with BadNotSupported"))
	}
}
