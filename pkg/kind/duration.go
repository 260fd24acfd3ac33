package kind

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
)

// Day is what the unit d stands for, whatever daylight saving does.
const Day = 24 * time.Hour

// ParseDuration reads what time.ParseDuration does, with whole days ahead of it or alone: 90d, 1d12h.
func ParseDuration(text string) (time.Duration, error) {
	number, rest, found := strings.Cut(text, "d")
	if !found {
		return time.ParseDuration(text)
	}
	days, err := strconv.ParseUint(number, 10, 32)
	if err == nil && !strings.ContainsAny(rest, "+-") {
		var part time.Duration
		if part, err = time.ParseDuration("0h" + rest); err == nil && days <= uint64((math.MaxInt64-part)/Day) {
			return time.Duration(days)*Day + part, nil
		}
	}
	return 0, fmt.Errorf("%.60q is not a duration such as 90d or 1d12h, of at most 292 years", text)
}
