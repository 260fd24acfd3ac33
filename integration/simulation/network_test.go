package simulation

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"

	"penstock/pkg/vqt"
	nodev1 "penstock/proto/penstock/node/v1"
)

// outbox stands between a node's flows and its router, and puts in order what they send side by side.
type outbox struct {
	mu     sync.Mutex
	frames []*nodev1.Frame

	own  []*nodev1.Frame // on their way to the node itself
	ends []*end
}

func (o *outbox) SendFlow(to uint64, frame *nodev1.Flow) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.frames = append(o.frames, &nodev1.Frame{To: to, Body: &nodev1.Frame_Flow{Flow: frame}})
}

func (o *outbox) hangUp() {
	for _, e := range o.ends {
		e.cancel()
	}
}

// post hands the outbox to the router. The frames from each end of each flow keep their order.
func (p *process) post(n *node) {
	o := &p.outbox
	o.mu.Lock()
	frames := o.frames
	o.frames = nil
	o.mu.Unlock()
	side := func(f *nodev1.Flow) int {
		if f.GetOpen() == nil && f.GetAck() == nil {
			return 0
		}
		return 1
	}
	slices.SortStableFunc(frames, func(a, b *nodev1.Frame) int {
		x, y := a.GetFlow(), b.GetFlow()
		return cmp.Or(cmp.Compare(x.Store, y.Store), cmp.Compare(a.To, b.To), cmp.Compare(side(x), side(y)))
	})
	for _, frame := range frames {
		if frame.To == n.id {
			frame.From, o.own = n.id, append(o.own, frame)
		} else {
			p.router.SendFlow(frame.To, frame.GetFlow())
			n.world.rest()
		}
	}
}

func (p *process) loopBack(n *node) {
	frame := p.outbox.own[0]
	p.outbox.own = p.outbox.own[1:]
	n.world.say("%s gets %v", n.name, described{n.world, frame})
	p.router.SendFlow(n.id, frame.GetFlow())
}

// cable is one link. Once cut it swallows all, and each end learns of that in its own time.
type cable struct {
	ends [2]*end
	cut  bool
}

// end is a link.Stream.
type end struct {
	node   *node
	sent   chan *nodev1.Frame // the wire: while it is full, frames wait in the router's queue
	got    chan *nodev1.Frame
	ctx    context.Context
	cancel context.CancelFunc
}

func (e *end) Send(frame *nodev1.Frame) error {
	select {
	case e.sent <- frame:
		return nil
	case <-e.ctx.Done():
		return e.ctx.Err()
	}
}

func (e *end) Recv() (*nodev1.Frame, error) {
	select {
	case frame := <-e.got:
		return frame, nil
	case <-e.ctx.Done():
		return nil, e.ctx.Err()
	}
}

// connect dials the parent, whose router must itself replace a link that it thinks alive.
func (n *node) connect() {
	w := n.world
	if n.parent == nil || n.linked() {
		return
	}
	if n.uplink != nil {
		n.uplink.notice(0)
	}
	if n.process == nil || n.parent.process == nil {
		return
	}
	w.say("%s dials %s", n.name, n.parent.name)
	c, pair := &cable{}, [2]*node{n, n.parent}
	for i, at := range pair {
		e, p := &end{node: at, sent: make(chan *nodev1.Frame, pick(w, 1, 2, 16)), got: make(chan *nodev1.Frame)}, at.process
		e.ctx, e.cancel = context.WithCancel(context.Background())
		c.ends[i], p.outbox.ends = e, append(p.outbox.ends, e)
		w.running.Go(func() {
			defer e.cancel()
			_ = p.router.Serve(e.ctx, pair[1-i].id, e) // it ends only when the world ends it
		})
	}
	n.uplink = c
	w.settle()
}

func (n *node) linked() bool { return n.uplink != nil && !n.uplink.cut }

// inReach reports whether the node and the master are up, with all between.
func (n *node) inReach() bool {
	return n.process != nil && (n.parent == nil || n.linked() && n.parent.inReach())
}

// notice has one end of a cut cable give up on it.
func (c *cable) notice(side int) {
	if e := c.ends[side]; c.cut && e.ctx.Err() == nil {
		e.node.world.say("%s loses its link to %s", e.node.name, c.ends[1-side].node.name)
		e.cancel()
		e.node.world.settle()
	}
}

func (c *cable) appendTurns(turns []func()) []func() {
	for i, from := range c.ends {
		if to := c.ends[1-i]; !c.cut && len(from.sent) > 0 {
			turns = append(turns, func() {
				w, frame := to.node.world, <-from.sent
				w.say("%s gets %v", to.node.name, described{w, frame})
				to.got <- frame
			})
		}
	}
	return turns
}

// described prints a frame without its random numbers.
type described struct {
	world *world
	frame *nodev1.Frame
}

func (d described) String() string {
	w, f := d.world, d.frame.GetFlow()
	if f == nil {
		return fmt.Sprintf("%d routes", len(d.frame.GetRoutes().GetStamps()))
	}
	what := "an offer"
	switch {
	case f.GetReport() != nil:
		what = "a report"
	case f.GetOpen() != nil:
		what = fmt.Sprintf("an opening with credit %d", f.GetOpen().Ack.Credit.Points)
	case f.GetAck() != nil:
		what = fmt.Sprintf("an ack of saf_id %d with credit %d", f.GetAck().SafId, f.GetAck().Credit.GetPoints())
	case f.GetData() != nil:
		what = fmt.Sprintf("%d names and positions", len(f.GetData().Items))
		for _, block := range f.GetData().Blocks {
			count, _ := vqt.Block(block.Points).Measure()
			what += fmt.Sprintf(" %d+%d", block.Position, count)
		}
	}
	return fmt.Sprintf("%s>%s for %s: %s", w.node(d.frame.From).name, w.node(d.frame.To).name, w.storeNames([]uint64{f.Store})[0], what)
}
