// Package input holds what all sources share.
package input

import (
	"fmt"
	"log/slog"
	"sync"
	"time"
)

// keptGaps is how many closed gaps are listed one by one.
const keptGaps = 10

// Gaps records the points that a source could not take, because what it reads
// does not wait for the journal. The zero value is ready, and safe for concurrent use.
type Gaps struct {
	mu     sync.Mutex
	open   *gap
	closed []gap // oldest first
	// The gaps that closed no longer has room for, added up.
	earlier      gap
	earlierCount int
}

type gap struct {
	from, to time.Time
	points   int64
	cause    string
	log      *slog.Logger
}

func (g *gap) extend(from, to time.Time, points int64) {
	if g.from.IsZero() || from.Before(g.from) {
		g.from = from
	}
	if to.After(g.to) {
		g.to = to
	}
	g.points += points
}

func (g *gap) String() string {
	const layout = "2006-01-02T15:04:05.000Z"
	count := fmt.Sprintf("%d points", g.points)
	switch g.points {
	case 0:
		count = "an unknown number of points"
	case 1:
		count = "1 point"
	}
	return fmt.Sprintf("%s not taken from %s to %s", count, g.from.UTC().Format(layout), g.to.UTC().Format(layout))
}

// Miss adds points, or 0 for an unknown number, with times from one to another to the open gap. If there is
// none it opens one, which keeps this cause, and log for both of its entries.
func (g *Gaps) Miss(log *slog.Logger, from, to time.Time, points int64, cause string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.open == nil {
		g.open = &gap{cause: cause, log: log}
		log.Warn("a gap has opened: points are not being taken", "from", from, "cause", cause)
	}
	g.open.extend(from, to, points)
}

// IsOpen reports whether points were missed since the last Close.
func (g *Gaps) IsOpen() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.open != nil
}

// Close ends the open gap, if there is one. A source calls it when it has caught up, and when it stops.
func (g *Gaps) Close() {
	g.mu.Lock()
	defer g.mu.Unlock()
	ended := g.open
	if ended == nil {
		return
	}
	var points any = ended.points
	if ended.points == 0 {
		points = "unknown"
	}
	ended.log.Warn("a gap has closed", "from", ended.from, "to", ended.to, "points", points, "cause", ended.cause)
	if g.open, g.closed = nil, append(g.closed, *ended); len(g.closed) > keptGaps {
		oldest := g.closed[0]
		g.earlier.extend(oldest.from, oldest.to, oldest.points)
		g.earlierCount, g.closed = g.earlierCount+1, g.closed[1:]
	}
}

// Warnings describe all gaps for the source's status, oldest first.
func (g *Gaps) Warnings() (warnings []string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.earlierCount > 0 {
		warnings = append(warnings, fmt.Sprintf("earlier gaps (%d): %s", g.earlierCount, &g.earlier))
	}
	for _, closed := range g.closed {
		warnings = append(warnings, fmt.Sprintf("gap: %s: %s", &closed, closed.cause))
	}
	if g.open != nil {
		warnings = append(warnings, fmt.Sprintf("open gap: %s: %s", g.open, g.open.cause))
	}
	return warnings
}
