package pointfile_test

import (
	"strconv"
	"strings"
	"testing"

	"github.com/spf13/pflag"
	"pgregory.net/rapid"

	"penstock/pkg/pointfile"
	"penstock/pkg/vqt"
)

func withFlags(t *testing.T, args ...string) (options pointfile.Options) {
	t.Helper()
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	options.AddFlags(flags)
	if err := flags.Parse(args); err != nil {
		t.Fatal(err)
	}
	return options
}

func TestExportsOfManyProgramsAndCountries(t *testing.T) {
	for _, text := range []string{
		"Date;Heure;a\n13/03/2024;08:00:00;12,5",
		"Fecha;Hora;a\n13/03/2024;8:00:00 a. m.;12,5",
		"Datum;Tijd;a\n13-3-2024;08:00;12,5",
		"日付,時刻,a\n2024/03/13,8:00:00,12.5",
		"Date,Time,a,Quality\n2024-03-13 00:00:00,08:00:00,12.5,\"Good, Non-specific\"",
		"Horodatage;Variable;Valeur;Qualité\n13/03/2024 08:00;a;12,5;Bon",
		"Zeitstempel;Messstelle;Messwert;Qualität\n13.03.2024 08:00;a;12,5;Gut",
		"VarName;TimeString;VarValue;Time_ms\na;13.03.2024 08:00:00;12,5;45364333333,333",
		",table,_time,_value,_field,_measurement\n,0,2024-03-13T08:00:00Z,12.5,a,pump",
		"t_stamp,a\n1710316800000,12.5",
		"Date,14.03.2024 09:00 CET\nTime,09:00\n\ntime,a\n2024-03-13 08:00,12.5",
		"time,a\ntime,a\n2024-03-13 08:00,12.5\ntime,a",
		`{"item": "a", "value": 12.5, "time": 1710316800000000}`,
	} {
		expect(t, text, utc, "a 2024-03-13T08:00:00Z 12.5 0")
	}
	expect(t, "Zeit;a;b\n13.03.2024;WAHR;#WERT!", utc, "a 2024-03-13T00:00:00Z true 0", "b 2024-03-13T00:00:00Z null 80000000")
	expectError(t, `{"item": "a", "value": 1, "time": 1710316800.5}`, utc, 1, "if it is in seconds")
}

func TestUnknownHeadingsAreNotTakenForItems(t *testing.T) {
	expectError(t, "Tarih;Saat;a\n13.03.2024;08:00;1", utc, 2, `head the two "date" and "time"`)
	expectError(t, "time,device,value\n2024-03-13,pump,1", utc, 2, `column 2 ("device") may name the items`)
	const at = " 2024-03-13T00:00:00Z "
	expect(t, "date,a,ran\n2024-03-13,1,08:00", utc, "a"+at+"1 0", "ran"+at+`"08:00" 0`)
	expect(t, "time,limit,value,note\n2024-03-13,2,1,x", utc, "limit"+at+"2 0", "value"+at+"1 0", "note"+at+`"x" 0`)
}

func TestAZoneInTheHeading(t *testing.T) {
	for heading, want := range map[string]string{
		"Time (UTC)": "08:00", "time_utc": "08:00", "Time (UTC+01:00)": "07:00", "Date Time, GMT-05:00": "13:00", "Zeit [UTC + 2]": "06:00",
	} {
		expect(t, "a;"+heading+"\n1;2024-07-13 08:00", pointfile.Options{}, "a 2024-07-13T"+want+":00Z 1 0")
	}
	berlin := withFlags(t, "--timezone=Europe/Berlin")
	expect(t, "Time (UTC+01:00),a\n2024-07-13 08:00,1", berlin, "a 2024-07-13T06:00:00Z 1 0")
	expect(t, "Time (UTC),a\n2024-07-13 08:00,1", berlin, "a 2024-07-13T08:00:00Z 1 0")
	expectError(t, "Time (UTC+5.5),a\n2024-07-13 08:00,1", pointfile.Options{}, 2, "--timezone")
}

func TestTrendsSideBySideKeepTheirOwnTimes(t *testing.T) {
	const rows = "\n2024-03-01,1,2024-03-02,2\n,,2024-03-03,3"
	for header, names := range map[string][2]string{"Time,a,Time,b": {"a", "b"}, "a Time,a Y,b Time,b Y": {"a Y", "b Y"}} {
		expect(t, header+rows, utc, names[0]+" 2024-03-01T00:00:00Z 1 0", names[1]+" 2024-03-02T00:00:00Z 2 0", names[1]+" 2024-03-03T00:00:00Z 3 0")
	}
	const at = " 2024-03-01T00:00:00Z "
	expect(t, "Time,a,Run time,Run count\n2024-03-01,1,2,3", utc, "a"+at+"1 0", "Run time"+at+"2 0", "Run count"+at+"3 0")
}

func TestCodesOfOPCDA(t *testing.T) {
	const header, row, point = "item,time,value,quality", "\na,1710316800,1,", "a 2024-03-13T08:00:00Z 1 "
	expectError(t, header+row+"192"+row+"24", utc, 3, "--quality")
	expectError(t, header+row+"192"+row+"0", utc, 3, "--quality")
	expect(t, header+row+"24", withFlags(t, "--quality=opc-ua"), point+"18")
	for code, want := range map[string]string{"192": "0", "0": "80000000", "24": "80310000", "65": "40000000", "216": "960000", "good": "0"} {
		expect(t, header+row+code, withFlags(t, "--quality=opc-da"), point+want)
	}
	expectError(t, header+row+"0x80000000", withFlags(t, "--quality=opc-da"), 2, "no code of OPC DA")
}

func TestEncodings(t *testing.T) {
	const text, want = "time;\xb0C\n1710316800;1", "°C 2024-03-13T08:00:00Z 1 0"
	expectError(t, text, utc, 1, "--encoding")
	expectError(t, text, withFlags(t, "--encoding=utf-8"), 1, "not UTF-8")
	expect(t, text, withFlags(t, "--encoding=windows-1252"), want)
	expect(t, "\ufefftime;°C\n1710316800;1", withFlags(t, "--encoding=windows-1252"), want)
}

// The first row shows the mark, after which numbers take a shorter way.
func TestNumbersAreExactWithEitherMark(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		number := rapid.StringMatching(`[-+]?([0-9]{1,18}|[0-9]{1,10}\.[0-9]{0,9}|\.[0-9]{1,17})`).Draw(rt, "number")
		whole, err := strconv.ParseInt(number, 10, 64)
		want := vqt.IntValue(whole)
		if x, _ := strconv.ParseFloat(number, 64); err != nil {
			want = vqt.FloatValue(x)
		}
		for _, mark := range []string{".", ","} {
			text := strings.ReplaceAll("time;a\n1710316800;0.5\n1710316800;"+number, ".", mark)
			if got, err := readAll(pointfile.NewReader(strings.NewReader(text), utc)); err != nil || got.Value(1) != want {
				rt.Fatalf("%q gave %v, %v", text, got, err)
			}
		}
	})
}
