package dotnet_test

import (
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"penstock/pkg/payload/dotnet"
)

func TestFormats(t *testing.T) {
	when := time.Date(2009, 6, 5, 13, 4, 9, 61_700_950, time.UTC).UnixNano()
	for format, want := range map[string]string{
		"yyyy-MM-dd HH:mm:ss.ffffff":    "2009-06-05 13:04:09.061700",
		"y yy yyy yyyyy":                "9 09 2009 02009",
		"M MM MMM MMMM d dd ddd dddd":   "6 06 Jun June 5 05 Fri Friday",
		"h hh H HHH m mm s ss t tt":     "1 01 13 13 4 04 9 09 P PM",
		"f ff fffffff fffffffff":        "0 06 0617009 061700950",
		"ss.F|ss.FFFFFF|ss.FFFFFFF":     "09|09.0617|09.0617009",
		"z zz zzz K g":                  "+0 +00 +00:00 Z A.D.",
		`'day\'s' "yy" \d dd/MM é年 T Z`: "day's yy d 05/06 é年 T Z",
		"%d":                            "5",
		"o":                             "2009-06-05T13:04:09.0617009Z",
		"s":                             "2009-06-05T13:04:09",
		"u":                             "2009-06-05 13:04:09Z",
		"R":                             "Fri, 05 Jun 2009 13:04:09 GMT",
		"G":                             "06/05/2009 13:04:09",
	} {
		f, err := dotnet.Parse(format)
		if err != nil {
			t.Fatal(err)
		}
		if got := string(f.Append(nil, when)); got != want {
			t.Errorf("%s gave %q; want %q", format, got, want)
		}
	}
}

func TestRefusals(t *testing.T) {
	for _, format := range []string{"", "h", "ss.ffffffffff", "yy 'open", `yy\`, "yy%", "%%", "2006-01-02", strings.Repeat("y", 257)} {
		if _, err := dotnet.Parse(format); err == nil {
			t.Errorf("%q was accepted", format)
		}
	}
}

func TestUnit(t *testing.T) {
	for format, want := range map[string]time.Duration{"d": 24 * time.Hour, "t": time.Minute, "s": time.Second, "ss.FFF": time.Millisecond, "o": 100} {
		if f, err := dotnet.Parse(format); err != nil || f.Unit() != want {
			t.Errorf("%s: %v, %v; want %v", format, f, err, want)
		}
	}
}

func TestAgreesWithGo(t *testing.T) {
	f, err := dotnet.Parse("ddd MMMM d yyyy hh:mm:ss.FFFFFFFFF tt HH fff")
	if err != nil {
		t.Fatal(err)
	}
	rapid.Check(t, func(t *rapid.T) {
		when := time.Unix(0, rapid.Int64().Draw(t, "ns")).UTC()
		want := when.Format("Mon January 2 2006 03:04:05.999999999 PM 15 ") + when.Format(".000")[1:]
		if got := string(f.Append(nil, when.UnixNano())); got != want {
			t.Fatalf("got %q; want %q", got, want)
		}
	})
}
