package archive

import (
	"math"
	"time"

	"penstock/pkg/kind"
	"penstock/pkg/model"
	"penstock/pkg/pointfile"
	api "penstock/proto/penstock/v1"
)

// Grid cuts time into intervals of a length above 0, of which one starts at Origin.
type Grid struct {
	Origin, Length int64
	// Zone, unless nil, makes the length a number of days of its calendar.
	Zone *time.Location
}

func gridOf(req *api.AggregateRequest) (Grid, error) {
	g := Grid{Origin: req.Span.GetFromNs(), Length: req.IntervalNs}
	if req.Timezone == "" {
		return g, nil
	}
	zone, err := pointfile.ParseZone(req.Timezone)
	switch {
	case err != nil:
		return g, model.Invalid("%w", err)
	case g.Length == 0 || g.Length%int64(kind.Day) != 0:
		return g, nil
	case zone == time.Local:
		return g, model.Invalid("Local would be the zone of the archive's host: name one, such as Europe/Berlin")
	}
	if g.Zone = zone; req.Span.FromNs == nil {
		g.Origin = time.Date(1970, 1, 1, 0, 0, 0, 0, zone).UnixNano()
	}
	return g, nil
}

// around gives the interval that holds a time, as far as times go.
func (g Grid) around(time int64) Range {
	if g.Zone != nil {
		return g.daysAround(time)
	}
	remainder := func(n int64) int64 {
		if n %= g.Length; n < 0 {
			n += g.Length
		}
		return n
	}
	before := remainder(remainder(time) - remainder(g.Origin))
	after := g.Length - 1 - before
	return Range{max(time, math.MinInt64+before) - before, min(time, math.MaxInt64-after) + after}
}

func (g Grid) daysAround(ns int64) Range {
	at, days := time.Unix(0, ns), int(g.Length/int64(kind.Day))
	day := int(ns/g.Length-g.Origin/g.Length) * days
	for g.start(day).After(at) {
		day -= days
	}
	for !g.start(day + days).After(at) {
		day += days
	}
	zero := time.Unix(0, 0) // Sub stops at the ends of time, where UnixNano wraps
	return Range{int64(g.start(day).Sub(zero)), int64(g.start(day + days).Add(-1).Sub(zero))}
}

// start is when the zone's clocks show the origin's time of day, so many days from it.
func (g Grid) start(day int) time.Time {
	origin := time.Unix(0, g.Origin).In(g.Zone)
	if day == 0 { // the clocks may show its time twice
		return origin
	}
	start := origin.AddDate(0, 0, day)
	// For a midnight that the clocks skip, AddDate may give the evening before.
	if (int(origin.Weekday()-start.Weekday())+day-1)%7 == 0 {
		if _, change := start.ZoneBounds(); !change.IsZero() {
			return change
		}
	}
	return start
}
