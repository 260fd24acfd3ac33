package history

import (
	"errors"
	"fmt"
	"slices"
)

// The kinds of violation.
var (
	ErrLost     = errors.New("lost")
	ErrChanged  = errors.New("changed")
	ErrInvented = errors.New("invented")
	ErrOrder    = errors.New("out of order")
	ErrIDs      = errors.New("wrong ids")
	ErrRepeated = errors.New("repeated")
	ErrLedger   = errors.New("wrong ledger")
	ErrStuck    = errors.New("not drained")
)

// Allow is the most that a test's faults may cost one store. The zero value
// demands every accepted point, once.
type Allow struct {
	// Repeats bounds the receipts of points that the store had already.
	Repeats uint64
	// Window, unless 0, says that a repeat is among the last so many points from its source.
	Window uint64
	// These bound the counts of the ledger, which must account for each point that did not arrive.
	Dropped, SetAside, Filtered uint64
	// Unacknowledged bounds the points that arrived and yet count as one of
	// those three, as when a journal vanishes before their ack reaches it.
	Unacknowledged uint64
}

// Tally counts what one store received.
type Tally struct {
	Distinct, Repeats uint64
}

// CheckSoFar checks what must hold at any moment: each receipt is an offered
// point, unchanged and in order, and repeats keep their ids and their bounds.
func (h *History) CheckSoFar(store string, allow Allow) (Tally, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	r, err := h.replay(store, allow)
	return r.Tally, about(store, err)
}

// Check is for the end, with the ledger of the drained store, summed over its
// sources. Beyond CheckSoFar, each accepted point must have arrived or be
// accounted for, and the ledger must agree with what arrived.
func (h *History) Check(store string, ledger Ledger, allow Allow) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	r, err := h.replay(store, allow)
	if err == nil {
		err = r.audit(ledger)
	}
	return about(store, err)
}

func about(store string, err error) error {
	if err != nil {
		return fmt.Errorf("store %s: %w", store, err)
	}
	return nil
}

// replay goes through a store's arrivals. It waits for a check, because a point
// may arrive before the outcome of its push is known.
type replay struct {
	Tally
	store  string
	allow  Allow
	points []offered
	// firsts has each point's first arrival.
	firsts  []first
	sources map[string]*progress
}

type first struct {
	rank         uint64 // among the points from its source, from 1; 0 if it has not arrived
	epoch, safID uint64
}

// progress is how far the first arrivals from one source have got.
type progress struct {
	count uint64
	// newest was offered last.
	newest offered
	// These give the last point of each epoch and of each stream.
	epochs  map[uint64]int
	streams map[*Offer]int
}

func (h *History) replay(store string, allow Allow) (*replay, error) {
	r := &replay{store: store, allow: allow, points: h.points, firsts: make([]first, len(h.points)), sources: map[string]*progress{}}
	if h.misuse != nil {
		return r, h.misuse
	}
	rec := h.record(store)
	for _, a := range rec.arrivals {
		if err := r.arrive(a); err != nil {
			return r, err
		}
	}
	return r, rec.stranger
}

func (r *replay) arrive(a arrival) error {
	p := r.points[a.point]
	from := r.sources[p.offer.source]
	if from == nil {
		from = &progress{newest: p, epochs: map[uint64]int{}, streams: map[*Offer]int{}}
		r.sources[p.offer.source] = from
	}
	switch {
	case p.offer.refused:
		return fmt.Errorf("%w: %v was refused", ErrInvented, p)
	case !slices.Contains(p.offer.stores, r.store):
		return fmt.Errorf("%w: %v was addressed to %v", ErrInvented, p, p.offer.stores)
	case r.firsts[a.point].rank > 0:
		return r.repeat(a, from)
	}
	if err := r.follows(a, from); err != nil {
		return err
	}
	r.Distinct++
	from.count++
	r.firsts[a.point] = first{from.count, a.epoch, a.safID}
	from.epochs[a.epoch], from.streams[p.offer.head] = a.point, a.point
	if p.offer.offeredAt > from.newest.offer.offeredAt {
		from.newest = p
	}
	return nil
}

// follows checks that a new point may come after those before it.
func (r *replay) follows(a arrival, from *progress) error {
	p := r.points[a.point]
	if last, ok := from.epochs[a.epoch]; ok {
		switch id := r.firsts[last].safID; {
		case a.safID == id:
			return fmt.Errorf("%w: %v has saf_id %d, and so has %v", ErrIDs, p, id, r.points[last])
		case a.safID < id:
			return fmt.Errorf("%w: %v with saf_id %d came after saf_id %d", ErrOrder, p, a.safID, id)
		}
	}
	if last, ok := from.streams[p.offer.head]; ok && last > a.point {
		return fmt.Errorf("%w: %v came after %v, which was pushed behind it", ErrOrder, p, r.points[last])
	}
	if at := p.offer.acceptedAt; at > 0 && at < from.newest.offer.offeredAt {
		return fmt.Errorf("%w: %v came after %v, which was pushed once it had been accepted", ErrOrder, p, from.newest)
	}
	return nil
}

func (r *replay) repeat(a arrival, from *progress) error {
	p, was := r.points[a.point], r.firsts[a.point]
	r.Repeats++
	switch back := from.count - was.rank + 1; {
	case a.epoch != was.epoch || a.safID != was.safID:
		return fmt.Errorf("%w: %v came with epoch %d and saf_id %d, and again with %d and %d", ErrIDs, p, was.epoch, was.safID, a.epoch, a.safID)
	case r.Repeats > r.allow.Repeats:
		return fmt.Errorf("%w: %v is repeat %d, and %d are allowed", ErrRepeated, p, r.Repeats, r.allow.Repeats)
	case r.allow.Window > 0 && back > r.allow.Window:
		return fmt.Errorf("%w: %v lies %d points back, and the window is %d", ErrRepeated, p, back, r.allow.Window)
	}
	return nil
}
