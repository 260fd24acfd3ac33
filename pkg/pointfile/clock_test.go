package pointfile_test

import (
	"flag"
	"os"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"penstock/pkg/pointfile"
)

func TestMain(m *testing.M) {
	// The same cases on every run, unless the command line gives another seed.
	_ = flag.Set("rapid.seed", "1")
	os.Exit(m.Run())
}

func timesFile(times ...string) string {
	return "time;a\n" + strings.Join(times, ";1\n") + ";1\n"
}

func pointsAt(times ...string) []string {
	for i, at := range times {
		times[i] = "a " + at + " 1 0"
	}
	return times
}

func TestTimeSpellings(t *testing.T) {
	berlin := pointfile.Options{Zone: zone(t, "Europe/Berlin")}
	for want, spellings := range map[string][]string{
		"2024-01-31T13:05:00Z": {
			"2024-01-31T13:05:00Z", "2024-01-31t13:05:00z", "2024-01-31 13:05 UTC", "2024-01-31T18:35:00+05:30", "2024-01-31T08:05:00-0500",
			"2024-01-31 14:05:00 GMT+1", "20240131T130500Z", "2024/1/31 14:05", "31.01.2024 14:05:00", "31.01.24, 14:05", "31-01-2024 14:05",
			"1/31/2024 2:05:00 PM", "1/31/24 2:05\u202fpm", "31 Jan 2024 14:05", "31-JAN-24 14:05:00", "January 31, 2024 14:05",
			"31.1.2024 14.05.00", "2024. 01. 31. 14:05", "2024年1月31日 14:05", "31/01/2024 2:05:00 p. m.", "2024-01-31 15:05:00 +0200 EET",
			"1706706300", "1706706300000", "1706706300000000", "1706706300000000000",
		},
		"2024-01-31T13:05:00.250Z":       {"2024-01-31 14:05:00,25", "31.01.2024 14:05:00:250", "1706706300.25", "1706706300250"},
		"2024-01-31T13:05:00.000000001Z": {"2024-01-31T13:05:00.000000001Z", "1706706300000.000001"},
		"2024-01-31T23:00:00Z":           {"2024-02-01", "01.02.2024", "1 Feb 2024 12:00 AM"},
		"2024-07-07T10:00:00Z":           {"07/07/2024 12:00 PM"},
	} {
		for _, text := range spellings {
			expect(t, timesFile(text), berlin, pointsAt(want)...)
		}
	}
	for text, cause := range map[string]string{
		"2023-02-29":            "calendar",
		"2024-01-31 24:00":      "calendar",
		"13/13/2024":            "calendar",
		"9999-01-01":            "outside the years",
		"9999999999":            "outside the years",
		"45322.5":               "spreadsheet",
		"14:05":                 "not a time",
		"24-01-31":              "may be in 2031 or in 2024: pass --date-order day-first or year-first",
		"2024-01-31 14.05":      "not a time",
		"2024-01-31 14:05:00:5": "not a time",
		"2024-01-31 14:05 CET":  "not a time",
		"2024-01-31 14:05 13PM": "not a time",
	} {
		expectError(t, timesFile(text), berlin, 2, cause)
	}
	expectError(t, timesFile("2024-01-31 14:05"), pointfile.Options{}, 2, "--timezone")
}

func TestDateOrder(t *testing.T) {
	expectError(t, timesFile("01/01/2024", "01/02/2024", "01/03/2024"), utc, 3, "--date-order")
	expectError(t, timesFile("01/02/2024", "13/02/2024", "02/14/2024"), utc, 4, "not day-first")
	expectError(t, timesFile("01/02/2024", "02/14/2024", "soon"), utc, 4, "not a time")
	expect(t, timesFile("01/02/2024", "01/13/2024"), utc, pointsAt("2024-01-02T00:00:00Z", "2024-01-13T00:00:00Z")...)
	dayFirst := pointfile.Options{Zone: time.UTC, DateOrder: pointfile.DayFirst}
	expect(t, timesFile("01/02/2024"), dayFirst, pointsAt("2024-02-01T00:00:00Z")...)
	expectError(t, timesFile("01/13/2024"), dayFirst, 2, "not day-first")
	expect(t, timesFile("24-03-13"), dayFirst, pointsAt("2013-03-24T00:00:00Z")...)
	yearFirst := pointfile.Options{Zone: time.UTC, DateOrder: pointfile.YearFirst}
	expect(t, timesFile("24/03/13", "24-03-01"), yearFirst, pointsAt("2024-03-13T00:00:00Z", "2024-03-01T00:00:00Z")...)
}

