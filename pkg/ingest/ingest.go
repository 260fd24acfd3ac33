// Package ingest is the one way into a component's journal. It resolves items
// and their stores, merges pushes into blocks, and keeps current values.
package ingest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"penstock/pkg/journal"
	"penstock/pkg/kind"
	"penstock/pkg/model"
	"penstock/pkg/timing"
	"penstock/pkg/vqt"
	"penstock/pkg/wake"
)

// Refusals that a later try may get past.
var (
	ErrStopped  = errors.New("the node is stopping")
	ErrNotOwner = errors.New("the nodes have different versions of the model")
)

// Options configure an Ingest.
type Options struct {
	// Self is the node, which Tree must hold.
	Self uint64
	Tree *model.Tree
	FS   journal.FS
	// LeastSize raises the limit that the model gives the journal.
	LeastSize int64
	// Now, unless nil, is the wall clock, which ids follow from one start to the next.
	Now func() time.Time
	Log *slog.Logger
	// ConvertScripted gives a value that came through a buffer its item's declared type.
	ConvertScripted Conversion
}

// Conversion gives a value another type, or says why it cannot have it.
type Conversion func(vqt.Value, vqt.Type) (vqt.Value, error)

// Ingest is safe for concurrent use.
type Ingest struct {
	// Journal is for reading and acknowledging. Only the Ingest appends to it.
	Journal *journal.Journal
	// Syncs times each commit.
	Syncs timing.Histogram

	convertScripted Conversion
	leastSize       int64
	woken, created  chan struct{}
	codec           vqt.Codec // Run's alone
	notedPath       string    // the component's, as replayed

	// mu is taken after the journal's write lock, and before its other one.
	mu       sync.Mutex
	catalog  catalog
	sessions sessions
	queue    []*group          // accepted but not yet synced, oldest first
	latest   map[uint64]*block // for each lane, in the last group
	spare    sync.Pool         // of blocks
	tails    map[*Tail]bool
	stopped  bool
	units    map[uint64]map[string]string // by source and path
}

// Open recovers a component's journal, with its items, sessions and current values.
func Open(o Options) (*Ingest, error) {
	self := o.Tree.ByID(o.Self)
	in := &Ingest{
		convertScripted: o.ConvertScripted, leastSize: o.LeastSize, woken: make(chan struct{}, 1), created: make(chan struct{}, 1),
		catalog: newCatalog(self), sessions: newSessions(), latest: map[uint64]*block{}, tails: map[*Tail]bool{}, units: map[uint64]map[string]string{},
	}
	options := journal.Options{
		FS: o.FS, MaxSize: int64(self.Component().Journal.MaxSize),
		Owner: owner{in}, Merge: (&merger{in: in}).merge, Now: o.Now, Log: o.Log,
	}
	if o.Now != nil {
		options.LeastID = journal.IDAt(o.Now())
	}
	var err error
	in.Journal, err = journal.Open(options)
	if err != nil {
		return nil, err
	}
	in.catalog.recovered()
	in.SetModel(o.Tree)
	return in, nil
}

// SetModel puts a version of the model into effect, for every later push.
func (in *Ingest) SetModel(tree *model.Tree) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if retired := in.catalog.setModel(tree); len(retired) > 0 {
		g := in.openGroup()
		g.retired, g.sealed = retired, true
	}
	if len(in.catalog.unlisted) > 0 {
		wake.Signal(in.created)
	}
	limit := in.catalog.self.Component().Journal
	in.Journal.SetLimit(max(int64(limit.MaxSize), in.leastSize), limit.WhenFull == kind.DropOldest)
}

// Run commits what is pushed, until ctx ends and all that was accepted is synced.
func (in *Ingest) Run(ctx context.Context) error {
	for {
		if g, stopped := in.next(ctx.Err() != nil); g != nil {
			in.commit(g)
			continue
		} else if stopped {
			return nil
		}
		select {
		case <-ctx.Done():
		case <-in.woken:
		}
	}
}

// next closes the oldest group to further points, and gives it.
func (in *Ingest) next(stop bool) (g *group, stopped bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.stopped = stop; len(in.queue) == 0 {
		return nil, stop
	}
	g = in.queue[0]
	g.sealed, g.note = true, in.catalog.takeUnnoted()
	if len(g.retired) > 0 {
		g.note.Items = append(g.note.Items, in.catalog.retire(g.retired, in.Journal.NextID()+uint64(g.count))...)
	}
	if len(g.note.Items) > 0 {
		g.note.NextItem = in.catalog.nextItem
		wake.Signal(in.created)
	}
	return g, stop
}

func (in *Ingest) commit(g *group) {
	entry, err := g.encode(&in.codec)
	if err == nil {
		entry.Synced = func() { in.publish(g) }
		start := time.Now()
		err = in.Journal.Append(entry)
		in.Syncs.Since(start)
	}
	if err == nil {
		return
	}
	// Later groups fail too, or a stream's points would have a hole.
	in.mu.Lock()
	defer in.mu.Unlock()
	in.catalog.unnoted = append(g.note.Items, in.catalog.unnoted...)
	for _, g := range in.queue {
		in.catalog.unnoted = append(in.catalog.unnoted, in.catalog.retire(g.retired, in.Journal.NextID())...)
		g.finish(err)
	}
	in.queue = nil
}

// publish shows a synced group to readers, and answers its writers.
func (in *Ingest) publish(g *group) {
	in.mu.Lock()
	defer in.mu.Unlock()
	for tail := range in.tails {
		tail.offer(g)
	}
	for _, b := range g.blocks {
		for _, last := range b.latest {
			last.item.current, last.item.hasValue = b.points.At(last.point), true
		}
		in.spare.Put(b.emptied())
	}
	for name, batch := range g.sessions {
		in.sessions.set(name, batch)
	}
	in.queue[0], in.queue = nil, in.queue[1:]
	g.finish(nil)
}

// openGroup gives the group that new points join.
func (in *Ingest) openGroup() *group {
	if last := len(in.queue) - 1; last >= 0 && !in.queue[last].sealed {
		return in.queue[last]
	}
	g := &group{done: make(chan struct{})}
	in.queue = append(in.queue, g)
	clear(in.latest)
	wake.Signal(in.woken)
	return g
}

// Sync waits until all that was accepted so far is in the journal.
func (in *Ingest) Sync(ctx context.Context) error {
	var last Receipt
	in.mu.Lock()
	if len(in.queue) > 0 {
		last.group = in.queue[len(in.queue)-1]
	}
	in.mu.Unlock()
	if err := last.Wait(ctx); err != nil {
		return err
	}
	// After a failed sync, a restart may yet find points that the ledger lacks now.
	if _, err := in.Journal.Room(true); errors.Is(err, journal.ErrBroken) {
		return err
	}
	return nil
}

// Read gives the current value of the item at a path, if it has one.
func (in *Ingest) Read(path string) (p vqt.Point, ok bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if it := in.catalog.find(path); it != nil {
		return it.current, it.hasValue
	}
	return p, false
}

// StorePath gives the last path of a store that was addressed, even if the model no longer has it.
func (in *Ingest) StorePath(id uint64) string {
	in.mu.Lock()
	defer in.mu.Unlock()
	return cmp.Or(in.catalog.stores[id], fmt.Sprint("store ", id))
}

// Tree gives the model that writes are judged by, which may be ahead of the node's.
func (in *Ingest) Tree() *model.Tree {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.catalog.tree
}
