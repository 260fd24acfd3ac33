package ingest

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"penstock/pkg/model"
	"penstock/pkg/vqt"
)

// queueSize bounds the points that wait for a sync. It lets a disk that takes 5 ms take millions of points a second.
const queueSize = 1 << 20

// Origin says where points come from.
type Origin struct {
	// With a Session, points whose Batch is not above its last accepted one are not stored again.
	Session string
	Batch   uint64
	// Via lists the buffers that the points came through. It must not change afterwards.
	Via []uint64
	// Sourced says that an input read the points, so that they are no writes to a Kafka input's tags.
	Sourced bool
	// Reached is how far upstream the points go, by name. It is synced with them, and kept as long as a session.
	Reached map[string]uint64
}

// PointError is the refusal of a batch because of one of its points.
type PointError struct {
	// Item is the point's path, or its name if that has no path.
	Item  string
	Point vqt.Point
	Err   error
}

func (e *PointError) Error() string { return e.Err.Error() }

func (e *PointError) Unwrap() error { return e.Err }

// Writer is one ordered source of points, and serves one goroutine. Once a
// receipt has failed, so does every later write.
type Writer struct {
	in       *Ingest
	byName   []*item // by index in the caller's table of paths
	revision uint64
	items    []*item // of each point of the batch in hand
	last     *group
}

// NewWriter makes a writer, which needs no closing.
func (in *Ingest) NewWriter() *Writer { return &Writer{in: in} }

// Write accepts all of a batch or none. The batch's Items index paths, which
// are the component's own, and may only grow from call to call. Write
// overwrites the batch, and blocks only while the disk is behind.
func (w *Writer) Write(ctx context.Context, b *vqt.Batch, paths []string, origin Origin) (Receipt, error) {
	in := w.in
	in.mu.Lock()
	defer in.mu.Unlock()
	for {
		if w.last != nil && w.last.err != nil {
			return Receipt{}, w.last.err
		}
		if holder, seen := in.seen(origin); seen || b.Len() == 0 {
			if holder != nil {
				w.last = in.queue[len(in.queue)-1]
			}
			return Receipt{w.last}, nil
		}
		behind, err := in.admit(origin)
		if err != nil {
			return Receipt{}, err
		} else if behind == nil {
			break
		}
		in.mu.Unlock()
		_ = Receipt{behind}.Wait(ctx) // its failure is another writer's, or is seen above
		in.mu.Lock()
		if err := ctx.Err(); err != nil {
			return Receipt{}, err
		}
	}
	if err := w.resolve(b, paths, origin.Via, origin.Sourced); err != nil {
		return Receipt{}, err
	}

	g, from := in.openGroup(), 0
	for i, it := range w.items {
		if b.Items[i] = it.id; it.id == 0 {
			b.Items[i] = in.catalog.create(it)
		}
		if route := it.routeOf(origin.Sourced); i+1 == b.Len() || w.items[i+1].routeOf(origin.Sourced) != route {
			in.add(g, b.Slice(from, i+1), w.items[from:i+1], route, origin.Via)
			from = i + 1
		}
	}
	if g.sessions == nil && (origin.Session != "" || origin.Reached != nil) {
		g.sessions = map[string]uint64{}
	}
	if maps.Copy(g.sessions, origin.Reached); origin.Session != "" {
		g.sessions[origin.Session] = origin.Batch
	}
	w.last = g
	return Receipt{g}, nil
}

// Forget is called when the caller's table of paths starts over.
func (w *Writer) Forget() { w.byName = w.byName[:0] }

// seen reports whether a batch was accepted before, and gives its group if that is not yet synced.
func (in *Ingest) seen(origin Origin) (holder *group, seen bool) {
	if origin.Session == "" {
		return nil, false
	}
	for _, g := range in.queue {
		if origin.Batch <= g.sessions[origin.Session] {
			return g, true
		}
	}
	return nil, origin.Batch <= in.sessions.batch(origin.Session)
}

// admit says why no points can be accepted, or which group must be synced first.
func (in *Ingest) admit(origin Origin) (behind *group, err error) {
	if in.stopped {
		return nil, ErrStopped
	} else if in.sessions.byName[origin.Session].ended {
		return nil, model.Invalid("the session has been ended")
	}
	// A buffer may write to the journal that it reads, which then drains only if it can.
	room, err := in.Journal.Room(len(origin.Via) > 0)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", in.catalog.self.Path, err)
	}
	waiting := 0
	for _, g := range in.queue {
		waiting += g.size
	}
	if int64(waiting) >= min(room, queueSize) {
		return in.queue[0], nil
	}
	return nil, nil
}

// resolve finds each point's item and checks the point against it. It changes
// nothing that lasts: new items have no id yet.
func (w *Writer) resolve(b *vqt.Batch, paths []string, via []uint64, sourced bool) (err error) {
	c := &w.in.catalog
	if err := c.checkWriter(via); err != nil {
		return err
	}
	if w.revision != c.revision {
		w.byName, w.revision = w.byName[:0], c.revision
	}
	w.byName = append(w.byName, make([]*item, len(paths)-len(w.byName))...)
	w.items = slices.Grow(w.items[:0], b.Len())[:b.Len()]
	var fresh map[string]*item
	var checked *route
	defer func() {
		if err != nil && fresh != nil {
			w.Forget()
		}
	}()
	for i, name := range b.Items {
		it := w.byName[name]
		if it == nil {
			if it = fresh[paths[name]]; it == nil {
				if it, err = c.resolve(paths[name]); err != nil {
					return &PointError{paths[name], b.At(i), err}
				}
			}
			if w.byName[name] = it; it.id == 0 {
				if fresh == nil {
					fresh = map[string]*item{}
				}
				fresh[it.path] = it
			}
		}
		if w.items[i] = it; it.declared != vqt.Null && it.declared != b.Types[i] {
			if err := w.convert(b, i, it, via); err != nil {
				return &PointError{it.path, b.At(i), err}
			}
		}
		if it.written != nil && it.written.refusal != nil && !sourced {
			return it.written.refusal
		}
		if it.route != checked {
			if checked, err = it.route, c.tree.CheckLoop(it.path, it.route.stores, via); err != nil {
				return err
			}
		}
	}
	return c.checkLease(len(fresh))
}

func (w *Writer) convert(b *vqt.Batch, i int, it *item, via []uint64) error {
	conversion := vqt.Value.Convert
	if len(via) > 0 {
		conversion = w.in.convertScripted
	}
	v, err := conversion(b.Value(i), it.declared)
	if err != nil {
		return model.Invalid("%s is declared as %s: %v", it.path, it.declared, err)
	}
	if b.Types[i] = v.Type; v.Type.HasData() {
		b.Data[b.Bits[i]] = v.Data
	} else {
		b.Bits[i] = v.Bits
	}
	return nil
}

// Check says why a write to a path would be refused, whatever its value.
func (in *Ingest) Check(path string, via []uint64) error {
	in.mu.Lock()
	defer in.mu.Unlock()
	it, err := in.catalog.resolve(path)
	if err != nil {
		return err
	}
	if len(via) > 0 && it.written != nil && it.written.refusal != nil {
		return it.written.refusal
	}
	return cmp.Or(in.catalog.checkWriter(via), in.catalog.tree.CheckLoop(path, it.route.stores, via))
}
