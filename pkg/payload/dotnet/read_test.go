package dotnet_test

import (
	"testing"
	"time"

	"pgregory.net/rapid"

	"penstock/pkg/payload/dotnet"
)

func TestReadUndoesAppend(t *testing.T) {
	for _, text := range []string{
		"o", "s", "u", "R", "F", "g", "D", "yyyyMMddHHmmssfffffffff", "d.M.yy h:m:s t", "yyyy-MM-dd HH:mm:ss.FFFFFF zzz", "MMM d, yyyyy gg hh:mm tt z",
	} {
		format, err := dotnet.Parse(text)
		if err != nil || !format.HasDate() {
			t.Fatalf("%s: %v", text, err)
		}
		rapid.Check(t, func(t *rapid.T) {
			when := time.Unix(rapid.Int64Range(-6e8, 2.5e9).Draw(t, "seconds"), rapid.SampledFrom([]int64{0, 5e8, 123456789}).Draw(t, "ns"))
			written := string(format.Append(nil, when.UnixNano()))
			if got, _, err := format.Read(written); err != nil || !got.Equal(when.Truncate(format.Unit())) {
				t.Fatalf("%s: %s gives %v, %v", text, written, got, err)
			}
		})
	}
}

func TestReadTakesZonesAndRefusesTheRest(t *testing.T) {
	format, _ := dotnet.Parse("yyyy-MM-dd HH:mmK")
	if got, zoned, err := format.Read("2024-01-02 03:04-01:30"); err != nil || !zoned || got.Format(time.DateTime) != "2024-01-02 04:34:00" {
		t.Errorf("got %v, %t, %v", got, zoned, err)
	}
	for _, text := range []string{"", "2024-02-30 03:04", "2024-13-01 03:04", "2024-01-02 24:00", "2024-01-02 03:60", "2024-01-02 03:04 ", "24-01-02 03:04"} {
		if got, _, err := format.Read(text); err == nil {
			t.Errorf("%q gives %v", text, got)
		}
	}
}
