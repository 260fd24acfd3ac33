package ingest

import "penstock/pkg/vqt"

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
