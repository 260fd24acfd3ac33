package input_test

import (
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"penstock/pkg/input"
)

func second(n int) time.Time { return time.Date(2026, 3, 1, 8, 0, n, 0, time.UTC) }

func TestAGapIsLoggedTwiceAndStaysAWarning(t *testing.T) {
	var gaps input.Gaps
	var logged strings.Builder
	log := slog.New(slog.NewTextHandler(&logged, nil))
	gaps.Close()
	gaps.Miss(log, second(1), second(2), 20, "full")
	gaps.Miss(log, second(3), second(5), 30, "slow")
	const text = "gap: 50 points not taken from 2026-03-01T08:00:01.000Z to 2026-03-01T08:00:05.000Z: full"
	if got := gaps.Warnings(); !slices.Equal(got, []string{"open " + text}) {
		t.Errorf("while open: %q", got)
	}
	gaps.Close()
	gaps.Close()
	if got := gaps.Warnings(); !slices.Equal(got, []string{text}) {
		t.Errorf("once closed: %q", got)
	}
	lines := slices.Collect(strings.Lines(logged.String()))
	if len(lines) != 2 || !strings.Contains(lines[0], "from=2026-03-01T08:00:01.000Z cause=full") ||
		!strings.Contains(lines[1], "to=2026-03-01T08:00:05.000Z points=50 cause=full") {
		t.Errorf("logged %q", lines)
	}
}

func TestOldGapsAreAddedUp(t *testing.T) {
	var gaps input.Gaps
	for n := range 25 {
		gaps.Miss(slog.New(slog.DiscardHandler), second(n), second(n), 2, "full")
		gaps.Close()
	}
	const want = "earlier gaps (15): 30 points not taken from 2026-03-01T08:00:00.000Z to 2026-03-01T08:00:14.000Z"
	if got := gaps.Warnings(); len(got) != 11 || got[0] != want {
		t.Errorf("got %q", got)
	}
}
