package kafka

import (
	"bytes"
	"container/list"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"penstock/pkg/input"
	"penstock/pkg/kind"
	"penstock/pkg/payload/decode"
	"penstock/pkg/sink"
	"penstock/pkg/vqt"
)

const (
	// Past maxCollected in all, the oldest collection closes early.
	maxCollected       = 32 << 20
	collectionOverhead = 512
)

// collector gathers records. Those of an open collection are in no journal, so it keeps their offsets from being committed.
// A nil collector has none.
type collector struct {
	*taker
	kind.Collect
	// keyed gives each key of a partition its own collection, since keys pick items.
	keyed     bool
	condition *condition // or nil
	// testers, one for each cluster, decode every record into points that go no further.
	testers []*decode.Decoder
	points  decode.Points

	open  map[collectionKey]*collection
	order list.List // of *collection, oldest first
	size  int
}

type collectionKey struct {
	from *partition
	key  string
}

type collection struct {
	id      collectionKey
	element *list.Element
	opened  time.Time
	count   int
	// result is the first record, the last, or the last with the payloads of all.
	result input.Message
	holds  []hold
}

// hold is an element of a partition's holds.
type hold struct {
	of      *partition
	element *list.Element
}

func (c *collection) size() int {
	return collectionOverhead + 2*len(c.result.Key) + len(c.result.Payload)
}

func newCollector(t *taker) (_ *collector, err error) {
	c := &collector{taker: t, Collect: *t.spec.Collect, keyed: strings.Contains(t.spec.Item, "{key"), open: map[collectionKey]*collection{}}
	for _, cluster := range t.clusters() {
		tester, err := decode.New(t.spec.Decoding, t.origin(cluster))
		if err != nil {
			return nil, err
		}
		c.testers = append(c.testers, tester)
	}
	if c.Condition != "" {
		c.condition, err = newCondition(c.Condition, t.feed.Log)
	}
	return c, err
}

func (c *collector) free() {
	if c != nil && c.condition != nil {
		c.condition.close()
	}
}

// add sets aside a record of the wrong type, which would spoil its collection or vanish in it.
func (c *collector) add(ctx context.Context, r *record) error {
	switch err := c.patiently(ctx, func() error { return c.test(ctx, &r.Message) }); {
	case ctx.Err() != nil:
		return ctx.Err()
	case err != nil:
		return c.feed.SetAside(&r.Message, err)
	}
	var id collectionKey
	if c.keyed {
		id = collectionKey{r.from, string(r.Key)}
	}
	// A reader that failed while the taker was held up has released nothing.
	if in := c.open[id]; in != nil && in.holds[0].of.isGone() {
		if err := c.release(ctx); err != nil {
			return err
		}
	}
	text, in := c.text(r), c.open[id]
	met := c.meets(ctx, r, text, in)
	if in != nil && c.Return == kind.ReturnAll && len(in.result.Payload)+len(c.Delimiter)+len(text) > vqt.MaxValueSize {
		if err := c.close(ctx, in); err != nil {
			return err
		}
		in = nil
	}
	if in == nil {
		in = &collection{id: id, opened: time.Now()}
		c.open[id], in.element, c.size = in, c.order.PushBack(in), c.size+in.size()
	}
	c.put(in, r, text)
	var err error
	if met || in.count == c.MaxMessages {
		err = c.close(ctx, in)
	}
	for err == nil && c.size > maxCollected {
		err = c.close(ctx, c.oldest())
	}
	return err
}

func (c *collector) test(ctx context.Context, m *input.Message) error {
	c.points.Batch.Reset()
	return c.testers[c.clusterOf(m)].Decode(ctx, decode.Message{Topic: m.Topic, Key: m.Key, Value: m.Payload, Time: m.Time}, &c.points)
}

// text gives the record that was last decoded as it is joined: a binary number in digits.
func (c *collector) text(r *record) []byte {
	switch c.spec.ValueType {
	case kind.TypeShort, kind.TypeInt, kind.TypeLong, kind.TypeFloat, kind.TypeDouble:
		digits, _ := decode.Encode(kind.TypeString, c.points.Batch.Value(0)) // any number has some
		return digits
	}
	return r.Payload
}

// meets takes a condition that fails for one that is not met, so that it blocks nothing.
func (c *collector) meets(ctx context.Context, r *record, text []byte, in *collection) bool {
	if c.condition == nil {
		return false
	}
	count := 1
	if in != nil {
		count += in.count
	}
	met, err := c.condition.test(ctx, &r.Message, text, &c.points.Batch, count)
	if err != nil && !errors.Is(err, context.Canceled) {
		c.feed.Warn("condition", "the condition failed, and counted as false: "+err.Error())
	}
	return met
}

func (c *collector) put(in *collection, r *record, text []byte) {
	if !slices.ContainsFunc(in.holds, func(h hold) bool { return h.of == r.from }) {
		in.holds = append(in.holds, hold{r.from, r.from.holds.PushBack(r.Offset)})
	}
	c.size -= in.size()
	switch in.count++; {
	case c.Return == kind.ReturnAll:
		joined := in.result.Payload
		if in.count > 1 {
			joined = append(joined, c.Delimiter...)
		}
		joined = append(joined, text...)
		in.result = r.Message
		in.result.Payload = joined
	case c.Return == kind.ReturnLast || in.count == 1:
		in.result = r.Message
		in.result.Payload = bytes.Clone(r.Payload)
	}
	in.result.Key = bytes.Clone(in.result.Key) // or it would keep all that was fetched with it
	c.size += in.size()
}

func (c *collector) close(ctx context.Context, in *collection) error {
	result := in.result
	if c.Return == kind.ReturnAll {
		result.Headers = []sink.Header{{Key: joinedHeader}}
	}
	if err := c.take(ctx, &result); err != nil {
		return err
	}
	c.skipped += in.count - 1
	for _, h := range in.holds {
		h.of.holds.Remove(h.element)
		c.touch(h.of)
	}
	c.forget(in)
	return nil
}

func (c *collector) forget(in *collection) {
	delete(c.open, in.id)
	c.order.Remove(in.element)
	c.size -= in.size()
}

func (c *collector) oldest() *collection { return c.order.Front().Value.(*collection) }

// due fires when the oldest collection has waited long enough.
func (c *collector) due(ctx context.Context) <-chan time.Time {
	if c == nil || c.MaxWait == 0 || len(c.open) == 0 || ctx.Err() != nil {
		return nil
	}
	return time.After(time.Until(c.oldest().opened.Add(c.MaxWait)))
}

func (c *collector) closeDue(ctx context.Context, now time.Time) error {
	for len(c.open) > 0 && now.Sub(c.oldest().opened) >= c.MaxWait {
		if err := c.close(ctx, c.oldest()); err != nil {
			return err
		}
	}
	return nil
}

// release ends the collections that hold a leaving partition. One that its next reader can gather again whole
// is left to that. Others close early, or records that are journaled already would be read again with them.
func (c *collector) release(ctx context.Context) error {
	if c == nil {
		return nil
	}
	for next := c.order.Front(); next != nil; {
		in := next.Value.(*collection)
		next = next.Next()
		leaves := slices.ContainsFunc(in.holds, func(h hold) bool { return h.of.leaving.Load() })
		stays := slices.ContainsFunc(in.holds, func(h hold) bool { return !h.of.leaving.Load() })
		switch {
		case !leaves:
		case !stays && (!c.keyed || in.id.from.isGone()):
			c.forget(in)
		default:
			if err := c.close(ctx, in); err != nil {
				return err
			}
		}
	}
	return nil
}
