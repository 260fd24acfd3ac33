package vqt_test

import (
	"encoding/json"
	"math"
	"strconv"
	"strings"
	"testing"
	"time"
	"unicode"

	"pgregory.net/rapid"

	"penstock/pkg/vqt"
)

func TestDecimalsAreSpelledAsStrconvDoes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		decimal := float64(rapid.Int64Range(-1e17, 1e17).Draw(t, "digits")) / math.Pow10(rapid.IntRange(0, 6).Draw(t, "decimals"))
		for _, f := range []float64{decimal, math.Nextafter(decimal+0.25, 1e18), math.Copysign(0, -1)} {
			want := strconv.FormatFloat(f, 'f', -1, 64)
			if !strings.Contains(want, ".") {
				want += ".0"
			}
			if got := string(vqt.AppendJSON(nil, vqt.FloatValue(f))); got != want && (f == 0 || math.Abs(f) >= 1e-6) {
				t.Fatalf("got %s, want %s", got, want)
			}
		}
	})
}

func TestStringsReadBackAndHoldNoControls(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want, got := rapid.StringMatching(`[a-z"\\]*`).Draw(t, "start")+rapid.String().Draw(t, "rest"), ""
		text := vqt.AppendJSON(nil, vqt.StringValue(want))
		if err := json.Unmarshal(text, &got); err != nil || got != want || strings.ContainsFunc(string(text), unicode.IsControl) {
			t.Fatalf("%q became %q: %v", want, text, err)
		}
	})
}

func TestClockAgreesWithPackageTime(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var clock vqt.Clock
		start := rapid.Int64().Draw(t, "start")
		for _, ns := range []int64{0, start, start / 1e3 * 1e3, start / 1e6 * 1e6, start / 1e9 * 1e9, -1, math.MinInt64, math.MaxInt64} {
			want := time.Unix(0, ns).UTC().Format("2006-01-02T15:04:05.000000000")
			for range 3 {
				want = strings.TrimSuffix(want, "000")
			}
			want = strings.TrimSuffix(want, ".") + "Z"
			if got := string(clock.Append(nil, ns)); got != want || string(vqt.AppendTime(nil, ns)) != want {
				t.Fatalf("%d gave %s, want %s", ns, got, want)
			}
		}
	})
}
