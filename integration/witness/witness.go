// Package witness puts whole nodes under the history checker. It records a
// test's pushes, and learns what a buffer received from the broker to which
// Script sent it, so that no verdict rests on a node's own word.
package witness

import (
	"context"
	_ "embed"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"penstock/integration/history"
	"penstock/pkg/client"
	"penstock/pkg/vqt"
)

// Script is for a buffer with a sink. It can report float64 values and strings
// of one line, from items and components with no space in their names.
//
//go:embed witness.lua
var Script string

// DrainTime bounds the wait for a backlog. It is long because tests share slow machines.
const DrainTime = 90 * time.Second

// Witness is a history of real pushes and receipts. Offer and Push are safe for
// concurrent use; the other methods belong to the test's goroutine, and fail the test.
type Witness struct {
	*history.History
	tb     testing.TB
	stores map[string]*Store
}

// Store is how to observe a buffer that runs Script.
type Store struct {
	// Messages gives all that the broker has accepted from it so far.
	Messages func() []string
	// Ledger fails while the figures are not current.
	Ledger func() (history.Ledger, error)

	read           int
	verified, base history.Ledger
}

// New makes a witness with an empty history.
func New(tb testing.TB) *Witness {
	return &Witness{History: history.New(), tb: tb, stores: map[string]*Store{}}
}

// Watch adds a store under a name.
func (w *Witness) Watch(name string, store Store) { w.stores[name] = &store }

// Target is where a push goes: the path of the items' owner, and their stores.
type Target struct {
	Source string
	Stores []string
}

// Offer records points that the test pushes by its own means. Each needs a time.
func (w *Witness) Offer(to Target, points ...client.Point) *history.Offer {
	return w.History.Offer(to.Source, to.Stores, Recorded(points)...)
}

// Push pushes points once, and records the outcome. Of all errors, only that of
// a full journal tells that the points were not stored.
func (w *Witness) Push(ctx context.Context, c *client.Client, to Target, points ...client.Point) error {
	offer := w.Offer(to, points...)
	err := c.Push(ctx, points...)
	if err == nil {
		offer.Accept()
	} else if strings.Contains(err.Error(), "the journal is full") {
		offer.Refuse()
	}
	return err
}

// SoFar checks what a store has received up to now.
func (w *Witness) SoFar(store string, allow history.Allow) history.Tally {
	w.tb.Helper()
	w.collect(store)
	tally, err := w.CheckSoFar(store, allow)
	w.must(err)
	return tally
}

// Verify waits until a store has drained, checks its whole history, and gives its ledger.
func (w *Witness) Verify(store string, allow history.Allow) history.Ledger {
	w.tb.Helper()
	s := w.stores[store]
	ledger, err := w.AwaitDrain(store, DrainTime, func() (_ history.Ledger, err error) {
		s.verified, err = s.Ledger()
		return since(s.base, s.verified), err
	})
	w.collect(store)
	if err != nil {
		w.tb.Errorf("what arrived gives: %v", w.Check(store, ledger, allow))
	}
	w.must(err)
	w.must(w.Check(store, ledger, allow))
	return ledger
}

// Forget starts a new history from each store's last Verify, so that points may be pushed a second time.
func (w *Witness) Forget() {
	w.History = history.New()
	for _, s := range w.stores {
		s.base = s.verified
	}
}

func since(base, l history.Ledger) history.Ledger {
	return history.Ledger{
		Accepted: l.Accepted - base.Accepted, Delivered: l.Delivered - base.Delivered, Queued: l.Queued,
		Filtered: l.Filtered - base.Filtered, SetAside: l.SetAside - base.SetAside, Dropped: l.Dropped - base.Dropped,
	}
}

func (w *Witness) collect(store string) {
	w.tb.Helper()
	s := w.stores[store]
	for _, message := range s.Messages()[s.read:] {
		s.read++
		lines, err := Parse(message)
		w.must(err)
		for _, line := range lines {
			w.Receive(store, line.Receipt)
		}
	}
}

func (w *Witness) must(err error) {
	w.tb.Helper()
	if err != nil {
		w.tb.Fatal(err)
	}
}

// Line is what Script says of one point.
type Line struct {
	history.Receipt
	// Rank numbers the points from one source, by a count that the script keeps in iter.state.
	Rank uint64
}

// Parse reads one message of Script.
func Parse(message string) (lines []Line, err error) {
	for text := range strings.SplitSeq(message, "\n") {
		line, err := parseLine(text)
		if err != nil {
			return nil, fmt.Errorf("the script sent %.200q: %w", text, err)
		}
		lines = append(lines, line)
	}
	return lines, nil
}

func parseLine(text string) (l Line, err error) {
	const floatCode, stringCode = 5, 8
	var code int
	fields := strings.SplitN(text, " ", 9)
	value := fields[len(fields)-1]
	if _, err := fmt.Sscanf(text[:len(text)-len(value)], "%s %d %d %d %s %d %d %d",
		&l.Source, &l.Epoch, &l.SafID, &l.Rank, &l.Item, &l.Quality, &l.Time, &code); err != nil {
		return l, err
	}
	switch code {
	case stringCode:
		l.Value = vqt.StringValue(value)
	case floatCode:
		var number float64
		number, err = strconv.ParseFloat(value, 64)
		l.Value = vqt.FloatValue(number)
	default:
		err = fmt.Errorf("no test pushes the type %d", code)
	}
	return l, err
}
