package simulation

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"penstock/integration/history"
	"penstock/pkg/flow"
	"penstock/pkg/ingest"
	"penstock/pkg/journal/crashfs"
	"penstock/pkg/link"
	"penstock/pkg/model"
	nodev1 "penstock/proto/penstock/node/v1"
)

// node is a component's machine: what outlasts its processes.
type node struct {
	world      *world
	id         uint64
	name, path string
	parent     *node
	uplink     *cable
	process    *process // nil while it is down
	failure    error    // why it last failed to start

	disk       *crashfs.Disk
	tree       *model.Tree      // its cached slice
	receipts   *nodev1.Receipts // as of its last clean stop
	limit      int64            // of its journal, below what the model allows so that few points fill it
	dropOldest bool

	mu         sync.Mutex
	life       *life
	trap       *trap
	writeFault crashfs.Fault
}

// trap is a fault that waits for a call to the disk.
type trap struct {
	fault crashfs.Fault
	// It strikes the nth call of those that match.
	n     int
	match func(crashfs.Op) bool

	sprung atomic.Bool
}

// life is what the disk needs to know of a process, from before its journal opens.
type life struct {
	dead       atomic.Bool
	compaction *gate
}

// process is one run of a node, assembled as package node does it.
type process struct {
	*life
	ingest   *ingest.Ingest
	source   *flow.Source
	receiver *flow.Receiver
	router   *link.Router
	model    *model.Live
	outbox   outbox
	commits  *gate
	broken   atomic.Bool

	consumers                   map[*store]*job
	ingesting, flowing, routing *job
}

// job is goroutines that stop together.
type job struct {
	cancel  context.CancelFunc
	running sync.WaitGroup
}

func (w *world) begin(runs ...func(context.Context)) *job {
	ctx, cancel := context.WithCancel(context.Background())
	j := &job{cancel: cancel}
	for _, run := range runs {
		j.running.Add(1)
		w.running.Go(func() {
			defer j.running.Done()
			run(ctx)
		})
		w.rest()
	}
	return j
}

func (j *job) stop() {
	j.cancel()
	j.running.Wait()
}

// gate holds up one goroutine until it is given a turn.
type gate struct {
	waiting    atomic.Bool
	turn, open chan struct{}
}

func newGate() *gate { return &gate{turn: make(chan struct{}), open: make(chan struct{})} }

func (g *gate) pass() {
	g.waiting.Store(true)
	defer g.waiting.Store(false)
	select {
	case <-g.turn:
	case <-g.open:
	}
}

func (g *gate) admit() { g.turn <- struct{}{} }

// gated puts a gate before each round of a loop that asks whether its context has ended.
type gated struct {
	context.Context
	gate *gate
}

func (g gated) Err() error {
	g.gate.pass()
	return g.Context.Err()
}

func (n *node) intercept(call crashfs.Call) crashfs.Fault {
	n.mu.Lock()
	life := n.life
	n.mu.Unlock()
	// Compaction holds no lock at these two, so anything may come between.
	if call.Name == "compaction.tmp" && (call.Op == crashfs.OpCreate || call.Op == crashfs.OpClose) {
		if life.compaction.pass(); life.dead.Load() {
			return crashfs.None
		}
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if t := n.trap; t != nil && t.match(call.Op) {
		if t.n--; t.n == 0 {
			n.trap = nil
			t.sprung.Store(true)
			if t.fault == crashfs.PowerCut || t.fault == crashfs.Kill {
				life.dead.Store(true)
			}
			n.world.note("%s: %s strikes at %s %s", n.name, t.fault, call.Op, call.Name)
			return t.fault
		}
	}
	if call.Op == crashfs.OpWrite {
		return n.writeFault
	}
	return crashfs.None
}

func (n *node) setTrap(t *trap) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.trap = t
}

func (n *node) failWrites(fault crashfs.Fault) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.writeFault = fault
}

func (n *node) mend() {
	n.setTrap(nil)
	n.failWrites(crashfs.None)
	n.disk.SetFree(1 << 40)
}

func (n *node) start() {
	if n.process != nil {
		return
	}
	w := n.world
	p := &process{life: &life{compaction: newGate()}, commits: newGate(), model: model.NewLive(n.tree), consumers: map[*store]*job{}}
	n.mu.Lock()
	n.life = p.life
	n.mu.Unlock()
	log := slog.New(slog.DiscardHandler)
	if w.detail == eventsAndLogs {
		log = slog.New(slog.NewTextHandler(n, nil))
	}
	w.say("%s starts", n.name)
	if p.ingest, n.failure = ingest.Open(ingest.Options{Self: n.id, Tree: n.tree, FS: n.disk.Mount(), Log: log}); n.failure != nil {
		w.say("%s fails to start: %v", n.name, n.failure)
		n.disk.Kill()
		return
	}
	p.router, p.receiver = link.NewRouter(n.id), flow.NewReceiver(&p.outbox, n.receipts)
	p.source = flow.NewSource(flow.SourceOptions{Journal: p.ingest.Journal, Catalog: p.ingest, Network: &p.outbox, Target: p.target, Log: log})
	p.router.Handle(p.source, p.receiver)
	n.process = p
	n.apply()

	runs := func(run func(context.Context) error) func(context.Context) {
		return func(ctx context.Context) {
			if run(ctx) != nil {
				p.broken.Store(true)
			}
		}
	}
	p.routing = w.begin(runs(p.router.Run))
	p.flowing = w.begin(runs(p.source.Run), runs(p.ingest.Journal.Run))
	p.ingesting = w.begin(runs(func(ctx context.Context) error { return p.ingest.Run(gated{ctx, p.commits}) }))
	w.settle()
}