func TestYearsOfTwoDigits(t *testing.T) {
	for _, times := range [][]string{
		{"24/03/13"}, {"13/03/24"}, {"01/02/24"},
		{"24/03/13 23:59", "24/03/14 00:00"},
		{"23/12/01", "24/01/01"}, // months
		{"23/04/01", "24/04/01"}, // years, or days
	} {
		expectError(t, timesFile(times...), utc, 2, "or year-first")
	}
	expectError(t, timesFile("24/03/24", "24/03/25"), utc, 3, "may be in 2025 or in 2024")
	expectError(t, timesFile("12/03/12", "13/01/01"), utc, 2, "--date-order")
	expectError(t, timesFile("01/02/24", "1/3/24"), utc, 2, "day or the month first")
	for want, times := range map[string][]string{
		"2024-03-13T23:00:00Z 2024-03-14T00:00:00Z": {"13/03/24 23:00", "14/03/24 00:00"},
		"2024-04-01T00:00:00Z 2024-03-31T23:59:00Z": {"01/04/24 00:00", "31/03/24 23:59"},
		"2024-03-12T00:00:00Z 2024-03-13T00:00:00Z": {"03/12/24", "03/13/24"},
		"2024-03-13T00:00:00Z 2024-04-01T00:00:00Z": {"13/03/24", "1/04/24"},
		"2099-03-13T00:00:00Z 2024-03-13T00:00:00Z": {"13/03/2099", "13/03/24"},
		"2013-03-24T00:00:00Z 2013-03-25T00:00:00Z": {"24-Mar-13", "25.03.13"},
	} {
		expect(t, timesFile(times...), utc, pointsAt(strings.Fields(want)...)...)
	}
	expect(t, timesFile("24-Mar-13", "24.03.14"), pointfile.Options{Zone: time.UTC, DateOrder: pointfile.YearFirst}, pointsAt("2024-03-13T00:00:00Z", "2024-03-14T00:00:00Z")...)
	loaded, err := pointfile.Load([]byte(timesFile("24.03.13", "25.03.13")), utc, 2, 100)
	if err != nil || len(loaded.Notes) != 1 || !strings.Contains(loaded.Notes[0], `took "24.03.13" to be in 2013`) {
		t.Errorf("got %+v, %v", loaded, err)
	}
}

func TestDaylightSaving(t *testing.T) {
	berlin := pointfile.Options{Zone: zone(t, "Europe/Berlin")}
	autumn := timesFile("2024-10-27 02:00", "2024-10-27 02:30", "2024-10-27 02:00", "2024-10-27 02:30")
	expectError(t, autumn, berlin, 2, "occurs twice")
	expectError(t, timesFile("2024-03-31 01:59", "2024-03-31 02:00"), berlin, 3, "does not exist")

	berlin.InOrder = true
	expect(t, autumn, berlin, pointsAt("2024-10-27T00:00:00Z", "2024-10-27T00:30:00Z", "2024-10-27T01:00:00Z", "2024-10-27T01:30:00Z")...)
	expectError(t, autumn+"2024-10-27 02:15;1", berlin, 6, "not oldest first")
	expect(t, "item,time,value\na,2024-10-27 02:00,1\nb,2024-10-27 02:00,1\na,2024-10-27 02:00,1\n", berlin,
		"a 2024-10-27T00:00:00Z 1 0", "b 2024-10-27T00:00:00Z 1 0", "a 2024-10-27T01:00:00Z 1 0")
}

func TestWallClockGivesBackTheInstants(t *testing.T) {
	var zones []*time.Location
	for _, name := range []string{"Europe/Berlin", "America/New_York", "Australia/Lord_Howe", "Pacific/Apia", "-03:30", "UTC"} {
		zones = append(zones, zone(t, name))
	}
	rapid.Check(t, func(rt *rapid.T) {
		location := rapid.SampledFrom(zones).Draw(rt, "zone")
		at := time.Unix(rapid.Int64Range(0, 2e9).Draw(rt, "start"), 0).In(location)
		if _, change := at.ZoneBounds(); !change.IsZero() {
			at = change.Add(-30 * time.Hour)
		}
		var walls, instants []string
		for range 120 {
			walls, instants = append(walls, at.Format(time.DateTime)), append(instants, at.UTC().Format(time.RFC3339))
			at = at.Add(30 * time.Minute)
		}
		expect(t, timesFile(walls...), pointfile.Options{Zone: location, InOrder: true}, pointsAt(instants...)...)
	})
}

func TestUnknownZone(t *testing.T) {
	if _, err := pointfile.ParseZone("Europe/Atlantis"); err == nil {
		t.Error("no error")
	}
}
