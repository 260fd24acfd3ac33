package history

import (
	"fmt"
	"slices"
	"time"
)

// Ledger is a store's count of points, as `ctl status -o json` prints it.
type Ledger struct {
	Accepted  uint64 `json:"accepted"`
	Delivered uint64 `json:"delivered"`
	Queued    uint64 `json:"queued"`
	Filtered  uint64 `json:"filtered"`
	SetAside  uint64 `json:"set_aside"`
	Dropped   uint64 `json:"dropped"`
}

// Check fails unless Accepted is the sum of the others.
func (l Ledger) Check() error {
	// A count that went below zero would wrap around, and so would the sum.
	if max(l.Delivered, l.Queued, l.Filtered, l.SetAside, l.Dropped) > l.Accepted || l.Accepted != l.Delivered+l.Queued+l.leftOut() {
		return fmt.Errorf("%w: %+v does not balance", ErrLedger, l)
	}
	return nil
}

func (l Ledger) leftOut() uint64 { return l.Filtered + l.SetAside + l.Dropped }

// AwaitDrain polls a store's ledger until it covers all that was accepted and
// has nothing queued, and gives it. It fails if that takes longer than within, or
// if a ledger on the way does not balance. An error from read means "not yet".
func (h *History) AwaitDrain(store string, within time.Duration, read func() (Ledger, error)) (Ledger, error) {
	deadline := time.Now().Add(within)
	for tick := time.Tick(20 * time.Millisecond); ; <-tick {
		l, err := read()
		if err == nil {
			due := h.Accepted(store)
			if err := l.Check(); err != nil || l.Queued == 0 && l.Accepted >= due {
				return l, about(store, err)
			}
			err = fmt.Errorf("%d points were accepted, and the ledger is %+v", due, l)
		}
		if !time.Now().Before(deadline) {
			return l, about(store, fmt.Errorf("%w within %v: %w%s", ErrStuck, within, err, h.firstMissing(store)))
		}
	}
}

// firstMissing adds to an error what the receipts say.
func (h *History) firstMissing(store string) string {
	h.mu.Lock()
	defer h.mu.Unlock()
	r, err := h.replay(store, Allow{Repeats: Any})
	if err != nil {
		return "; " + err.Error()
	}
	if missing, _ := r.missing(); len(missing) > 0 {
		return fmt.Sprintf("; the first without a receipt is %v", r.points[missing[0]])
	}
	return ""
}

// Any is a bound of Allow that every count meets.
const Any = ^uint64(0)

// missing lists the accepted points that did not arrive, and counts those with an unknown outcome that did not.
func (r *replay) missing() (accepted []int, unknown uint64) {
	for i, p := range r.points {
		switch {
		case r.firsts[i].rank > 0 || p.offer.refused || !slices.Contains(p.offer.stores, r.store):
		case p.offer.acceptedAt > 0:
			accepted = append(accepted, i)
		default:
			unknown++
		}
	}
	return accepted, unknown
}

func (r *replay) audit(l Ledger) error {
	missing, unknown := r.missing()
	excused := min(l.Dropped, r.allow.Dropped) + min(l.SetAside, r.allow.SetAside) + min(l.Filtered, r.allow.Filtered)
	if uint64(len(missing)) > excused {
		return fmt.Errorf("%w: %v never arrived; %d accepted points did not, and %d are excused; the ledger is %+v",
			ErrLost, r.points[missing[0]], len(missing), excused, l)
	}
	if err := l.Check(); err != nil {
		return err
	}
	switch known := r.Distinct + uint64(len(missing)); {
	case l.Queued > 0:
		return fmt.Errorf("%w: the ledger is %+v", ErrStuck, l)
	case l.leftOut() > excused:
		return fmt.Errorf("%w: %+v leaves out more than %+v allows", ErrLedger, l, r.allow)
	case l.Delivered > r.Distinct || r.Distinct-l.Delivered > r.allow.Unacknowledged:
		return fmt.Errorf("%w: %+v, but %d points arrived", ErrLedger, l, r.Distinct)
	case l.Accepted < known || l.Accepted > known+unknown:
		return fmt.Errorf("%w: %+v, but %d points were accepted and %d more may have been", ErrLedger, l, known, unknown)
	}
	return nil
}
