package simulator

import (
	"context"
	"log/slog"
	"time"

	"penstock/pkg/input"
	"penstock/pkg/kind"
	"penstock/pkg/vqt"
	"penstock/pkg/wake"
)

const (
	// patience is how late a scan may be taken, as a real scanner buffers a little. Later ones are a gap.
	patience = 2 * time.Second
	// lookDelay spaces the looks for such scans during a write.
	lookDelay = patience / 4
	// retryDelay spaces the tries of a write that was refused.
	retryDelay = time.Second
	// writePoints is where a write of several late scans ends.
	writePoints = 1 << 16

	tooSlow = "the journal is too slow for the scans"
)

// scanner keeps a schedule that does not wait for the journal. Each scan that
// falls due is either written, with the time when it was due, or counted in a gap.
type scanner struct {
	spec  *kind.Simulator
	plant *plant
	write func(*vqt.Batch) error
	gaps  *input.Gaps
	log   *slog.Logger

	due    time.Time // of the next scan
	missed time.Time // when a scan was last given up
	cause  string    // of any delay now
}

func (s *scanner) run(ctx context.Context) {
	defer s.gaps.Close()
	var scans vqt.Batch
	for s.due = time.Now(); s.hasMore() && ctx.Err() == nil; scans.Reset() {
		// A source that only just keeps up would otherwise open a gap for every other scan.
		wait := time.Until(s.due)
		if wait > 0 || time.Since(s.missed) > patience {
			s.gaps.Close()
		}
		if wait > 0 && !wake.After(ctx, wait) {
			return
		}
		s.cause = tooSlow
		s.skipLate()
		before := s.plant.scans
		for now := time.Now(); s.hasMore() && !s.due.After(now) && scans.Len() < writePoints; s.due = s.due.Add(s.spec.Interval) {
			s.plant.scan(&scans, wallTime(now, s.due).UnixNano())
		}
		if scans.Len() > 0 && !s.deliver(ctx, &scans) {
			// They do not count towards the scans to make. Outside a gap, the source merely stopped before them.
			if s.plant.scans = before; s.gaps.IsOpen() {
				s.gaps.Miss(s.log, time.Unix(0, scans.Times[0]), time.Unix(0, scans.Times[scans.Len()-1]), int64(scans.Len()), s.cause)
			}
		}
	}
}

func (s *scanner) hasMore() bool { return s.spec.Scans == 0 || s.plant.scans < s.spec.Scans }

// wallTime follows a step of the clock, which the schedule ignores.
func wallTime(now, t time.Time) time.Time { return now.Add(t.Sub(now)).Round(0) }

// skipLate gives up the scans that are later than patience.
func (s *scanner) skipLate() {
	now := time.Now()
	late := now.Sub(s.due) - patience
	if late <= 0 || !s.hasMore() {
		return
	}
	later := late / s.spec.Interval
	last := s.due.Add(later * s.spec.Interval) //nolint:durationcheck // later is a count
	s.gaps.Miss(s.log, wallTime(now, s.due), wallTime(now, last), int64(later+1)*int64(s.spec.Items), s.cause)
	s.due, s.missed = last.Add(s.spec.Interval), now
}

// deliver writes until the scans are accepted, and reports false if ctx ended first.
func (s *scanner) deliver(ctx context.Context, scans *vqt.Batch) bool {
	written := make(chan error)
	write := func() { written <- s.write(scans) }
	go write()
	for look := time.Tick(lookDelay); ; s.skipLate() {
		select {
		case <-look:
		case err := <-written:
			if err == nil {
				s.skipLate()
				return true
			}
			if s.cause = err.Error(); !wake.After(ctx, retryDelay) {
				s.skipLate()
				return false
			}
			go write()
		}
	}
}