// Write takes a line of the node's log.
func (n *node) Write(line []byte) (int, error) {
	_, text, _ := strings.Cut(strings.TrimSpace(string(line)), " ")
	n.world.note("%s logs %s", n.name, text)
	return len(line), nil
}

func (p *process) target(store uint64) flow.Target {
	tree := p.model.Tree()
	if o := tree.ByID(store); o != nil {
		return flow.Target{Host: tree.Owner(o.Path).ID}
	} else if tree.Dropped(store) {
		return flow.Target{Discard: "the store was removed by force"}
	}
	return flow.Target{}
}

// apply puts the node's slice into effect.
func (n *node) apply() {
	w, p := n.world, n.process
	p.ingest.SetModel(n.tree)
	p.ingest.Journal.SetLimit(n.limit, n.dropOldest)
	p.model.Set(n.tree)
	p.receiver.SetBudget(int64(n.tree.ByID(n.id).Component().MemoryBudget))
	p.source.Retarget()
	w.rest()
	for _, s := range w.stores {
		o := n.tree.ByID(s.id)
		switch wanted := o != nil && n.tree.Owner(o.Path).ID == n.id && n.tree.Enabled(o.Path); {
		case wanted && p.consumers[s] == nil:
			s.hosts[n] = true
			p.consumers[s] = w.begin(func(ctx context.Context) { s.consume(ctx, n, p) })
		case !wanted && p.consumers[s] != nil:
			p.consumers[s].stop()
			w.rest()
			p.receiver.Detach(s.id)
			delete(p.consumers, s)
		}
	}
}

// attend deals with what the last event did to the process.
func (n *node) attend() {
	switch p := n.process; {
	case p == nil:
	case p.dead.Load():
		n.bury()
	case p.broken.Load():
		n.world.say("%s has a broken journal", n.name)
		n.stop()
	default:
		p.post(n)
	}
}

// stop ends the process cleanly, in the order of package node.
func (n *node) stop() {
	w, p := n.world, n.process
	if p == nil {
		return
	}
	w.say("%s stops", n.name)
	for _, s := range w.stores {
		if consumer := p.consumers[s]; consumer != nil {
			consumer.stop()
			w.rest()
		}
	}
	n.commitAll()
	p.ingesting.cancel()
	close(p.commits.open)
	w.rest()
	p.flowing.cancel()
	w.rest()
	close(p.compaction.open)
	p.flowing.stop()
	w.rest()
	if err := p.ingest.Journal.Close(); err != nil {
		w.say("%s fails to close its journal", n.name)
	}
	if p.dead.Load() {
		n.allowRepeats()
	} else {
		n.receipts = p.receiver.Receipts()
		n.disk.Kill()
	}
	n.leave()
}

// commitAll has the journal take all that waits for it.
func (n *node) commitAll() {
	for p := n.process; p.commits.waiting.Load(); n.world.rest() {
		p.commits.admit()
	}
}

func (n *node) crash(fault crashfs.Fault) {
	if n.world.say("%s: %s", n.name, fault); fault == crashfs.PowerCut {
		n.disk.PowerCut()
	} else {
		n.disk.Kill()
	}
	if n.process != nil {
		n.bury()
	}
}

// bury lets the goroutines of a crashed process run out. Nothing that they do is seen.
func (n *node) bury() {
	p := n.process
	p.dead.Store(true)
	n.allowRepeats()
	n.leave()
	for _, consumer := range p.consumers {
		consumer.cancel()
	}
	p.flowing.cancel()
	p.ingesting.cancel()
	close(p.commits.open)
	close(p.compaction.open)
	n.world.rest()
}

func (n *node) allowRepeats() {
	for _, s := range n.world.stores {
		if s.hosts[n] {
			s.allowWindow()
		}
	}
}

// leave takes the process off the network. Its neighbours are not told.
func (n *node) leave() {
	for _, c := range n.world.clients {
		if c.node == n {
			c.collect()
			c.hangUp()
		}
	}
	for _, other := range n.world.nodes {
		if c := other.uplink; c != nil && (other == n || other.parent == n) {
			c.cut = true
		}
	}
	n.process.routing.cancel()
	n.process.outbox.hangUp()
	n.process = nil
}

// starve notes that the disk has no room, which matters if there are acks to store.
func (n *node) starve() {
	n.world.starved = n.world.starved || n.isSource()
}

func (n *node) isSource() bool {
	return slices.ContainsFunc(n.world.clients, func(c *client) bool { return c.node == n })
}

func (n *node) appendTurns(turns []func()) []func() {
	if c := n.uplink; c != nil {
		turns = c.appendTurns(turns)
	}
	p, w := n.process, n.world
	if p == nil {
		return turns
	}
	if p.commits.waiting.Load() {
		turns = append(turns, func() { w.say("%s may commit", n.name); p.commits.admit() })
	}
	if p.compaction.waiting.Load() {
		turns = append(turns, func() { w.say("%s may compact", n.name); p.compaction.admit() })
	}
	if len(p.outbox.own) > 0 {
		turns = append(turns, func() { p.loopBack(n) })
	}
	return turns
}

func (n *node) ledger(s *store) history.Ledger {
	return history.Ledger(n.process.ingest.Journal.Ledger(s.id))
}

var errOutOfReach = errors.New("out of reach")
