package history_test

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"penstock/integration/history"
	"penstock/pkg/vqt"
)

func point(n int) history.Point {
	return history.Point{Item: "flow", Value: vqt.FloatValue(float64(n)), Time: int64(n)}
}

func receipts(numbers ...int) (list []history.Receipt) {
	for _, n := range numbers {
		list = append(list, history.Receipt{Source: "line", Epoch: 7, SafID: uint64(100 + n), Point: point(n)})
	}
	return list
}

// edited is points 0 to 3 and any more, with a change to the last.
func edited(edit func(*history.Receipt), more ...int) []history.Receipt {
	list := receipts(append([]int{0, 1, 2, 3}, more...)...)
	edit(&list[len(list)-1])
	return list
}

// renumbered has ids that rise in the order of arrival.
func renumbered(numbers ...int) []history.Receipt {
	list := receipts(numbers...)
	for i := range list {
		list[i].SafID = uint64(i)
	}
	return list
}

// pushed has 0 to 3 accepted, 4 refused, 5 and 6 unanswered on a stream, and 7 for another store.
func pushed() *history.History {
	h, cloud := history.New(), []string{"cloud"}
	h.Offer("line", cloud, point(0), point(1)).Accept()
	h.Offer("line", cloud, point(2), point(3)).Accept()
	h.Offer("line", cloud, point(4)).Refuse()
	h.Offer("line", cloud, point(5)).Then(point(6))
	h.Offer("line", []string{"other"}, point(7)).Accept()
	return h
}

func delivered(n uint64) history.Ledger { return history.Ledger{Accepted: n, Delivered: n} }

