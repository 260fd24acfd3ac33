package simulation

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"penstock/integration/history"
	"penstock/pkg/ingest"
	"penstock/pkg/vqt"
)

// client pushes batches in a session, several at a time, and retries those that have no answer.
type client struct {
	node    *node
	session string
	text    bool // whether it pushes strings too, which are slow to compress
	// A client that insists never gives up on a refused batch.
	insists bool

	number  uint64
	paths   []string
	batches []*batch // with no answer yet
	refusal error

	writer *ingest.Writer // nil until it has called
	sent   int            // how many of batches the writer has
	last   *part
}

type batch struct {
	number  uint64
	parts   []*part
	tried   bool
	receipt ingest.Receipt
}

// part is points of one folder, and so for the same stores.
type part struct {
	folder string
	points []history.Point
	stores []string
	offer  *history.Offer
}

func (w *world) addClient(n *node) *client {
	c := &client{node: n, session: fmt.Sprintf("client %d of %s", len(w.clients), n.name), refusal: errors.New("none was refused")}
	w.clients = append(w.clients, c)
	return c
}

// compose makes a batch. The range of names grows, so some are new.
func (c *client) compose() {
	w := c.node.world
	c.number++
	b := &batch{number: c.number}
	for range pick(w, 1, 1, 2) {
		p := &part{folder: c.node.path + "/" + pick(w, setNames()...)}
		for range pick(w, 1, 2, 3, 9) {
			w.points++
			item := fmt.Sprintf("%s/item%d", p.folder, w.random.Uint64N(1+c.number/2))
			p.points = append(p.points, history.Point{Item: item, Value: c.value(), Quality: pick(w, vqt.Good, vqt.Good, vqt.Bad), Time: w.points})
		}
		b.parts = append(b.parts, p)
	}
	c.batches = append(c.batches, b)
}

func (c *client) value() vqt.Value {
	w := c.node.world
	bits := w.random.Uint64()
	if c.text && w.oneIn(3) {
		return vqt.StringValue(fmt.Sprintf("%0*x", w.random.IntN(300), bits))
	}
	return pick(w, vqt.IntValue(int64(bits)), vqt.FloatValue(math.Float64frombits(bits)), vqt.FloatValue(float64(bits%1000)/10), vqt.Value{})
}

// send writes the batches that the present call does not have.
func (c *client) send() {
	n, w := c.node, c.node.world
	for n.process != nil && c.sent < len(c.batches) {
		b := c.batches[c.sent]
		if !c.offer(b) {
			// The checker knows one set of stores for a point, and either try could be the one that counts.
			w.say("%s gives up on batch %d, whose stores have changed", c.session, b.number)
			c.batches = slices.Delete(c.batches, c.sent, c.sent+1)
			continue
		}
		err := c.write(b)
		switch first := !b.tried; {
		case err == nil:
			w.say("%s pushes batch %d", c.session, b.number)
			b.tried, c.sent = true, c.sent+1
			w.settle()
			continue
		case errors.Is(err, context.Canceled):
			w.say("%s is kept waiting with batch %d", c.session, b.number)
			b.tried = true
			return
		case first && !c.insists:
			for _, p := range b.parts {
				p.offer.Refuse()
			}
			c.batches = slices.Delete(c.batches, c.sent, c.sent+1)
		}
		w.say("%s is refused batch %d: %v", c.session, b.number, err)
		b.tried, c.refusal = true, err
		c.hangUp()
		return
	}
}

// offer tells the history of a new batch, and reports whether an old one would still go to the same stores.
func (c *client) offer(b *batch) bool {
	n := c.node
	for _, p := range b.parts {
		switch stores := n.world.storeNames(n.tree.Stores(p.folder + "/item")); {
		case p.offer != nil:
			if !slices.Equal(stores, p.stores) {
				return false
			}
		case c.last != nil && slices.Equal(stores, c.last.stores):
			p.stores, p.offer, c.last = stores, c.last.offer.Then(p.points...), p
		default:
			p.stores, p.offer, c.last = stores, n.world.history.Offer(n.name, stores, p.points...), p
		}
	}
	return true
}

func (c *client) write(b *batch) (err error) {
	if c.writer == nil {
		c.writer = c.node.process.ingest.NewWriter()
	}
	var points vqt.Batch
	for _, part := range b.parts {
		for _, p := range part.points {
			if !slices.Contains(c.paths, p.Item) {
				c.paths = append(c.paths, p.Item)
			}
			points.Append(vqt.Point{Item: uint64(slices.Index(c.paths, p.Item)), Value: p.Value, Quality: p.Quality, Time: p.Time})
		}
	}
	impatient, cancel := context.WithCancel(context.Background()) // nothing else happens while the world waits
	cancel()
	b.receipt, err = c.writer.Write(impatient, &points, c.paths, ingest.Origin{Session: c.session, Batch: b.number})
	return err
}

// collect takes the answers that have come.
func (c *client) collect() {
	for w := c.node.world; c.sent > 0 && c.batches[0].receipt.Ready(); c.batches, c.sent = c.batches[1:], c.sent-1 {
		b := c.batches[0]
		if err := b.receipt.Wait(context.Background()); err != nil {
			w.say("%s fails with batch %d", c.session, b.number)
			c.refusal = err
			c.hangUp()
			return
		}
		w.say("%s has batch %d accepted", c.session, b.number)
		for _, p := range b.parts {
			p.offer.Accept()
		}
	}
}

// hangUp ends the call, so that all batches with no answer are sent again.
func (c *client) hangUp() { c.writer, c.sent = nil, 0 }
