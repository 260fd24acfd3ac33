package input

import (
	"context"
	"errors"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"penstock/pkg/ingest"
	"penstock/pkg/model"
	"penstock/pkg/push"
	"penstock/pkg/vqt"
)

var errStopped = errors.New("the input is stopping")

// writer takes piles to their owners. It has one request under way at a time, for one
// owner, so that it always knows what was accepted and a new try repeats nothing.
type writer struct {
	router *push.Router
	id     uint64
	// waiting is told why a write is held up, and wrote which items had points.
	waiting func(error)
	wrote   func(names []string, items []uint64)

	// As of tree. Paths and targets are by name.
	tree    *model.Tree
	self    string
	stream  *push.Stream
	paths   []string
	targets []target

	// Of the pile in hand.
	settled []bool // by point
	written int
	// Of the request in hand.
	batch  vqt.Batch
	picked []int
	items  []uint64
}

// target is where a name leads. The zero value is not looked up yet.
type target struct {
	owner    uint64
	disabled bool
	refusal  error
}

func newWriter(router *push.Router, id uint64) *writer {
	return &writer{router: router, id: id, waiting: func(error) {}, wrote: func([]string, []uint64) {}}
}

func (w *writer) close() {
	if w.stream != nil {
		w.stream.Close()
		w.stream = nil
	}
}

// write returns once each part is synced or has its refusal, and gives the number of points written.
func (w *writer) write(ctx context.Context, p *pile) (int, error) {
	w.settled, w.written = append(w.settled[:0], make([]bool, p.points.Len())...), 0
	err := w.span(ctx, p, 0, len(p.parts))
	return w.written, err
}

// span writes some parts, and halves them to find those that an owner refuses.
func (w *writer) span(ctx context.Context, p *pile, from, to int) error {
	for pauses := newPauses(time.Second); from < to; {
		if err := w.refresh(ctx, p.names); err != nil {
			return err
		}
		more := w.gather(p, from, to)
		switch err := w.send(ctx, p); {
		case err == nil && !more:
			return nil
		case err == nil:
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case !refused(err):
			if w.waiting(err); !pause(ctx, pauses) {
				return err
			}
		case w.router.Ingest.Tree() != w.tree: // the change may have disabled the input itself
		case to-from == 1:
			p.parts[from].refusal = errors.New(status.Convert(err).Message())
			return nil
		default:
			middle := (from + to) / 2
			if err := w.span(ctx, p, from, middle); err != nil {
				return err
			}
			from = middle
		}
	}
	return nil
}

// refused reports whether no wait would help.
func refused(err error) bool {
	return errors.Is(err, model.ErrInvalid) || errors.Is(err, model.ErrNotFound) || errors.Is(err, model.ErrDenied) ||
		slices.Contains([]codes.Code{codes.InvalidArgument, codes.NotFound, codes.PermissionDenied, codes.ResourceExhausted}, status.Code(err))
}

// refresh follows the model, so that names keep their meaning while the input moves.
func (w *writer) refresh(ctx context.Context, names []string) error {
	if tree := w.router.Ingest.Tree(); tree != w.tree {
		self := tree.ByID(w.id)
		// One that is being removed may still drain, or replay what it set aside.
		if self == nil || !tree.Enabled(self.Path) || tree.Owner(self.Path).Removing {
			return errStopped
		}
		w.close()
		w.tree, w.self, w.paths, w.targets = tree, self.Path, nil, w.targets[:0]
	}
	if w.stream == nil {
		w.stream = w.router.NewStream(ctx, nil)
		w.stream.Resume(w.waiting)
	}
	w.paths = append(w.paths, make([]string, len(names)-len(w.paths))...)
	w.targets = append(w.targets, make([]target, len(names)-len(w.targets))...)
	return nil
}

func (w *writer) lookUp(name string) (string, target) {
	path, owner, err := w.router.Locate(w.tree, w.self, name)
	switch reach := w.tree.Reach(w.self); {
	case err != nil:
		return "", target{refusal: err}
	case !model.Within(path, reach):
		return "", target{refusal: model.Invalid("%s is outside %s, which this input may write to", path, reach)}
	case !w.tree.Enabled(path):
		return "", target{owner: owner.ID, disabled: true}
	case owner.ID == w.router.Self:
		if err := w.router.Ingest.Check(path, nil); refused(err) && w.router.Ingest.Tree() == w.tree {
			return "", target{refusal: err}
		}
	}
	return path, target{owner: owner.ID}
}

// gather makes a request of the points that are still to write for one owner, and reports whether others have some.
// It leaves out the points of disabled items.
func (w *writer) gather(p *pile, from, to int) (more bool) {
	w.batch.Reset()
	w.picked = w.picked[:0]
	owner, start := uint64(0), p.start(from)
	for n := from; n < to; n++ {
		part := &p.parts[n]
		for _, name := range p.points.Items[start:part.end] {
			t := &w.targets[name]
			if t.owner == 0 && t.refusal == nil {
				w.paths[name], *t = w.lookUp(p.names[name])
			}
			if t.refusal != nil && part.refusal == nil {
				part.refusal = t.refusal
			}
		}
		for i := start; i < int(part.end) && part.refusal == nil; i++ {
			switch t := &w.targets[p.points.Items[i]]; {
			case w.settled[i] || t.disabled:
			case owner == 0 || owner == t.owner:
				owner, w.picked = t.owner, append(w.picked, i)
			default:
				more = true
			}
		}
		start = int(part.end)
	}
	if len(w.picked) == p.points.Len() {
		w.batch.Extend(&p.points)
		return more
	}
	for _, i := range w.picked {
		w.batch.Append(p.points.At(i))
	}
	return more
}

func (w *writer) send(ctx context.Context, p *pile) error {
	if len(w.picked) == 0 {
		return nil
	}
	w.items = append(w.items[:0], w.batch.Items...)
	origin := ingest.Origin{Sourced: true}
	if len(w.picked) == p.points.Len() && w.targets[w.items[0]].owner == w.router.Self {
		origin.Reached = p.reached()
	}
	receipt, err := w.stream.Send(push.Request{Points: &w.batch, Names: w.paths, Origin: origin})
	if err == nil {
		if err = receipt.Wait(ctx); err != nil {
			w.close()
		}
	} else if !refused(err) {
		w.close()
	}
	if err != nil {
		return err
	}
	for _, i := range w.picked {
		w.settled[i] = true
	}
	w.written += len(w.picked)
	w.wrote(p.names, w.items)
	return nil
}