func TestVerdicts(t *testing.T) {
	type (
		ledger  = history.Ledger
		allow   = history.Allow
		receipt = history.Receipt
	)
	all, oneDropped := receipts(0, 1, 2, 3), ledger{Accepted: 4, Delivered: 3, Dropped: 1}
	for name, c := range map[string]struct {
		got    []receipt
		ledger ledger
		allow  allow
		want   error
		names  string
	}{
		"all once":                  {got: all, ledger: delivered(4)},
		"an unanswered one too":     {got: receipts(0, 1, 2, 3, 5), ledger: delivered(5)},
		"allowed repeats":           {got: receipts(0, 1, 2, 1, 2, 3), ledger: delivered(4), allow: allow{Repeats: 2, Window: 2}},
		"a counted drop":            {got: receipts(0, 2, 3), ledger: oneDropped, allow: allow{Dropped: history.Any}},
		"a dropped unanswered one":  {got: all, ledger: ledger{Accepted: 5, Delivered: 4, Dropped: 1}, allow: allow{Dropped: 1}},
		"set aside and filtered":    {got: receipts(0, 3), ledger: ledger{Accepted: 4, Delivered: 2, SetAside: 1, Filtered: 1}, allow: allow{SetAside: 1, Filtered: 1}},
		"an allowed lost ack":       {got: all, ledger: oneDropped, allow: allow{Dropped: 1, Unacknowledged: 1}},
		"a new epoch with low ids":  {got: edited(func(r *receipt) { r.Epoch, r.SafID = 8, 1 }), ledger: delivered(4)},
		"a gap":                     {receipts(0, 2, 3), delivered(4), allow{}, history.ErrLost, "flow at 1 "},
		"a forgotten end":           {receipts(0, 1), delivered(2), allow{}, history.ErrLost, "flow at 2 "},
		"an unexpected drop":        {receipts(0, 2, 3), oneDropped, allow{SetAside: 1}, history.ErrLost, "flow at 1 "},
		"an uncounted drop":         {receipts(0, 3), oneDropped, allow{Dropped: 2}, history.ErrLost, "flow at 1 "},
		"another value":             {edited(func(r *receipt) { r.Value.Bits++ }), delivered(4), allow{}, history.ErrChanged, "flow at 3 "},
		"another type":              {edited(func(r *receipt) { r.Value.Type = vqt.Float32 }), delivered(4), allow{}, history.ErrChanged, "float32"},
		"another quality":           {edited(func(r *receipt) { r.Quality = vqt.Bad }), delivered(4), allow{}, history.ErrChanged, "0x80000000"},
		"another time":              {edited(func(r *receipt) { r.Time = 99 }), delivered(4), allow{}, history.ErrInvented, "flow at 99 "},
		"another item":              {edited(func(r *receipt) { r.Item = "level" }), delivered(4), allow{}, history.ErrInvented, "level at 3 "},
		"another source":            {edited(func(r *receipt) { r.Source = "mill" }), delivered(4), allow{}, history.ErrInvented, "from mill"},
		"a refused one":             {receipts(0, 1, 2, 3, 4), delivered(5), allow{}, history.ErrInvented, "flow at 4 "},
		"another store's":           {receipts(0, 1, 2, 3, 7), delivered(5), allow{}, history.ErrInvented, "flow at 7 "},
		"falling ids":               {edited(func(r *receipt) { r.SafID = 1 }), delivered(4), allow{}, history.ErrOrder, "flow at 3 "},
		"swapped in a push":         {renumbered(1, 0, 2, 3), delivered(4), allow{}, history.ErrOrder, "order: flow at 0 "},
		"swapped pushes":            {renumbered(2, 3, 0, 1), delivered(4), allow{}, history.ErrOrder, "order: flow at 0 "},
		"swapped on a stream":       {renumbered(0, 1, 2, 3, 6, 5), delivered(6), allow{}, history.ErrOrder, "order: flow at 5 "},
		"one id for two":            {edited(func(r *receipt) { r.SafID-- }), delivered(4), allow{}, history.ErrIDs, "flow at 3 "},
		"a repeat with a new id":    {edited(func(r *receipt) { r.SafID++ }, 3), delivered(4), allow{Repeats: 1}, history.ErrIDs, "flow at 3 "},
		"a repeat in a new epoch":   {edited(func(r *receipt) { r.Epoch++ }, 3), delivered(4), allow{Repeats: 1}, history.ErrIDs, "flow at 3 "},
		"a repeat":                  {receipts(0, 1, 1, 2, 3), delivered(4), allow{}, history.ErrRepeated, "flow at 1 "},
		"one repeat too many":       {receipts(0, 1, 0, 1, 2, 3), delivered(4), allow{Repeats: 1}, history.ErrRepeated, "flow at 1 "},
		"a repeat past the window":  {receipts(0, 1, 2, 0, 3), delivered(4), allow{Repeats: 9, Window: 2}, history.ErrRepeated, "flow at 0 "},
		"no balance":                {all, ledger{Accepted: 5, Delivered: 4}, allow{}, history.ErrLedger, "balance"},
		"a count below zero":        {all, ledger{Accepted: 4, Delivered: 5, Queued: math.MaxUint64}, allow{}, history.ErrLedger, "balance"},
		"too many delivered":        {all, delivered(5), allow{}, history.ErrLedger, "4 points arrived"},
		"dropped and yet received":  {all, oneDropped, allow{Dropped: 1}, history.ErrLedger, "4 points arrived"},
		"too many accepted":         {all, ledger{Accepted: 7, Delivered: 4, Dropped: 3}, allow{Dropped: 3}, history.ErrLedger, "2 more may"},
		"an unexpected count":       {all, ledger{Accepted: 5, Delivered: 4, SetAside: 1}, allow{}, history.ErrLedger, "leaves out"},
		"received and still queued": {all, ledger{Accepted: 4, Delivered: 3, Queued: 1}, allow{}, history.ErrStuck, "Queued:1"},
	} {
		t.Run(name, func(t *testing.T) {
			h := pushed()
			h.Receive("cloud", c.got...)
			if err := h.Check("cloud", c.ledger, c.allow); !errors.Is(err, c.want) || !strings.Contains(fmt.Sprint(err), c.names) {
				t.Errorf("the verdict is %v, want %v naming %q", err, c.want, c.names)
			}
		})
	}
}

