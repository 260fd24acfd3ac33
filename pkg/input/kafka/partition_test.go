package kafka

import "testing"

func TestSettle(t *testing.T) {
	const noon = "2026-03-01T12:00:00Z"
	for name, c := range map[string]struct {
		offset           int64
		latest           bool
		replayed, replay string
		replayOffset     int64
		want, missed     int64
		warns            bool
	}{
		"a new group starts at the start": {offset: unknown, want: 10},
		"or at the end":                   {offset: unknown, latest: true, want: 50},
		"or at the time to replay from":   {offset: unknown, replay: noon, replayOffset: 20, want: 20},
		"an offset overrides start":       {offset: 30, latest: true, want: 30},
		"the end is in range":             {offset: 50, want: 50},
		"records were deleted":            {offset: 4, latest: true, want: 10, missed: 6, warns: true},
		"the topic is new":                {offset: 51, latest: true, want: 10, warns: true},
		"a replay goes back":              {offset: 30, replay: noon, replayOffset: 20, want: 20},
		"but only once":                   {offset: 30, replayed: noon, replay: noon, replayOffset: 20, want: 30},
		"even if the offsets expire":      {offset: unknown, latest: true, replayed: noon, replay: noon, replayOffset: 20, want: 50},
		"and never forward":               {offset: 30, replay: noon, replayOffset: 40, want: 30},
		"even if no record is that young": {offset: 30, replay: noon, replayOffset: -1, want: 30},
		"a member with none remembers it": {offset: 30, replayed: noon, want: 30},
	} {
		got, warning, missed := place{10, 50, c.offset, c.replayed}.settle(c.latest, c.replay, c.replayOffset)
		if got.offset != c.want || missed != c.missed || (warning != "") != c.warns || got.replayed != max(c.replay, c.replayed) {
			t.Errorf("%s: got %+v, %d missed, and %q", name, got, missed, warning)
		}
	}
}

func TestANoteSurvivesACommit(t *testing.T) {
	want := note{"kafka A&B", "2026-03-01T12:00:00.5Z"}
	if got := parseNote(want.String()); got != want {
		t.Errorf("got %+v", got)
	}
	if got := parseNote(`{"owner": "100%"}`); got != (note{}) {
		t.Errorf("another program's metadata gave %+v", got)
	}
}
