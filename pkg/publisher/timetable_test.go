package publisher

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"penstock/pkg/kind"
	"penstock/pkg/pointfile"
	"penstock/pkg/vqt"
)

func TestEachDateHasOnePublish(t *testing.T) {
	for _, c := range []struct {
		zone, clock, from string
		want              []string
	}{
		{"UTC", "06:00", "2026-01-01T06:00:00Z", []string{"2026-01-02T06:00:00Z"}},
		{"+05:30", "23:59:30", "2026-01-01T18:00:00Z", []string{"2026-01-01T23:59:30+05:30"}},
		{"Europe/Berlin", "06:00", "2026-03-28T00:00:00Z", []string{"2026-03-28T06:00:00+01:00", "2026-03-29T06:00:00+02:00"}},
		// The clocks skip the time, and show it twice.
		{"Europe/Berlin", "02:30", "2026-03-28T12:00:00Z", []string{"2026-03-29T03:00:00+02:00", "2026-03-30T02:30:00+02:00"}},
		{"Europe/Berlin", "02:30", "2026-10-24T12:00:00Z", []string{"2026-10-25T02:30:00+02:00", "2026-10-26T02:30:00+01:00"}},
		{"America/New_York", "02:30", "2026-03-07T12:00:00Z", []string{"2026-03-08T03:00:00-04:00", "2026-03-09T02:30:00-04:00"}},
		{"America/New_York", "01:30", "2026-10-31T12:00:00Z", []string{"2026-11-01T01:30:00-04:00", "2026-11-02T01:30:00-05:00"}},
		{"America/Santiago", "00:00", "2026-09-05T12:00:00Z", []string{"2026-09-06T01:00:00-03:00", "2026-09-07T00:00:00-03:00"}},
	} {
		zone, _ := pointfile.ParseZone(c.zone)
		clock, _ := kind.Schedule{TimeOfDay: c.clock}.Clock()
		at, _ := time.Parse(time.RFC3339, c.from)
		for _, want := range c.want {
			if at = nextDaily(at, clock, zone); at.In(zone).Format(time.RFC3339) != want {
				t.Errorf("%s in %s gave %v, want %s", c.clock, c.zone, at.In(zone), want)
			}
		}
	}
}

func TestDailyKeepsTheZonesTimeIntoSummer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		zone, _ := pointfile.ParseZone("Europe/Berlin")
		ctx, cancel := context.WithTimeout(t.Context(), 90*24*time.Hour)
		defer cancel()
		var clocks []string
		daily(ctx, 6*time.Hour, zone, func() { clocks = append(clocks, time.Now().In(zone).Format(time.TimeOnly)) })
		if count := len(clocks); count != 90 || !slices.Equal(slices.Compact(clocks), []string{"06:00:00"}) {
			t.Errorf("%d publishes, at %v", count, clocks)
		}
	})
}

func TestWhatTriggers(t *testing.T) {
	no, yes, n := vqt.BoolValue(false), vqt.BoolValue(true), vqt.IntValue
	for _, c := range []struct {
		on     string
		values []vqt.Value
		want   []int
	}{
		{kind.FalseToTrue, []vqt.Value{yes, yes, no, no, yes}, []int{0, 4}},
		{kind.TrueToFalse, []vqt.Value{no, yes, yes, no, no}, []int{3}},
		{"both", []vqt.Value{no, yes, yes, no, no}, []int{1, 3}},
		{kind.TrueToFalse, []vqt.Value{n(0), n(1), n(1), n(2), n(0), n(2), vqt.FloatValue(2), vqt.FloatValue(2.5)}, []int{1, 3, 5, 7}},
	} {
		var last reading
		var got []int
		for i, value := range c.values {
			now := reading{Point: vqt.Point{Value: value}}
			if triggers(c.on, last, now) {
				got = append(got, i)
			}
			last = now
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s fired at %v of %v, want %v", c.on, got, c.values, c.want)
		}
	}
}
