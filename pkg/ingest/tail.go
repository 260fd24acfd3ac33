package ingest

import (
	"context"

	"penstock/pkg/model"
	"penstock/pkg/vqt"
	"penstock/pkg/wake"
)

// tailSize bounds what waits for a slow reader, besides the latest commit.
const tailSize = 1 << 20

// Tail follows the points accepted at or below a path. It never slows a push.
type Tail struct {
	in    *Ingest
	path  string
	woken chan struct{}
	seen  Seen // guarded by Ingest.mu
	size  int
}

// Seen is points with their items' paths, after some that were left out.
type Seen struct {
	Skipped uint64
	Points  []vqt.Point
	Paths   []string
}

// Tail starts following. The caller must close it.
func (in *Ingest) Tail(path string) *Tail {
	in.mu.Lock()
	defer in.mu.Unlock()
	t := &Tail{in: in, path: path, woken: make(chan struct{}, 1)}
	in.tails[t] = true
	return t
}

func (t *Tail) offer(g *group) {
	behind, paths := t.size >= tailSize, map[uint64]string{}
	for _, b := range g.blocks {
		clear(paths)
		for _, last := range b.latest {
			if model.Within(last.item.path, t.path) {
				paths[b.points.Items[last.point]] = last.item.path
			}
		}
		for i := 0; i < b.points.Len() && len(paths) > 0; i++ {
			path, followed := paths[b.points.Items[i]]
			if !followed {
				continue
			}
			if behind {
				t.seen, t.size, behind = Seen{Skipped: t.seen.Skipped + uint64(len(t.seen.Points))}, 0, false
			}
			p := b.points.At(i)
			t.seen.Points, t.seen.Paths, t.size = append(t.seen.Points, p), append(t.seen.Paths, path), t.size+p.Size()
		}
	}
	if len(t.seen.Points) > 0 {
		wake.Signal(t.woken)
	}
}

// Next waits for points.
func (t *Tail) Next(ctx context.Context) (seen Seen, err error) {
	for len(seen.Points) == 0 {
		select {
		case <-ctx.Done():
			return seen, ctx.Err()
		case <-t.woken:
		}
		t.in.mu.Lock()
		seen, t.seen, t.size = t.seen, Seen{}, 0
		t.in.mu.Unlock()
	}
	return seen, nil
}

// Close stops following.
func (t *Tail) Close() {
	t.in.mu.Lock()
	defer t.in.mu.Unlock()
	delete(t.in.tails, t)
}

// Follow is Tail, and also gives the value that the item at the path had just before, if any.
func (in *Ingest) Follow(path string) (t *Tail, current []vqt.Point) {
	t = in.Tail(path)
	in.mu.Lock()
	defer in.mu.Unlock()
	t.seen, t.size = Seen{}, 0
	if it := in.catalog.find(path); it != nil && it.hasValue {
		current = append(current, it.current)
	}
	return t, current
}
