package simulator

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"penstock/pkg/input"
	"penstock/pkg/kind"
	"penstock/pkg/vqt"
)

// rig scans two items every 100 ms on a fake clock, and keeps the first one's points.
type rig struct {
	scanner
	points []vqt.Point
}

// newRig's journal is told the time since the start.
func newRig(scans int64, journal func(since time.Duration) error) *rig {
	spec, start := &kind.Simulator{Items: 2, Interval: 100 * time.Millisecond, Pattern: "counter", Scans: scans}, time.Now()
	r := &rig{scanner: scanner{spec: spec, plant: newPlant(spec), gaps: new(input.Gaps), log: slog.New(slog.DiscardHandler)}}
	r.write = func(b *vqt.Batch) error {
		err := journal(time.Since(start))
		for i := 0; i < b.Len() && err == nil; i += 2 {
			r.points = append(r.points, b.At(i))
		}
		return err
	}
	return r
}

// holes checks that the points count from 1 to n, and gives the warnings that their times call for.
func (r *rig) holes(t *testing.T, n int, cause string) (warnings []string) {
	t.Helper()
	if len(r.points) != n {
		t.Fatalf("got %d scans, want %d", len(r.points), n)
	}
	step := int64(r.spec.Interval)
	text := func(ns int64) string { return time.Unix(0, ns).UTC().Format("2006-01-02T15:04:05.000Z") }
	for i, p := range r.points {
		if p.Value.Int() != int64(i+1) {
			t.Fatalf("scan %d has the value %d", i+1, p.Value.Int())
		}
		if previous := r.points[max(0, i-1)].Time; p.Time-previous > step {
			warnings = append(warnings, fmt.Sprintf("gap: %d points not taken from %s to %s: %s",
				2*((p.Time-previous)/step-1), text(previous+step), text(p.Time-step), cause))
		}
	}
	return warnings
}

func TestGapsAreExactlyTheScansNotTaken(t *testing.T) {
	during := func(since time.Duration) bool { return since > time.Second && since < 10*time.Second }
	for name, c := range map[string]struct {
		gaps    int
		cause   string
		journal func(time.Duration) error
	}{
		"jitter": {0, "", func(since time.Duration) error { <-time.After(since%1500_000_000 + 1); return nil }},
		"stall": {1, tooSlow, func(since time.Duration) error {
			if during(since) {
				<-time.After(time.Minute)
			}
			return nil
		}},
		"stall, then writes that outlast the interval": {2, tooSlow, func(since time.Duration) error {
			if <-time.After(150 * time.Millisecond); during(since) || during(since-67*time.Second) && since < 70*time.Second {
				<-time.After(time.Minute)
			}
			return nil
		}},
		"refusal": {1, "full", func(since time.Duration) error {
			if during(since) {
				return errors.New("full")
			}
			return nil
		}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newRig(200, c.journal)
				r.run(t.Context())
				if got, want := r.gaps.Warnings(), r.holes(t, 200, c.cause); !slices.Equal(got, want) || len(got) != c.gaps {
					t.Errorf("got %q, want %d: %q", got, c.gaps, want)
				}
			})
		})
	}
}

func TestAJournalThatStaysSlowIsOneGap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(500, func(time.Duration) error { <-time.After(3 * time.Second); return nil })
		r.run(t.Context())
		r.holes(t, 500, "")
		missed := (r.points[499].Time-r.points[0].Time)/int64(r.spec.Interval) + 1 - 500
		if got := r.gaps.Warnings(); len(got) != 1 || !strings.HasPrefix(got[0], fmt.Sprintf("gap: %d points", 2*missed)) {
			t.Errorf("got %q after %d missed scans", got, missed)
		}
	})
}

func TestAGapOpensDuringAWriteAndClosesWithTheRun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, stop := context.WithCancel(t.Context())
		r := newRig(50, func(since time.Duration) error {
			if since == time.Second {
				<-ctx.Done()
				return ctx.Err()
			}
			return nil
		})
		time.AfterFunc(time.Minute, func() {
			if got := r.gaps.Warnings(); len(got) != 1 || !strings.HasPrefix(got[0], "open gap") {
				t.Errorf("during the write: %q", got)
			}
			stop()
		})
		r.run(ctx)
		r.run(t.Context())
		r.holes(t, 50, "")
		if got := r.gaps.Warnings(); len(got) != 1 || !strings.HasPrefix(got[0], "gap: 1142 points not taken from 2000-01-01T00:00:01.000Z") {
			t.Errorf("afterwards: %q", got)
		}
	})
}
