package kind

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
)

// Size is a number of bytes.
type Size int64

// ParseSize reads plain bytes, or a number with a unit such as 16MiB or 1.5GB.
func ParseSize(text string) (Size, error) {
	n, err := humanize.ParseBytes(text)
	// A comma could group digits or start a fraction.
	if err != nil || n > math.MaxInt64 || strings.Contains(text, ",") {
		return 0, fmt.Errorf("%q is not a size such as 16MiB", text)
	}
	return Size(n), nil
}

// String uses the largest unit that leaves a whole number.
func (s Size) String() string {
	unit := ""
	for _, next := range []string{"KiB", "MiB", "GiB", "TiB"} {
		if s == 0 || s%1024 != 0 {
			break
		}
		s, unit = s/1024, next
	}
	return strconv.FormatInt(int64(s), 10) + unit
}
