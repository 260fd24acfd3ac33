package kind_test

import (
	"testing"
	"time"

	"penstock/pkg/kind"
)

func TestADurationMayStartWithDays(t *testing.T) {
	for text, want := range map[string]time.Duration{"90d": 2160 * time.Hour, "1d12h30m": 2190 * time.Minute, "0d": 0, "-5s": -5 * time.Second, "106751d": 106751 * kind.Day} {
		if got, err := kind.ParseDuration(text); err != nil || got != want {
			t.Errorf("%s is %v, %v", text, got, err)
		}
	}
	for _, text := range []string{"d", "1.5d", "-1d", "1d-1h", "1d5", "1d1d", "1h1d", "106752d", "106751d24h", "90days"} {
		if got, err := kind.ParseDuration(text); err == nil {
			t.Errorf("%s is %v", text, got)
		}
	}
}