func TestOnlyARefusedPointMayBeOfferedAgain(t *testing.T) {
	h := pushed()
	h.Offer("line", []string{"cloud"}, point(4)).Accept()
	h.Receive("cloud", receipts(0, 1, 2, 4, 4)...)
	if tally, err := h.CheckSoFar("cloud", history.Allow{Repeats: 1}); err != nil || tally != (history.Tally{Distinct: 4, Repeats: 1}) {
		t.Errorf("the tally is %+v: %v", tally, err)
	}
	h.Offer("line", []string{"cloud"}, point(5))
	if _, err := h.CheckSoFar("cloud", history.Allow{Repeats: 1}); !strings.Contains(fmt.Sprint(err), "twice") {
		t.Errorf("the verdict is %v", err)
	}
}

func TestExpectedPointsKeepOnlyTheirOwnOrder(t *testing.T) {
	for want, got := range map[error][]history.Receipt{
		nil:              renumbered(8, 0, 1, 2, 3, 9),
		history.ErrOrder: renumbered(9, 0, 1, 2, 3, 8),
		history.ErrLost:  renumbered(8, 0, 1, 2, 3),
	} {
		h := pushed()
		h.Expect("line", []string{"cloud"}, point(8), point(9))
		h.Receive("cloud", got...)
		if err := h.Check("cloud", delivered(6), history.Allow{}); !errors.Is(err, want) {
			t.Errorf("the verdict is %v, want %v", err, want)
		}
	}
}

func TestTheBacklogMustDrainInTime(t *testing.T) {
	for name, c := range map[string]struct {
		early  history.Ledger
		within time.Duration
		want   error
	}{
		"in time":       {history.Ledger{Accepted: 4, Queued: 4}, time.Minute, nil},
		"late":          {history.Ledger{Accepted: 4, Queued: 4}, time.Second, history.ErrStuck},
		"old figures":   {delivered(2), time.Second, history.ErrStuck},
		"no balance":    {history.Ledger{Accepted: 4, Queued: 3}, time.Minute, history.ErrLedger},
		"from no count": {history.Ledger{}, time.Minute, nil},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				start := time.Now()
				got, err := pushed().AwaitDrain("cloud", c.within, func() (history.Ledger, error) {
					if time.Since(start) < 10*time.Second {
						return c.early, nil
					}
					return delivered(4), nil
				})
				if !errors.Is(err, c.want) || err == nil && got != delivered(4) {
					t.Errorf("the ledger is %+v: %v, want %v", got, err, c.want)
				}
			})
		})
	}
}

func TestConcurrentPushesMayArriveInAnyOrder(t *testing.T) {
	const pushers, each = 4, 1000
	h := history.New()
	var (
		running sync.WaitGroup
		journal sync.Mutex
		safID   uint64
	)
	for i := range pushers {
		running.Go(func() {
			for n := i * each; n < (i+1)*each; n++ {
				offer := h.Offer("line", []string{"cloud"}, point(n))
				journal.Lock()
				safID++
				h.Receive("cloud", history.Receipt{Source: "line", SafID: safID, Point: point(n)})
				journal.Unlock()
				offer.Accept()
			}
		})
	}
	running.Wait()
	if err := h.Check("cloud", delivered(pushers*each), history.Allow{}); err != nil {
		t.Error(err)
	}
}

func BenchmarkThreeMillionPoints(b *testing.B) {
	const total, batch = 3_000_000, 1000
	points, got := make([]history.Point, batch), make([]history.Receipt, batch)
	for b.Loop() {
		h := history.New()
		for first := 0; first < total; first += batch {
			for i := range points {
				points[i] = point(first + i)
				got[i] = history.Receipt{Source: "line", SafID: uint64(first + i), Point: points[i]}
			}
			h.Offer("line", []string{"cloud"}, points...).Accept()
			h.Receive("cloud", got...)
		}
		if err := h.Check("cloud", delivered(total), history.Allow{}); err != nil {
			b.Fatal(err)
		}
	}
}
