// Package history is the judge of every fault test. A test records what it
// offered to each journal and what each store received, and then asks whether
// the guarantees held:
//
//	h := history.New()
//	offer := h.Offer("line", []string{"cloud"}, points...) // before the push
//	offer.Accept()                                         // or Refuse, or neither
//	h.Receive("cloud", receipts...)
//	ledger, err := h.AwaitDrain("cloud", time.Minute, readLedger)
//	err = h.Check("cloud", ledger, history.Allow{})
//
// Sources, stores and items are names of the test's choosing. A point is known
// by its source, item and time, so no two may share all three. The package does
// no I/O, works under testing/synctest, and is safe for concurrent use.
package history

import (
	"fmt"
	"math"
	"slices"
	"sync"

	"penstock/pkg/vqt"
)

// Point is what a client pushes and a store must receive.
type Point struct {
	Item    string
	Value   vqt.Value
	Quality uint32
	Time    int64 // nanoseconds since 1970
}

func (p Point) String() string {
	var value any = p.Value.Bits
	switch t := p.Value.Type; {
	case t.HasData():
		value = fmt.Sprintf("%.40q", p.Value.Data)
	case t.IsFloat():
		value = p.Value.Float()
	case t.IsSigned():
		value = p.Value.Int()
	}
	return fmt.Sprintf("%s at %d (%s %v, quality %#x)", p.Item, p.Time, p.Value.Type, value, p.Quality)
}

// Receipt is a point as a store received it.
type Receipt struct {
	Source       string
	Epoch, SafID uint64
	Point
}

// History is the record of one test.
type History struct {
	mu     sync.Mutex
	clock  int // counts offers and acceptances, which is all that order needs of time
	points []offered
	index  map[series]map[int64]int // by time, into points
	stores map[string]*record
	misuse error
}

type series struct{ source, item string }

type offered struct {
	Point
	offer *Offer
}

func (o offered) String() string { return fmt.Sprintf("%v from %s", o.Point, o.offer.source) }

// record is what concerns one store.
type record struct {
	accepted uint64
	arrivals []arrival
	// stranger is about the first receipt that matched no offer. It ends arrivals.
	stranger error
}

type arrival struct {
	point        int
	epoch, safID uint64
}

// New makes an empty history.
func New() *History {
	return &History{index: map[series]map[int64]int{}, stores: map[string]*record{}}
}

func (h *History) record(store string) *record {
	if h.stores[store] == nil {
		h.stores[store] = &record{}
	}
	return h.stores[store]
}

// Offer is one push. Until Accept or Refuse its outcome is unknown, and its
// points may arrive or not.
type Offer struct {
	history *History
	source  string
	stores  []string
	count   int
	// head is the first offer of the same stream.
	head *Offer

	offeredAt, acceptedAt int
	refused               bool
}

// Offer records points that are about to be pushed to the journal of source,
// addressed to stores. They must arrive in this order, and after those that
// source has accepted by now. A retry in a session is the same offer. Only
// refused points may be offered anew.
func (h *History) Offer(source string, stores []string, points ...Point) *Offer {
	o := &Offer{history: h, source: source, stores: slices.Clone(stores)}
	o.head = o
	return h.add(o, points)
}

// Then is the next offer on a stream, whose points must arrive after those of o
// even though o may have no answer yet.
func (o *Offer) Then(points ...Point) *Offer {
	return o.history.add(&Offer{history: o.history, source: o.source, stores: o.stores, head: o.head}, points)
}

// Expect records points that something other than the test, such as a script,
// wrote at times unknown. They must arrive, in this order, but anywhere among others.
func (h *History) Expect(source string, stores []string, points ...Point) {
	o := h.Offer(source, stores, points...)
	o.Accept()
	h.mu.Lock()
	defer h.mu.Unlock()
	o.offeredAt, o.acceptedAt = 0, math.MaxInt
}

func (h *History) add(o *Offer, points []Point) *Offer {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.clock++
	o.offeredAt, o.count = h.clock, len(points)
	for _, p := range points {
		key := series{o.source, p.Item}
		if h.index[key] == nil {
			h.index[key] = map[int64]int{}
		}
		if old, taken := h.index[key][p.Time]; taken && !h.points[old].offer.refused && h.misuse == nil {
			h.misuse = fmt.Errorf("the test offered %v twice", h.points[old])
		}
		h.index[key][p.Time] = len(h.points)
		h.points = append(h.points, offered{p, o})
	}
	return o
}

// Accept records that the push was answered, so that its points must arrive.
func (o *Offer) Accept() { o.settle(false) }

// Refuse records that the push was refused, so that its points must never arrive.
func (o *Offer) Refuse() { o.settle(true) }

func (o *Offer) settle(refused bool) {
	h := o.history
	h.mu.Lock()
	defer h.mu.Unlock()
	switch {
	case o.refused || o.acceptedAt > 0:
		if o.refused != refused && h.misuse == nil {
			h.misuse = fmt.Errorf("a push to %s was both accepted and refused", o.source)
		}
	case refused:
		o.refused = true
	default:
		h.clock++
		o.acceptedAt = h.clock
		for _, store := range o.stores {
			h.record(store).accepted += uint64(o.count)
		}
	}
}

// Receive records what a store received, repeats included, in the order of arrival.
func (h *History) Receive(store string, receipts ...Receipt) {
	h.mu.Lock()
	defer h.mu.Unlock()
	rec := h.record(store)
	for _, r := range receipts {
		switch i, known := h.index[series{r.Source, r.Item}][r.Time]; {
		case rec.stranger != nil:
			return
		case !known:
			rec.stranger = fmt.Errorf("%w: %v from %s, saf_id %d, was never offered", ErrInvented, r.Point, r.Source, r.SafID)
		case h.points[i].Point != r.Point:
			rec.stranger = fmt.Errorf("%w: %v arrived as %v", ErrChanged, h.points[i], r.Point)
		default:
			rec.arrivals = append(rec.arrivals, arrival{i, r.Epoch, r.SafID})
		}
	}
}

// Accepted is the number of points accepted for a store so far.
func (h *History) Accepted(store string) uint64 {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.record(store).accepted
}
