package status

import (
	"fmt"
	"net"
	"time"

	nodev1 "penstock/proto/penstock/node/v1"
)

const (
	// A refused child dials about once a second, so one that is silent for this long has stopped.
	refusalMemory = 10 * time.Second
	// lapseMemory is how long a journal that went back is worth a warning. The ledger keeps its figures.
	lapseMemory = 7 * 24 * time.Hour
)

type refusedChild struct {
	warning string
	time    time.Time
}

// Refuse notes a warning about a child whose link was refused, and reports whether that is news.
func (l *Local) Refuse(child uint64, warning string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.refused == nil {
		l.refused = map[uint64]refusedChild{}
	}
	last := l.refused[child]
	l.refused[child] = refusedChild{warning, time.Now()}
	return time.Since(last.time) > refusalMemory
}

// RefuseCopy is Refuse for a second process that tried to link as a child.
func (l *Local) RefuseCopy(child uint64, from net.Addr) bool {
	host, _, _ := net.SplitHostPort(from.String())
	return l.Refuse(child, "conflict: a second node, at "+host+", runs from a copy of its data folder; it is refused, and keeps the points that it accepts")
}

// SetRefusal notes why the parent will not link to this node, or "".
func (l *Local) SetRefusal(cause string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.refusal = cause
}

// SetUnlinked notes why this node has no link to its parent, or "".
func (l *Local) SetUnlinked(cause string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.unlinked == "" {
		l.unlinkedSince = time.Now()
	}
	l.unlinked = cause
}

// warnOfRefusedFlows gives each source a warning for each of its flows that a store here refuses.
func (l *Local) warnOfRefusedFlows(figures *nodev1.InspectResponse) {
	for _, r := range l.Receiver.Refusals() {
		if figures.Warnings == nil {
			figures.Warnings = map[uint64]*nodev1.Warnings{}
		}
		warning := fmt.Sprintf("its points for %s wait, since that store's host refuses them until their models agree: %v", l.Name(r.Store), r.Cause)
		figures.Warnings[r.Source] = &nodev1.Warnings{List: append(figures.Warnings[r.Source].GetList(), warning)}
	}
}

func wentBack(store string, count, dropped uint64) string {
	return fmt.Sprintf("its journal went back, as when a data folder is wiped, restored or replaced: "+
		"of the points for %s that it no longer has (%d), those not delivered count as dropped (%d)", store, count, dropped)
}

// troubles says why the node cannot work, if so, and what else is amiss with it and its children.
func (l *Local) troubles() (failure string, warnings map[uint64]*nodev1.Warnings) {
	own := &nodev1.Warnings{}
	warnings = map[uint64]*nodev1.Warnings{l.Self: own}
	l.mu.Lock()
	if failure = l.refusal; failure == "" && l.unlinked != "" {
		own.List = append(own.List, fmt.Sprintf("it has had no link to its parent since %s, so points for stores beyond wait: %s", l.unlinkedSince.UTC().Format(time.RFC3339), l.unlinked))
	}
	for child, c := range l.refused {
		if time.Since(c.time) < refusalMemory {
			warnings[child] = &nodev1.Warnings{List: []string{c.warning}}
		}
	}
	l.mu.Unlock()

	for store, err := range l.Source.Failures() {
		failure = fmt.Sprintf("the points for %s wait, since the journal cannot be used: %v", l.Name(store), err)
	}
	if _, err := l.Journal.Room(false); err != nil {
		failure = err.Error()
	}
	for _, store := range l.Journal.Cursors() {
		if v := l.Journal.Cursor(store).Vanished; v.GetCount() > 0 && time.Since(time.Unix(0, v.TimeNs)) < lapseMemory {
			own.List = append(own.List, wentBack(l.Name(store), v.Count, v.Dropped-min(v.Dropped, v.Rescued)))
		}
	}
	troubles := l.Journal.Troubles()
	for _, loss := range troubles.Losses {
		own.List = append(own.List, fmt.Sprintf("points for %s were dropped (%d), last at %s: %s",
			l.Name(loss.Cursor), loss.Count, loss.Latest.UTC().Format(time.RFC3339), loss.Reason))
	}
	if len(troubles.Damage) > 0 {
		own.List = append(own.List, fmt.Sprintf("its journal is damaged: %s (places in all: %d); unreadable bytes are kept in .quarantine files beside it: check the disk",
			troubles.Damage[0], len(troubles.Damage)))
	}
	return failure, warnings
}
