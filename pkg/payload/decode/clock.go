package decode

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"penstock/pkg/payload"
	"penstock/pkg/payload/dotnet"
	"penstock/pkg/pointfile"
	"penstock/pkg/vqt"
)

const tick = 100 // nanoseconds

var errOutOfRange = errors.New("the time is outside the years 1678 to 2261")

// clock reads the times in one field.
type clock struct {
	// unit is the nanoseconds that a number counts, or 0 if its size tells.
	unit   int64
	format *dotnet.Format
	// zone is that of a text which names none, and may be nil.
	zone *time.Location
}

func newClock(timeType, format string, zone *time.Location) (c clock, err error) {
	c = clock{zone: zone, unit: map[string]int64{"unix": 1e9, "unix_ms": 1e6, "unix_us": 1e3, "unix_ns": 1, "ticks": tick}[timeType]}
	switch {
	case timeType == "custom":
		if c.format, err = dotnet.Parse(cmp.Or(format, payload.DefaultTimestampFormat)); err == nil && !c.format.HasDate() {
			err = errors.New("a time can be read only if its format has a year, a month and a day")
		}
	case format != "":
		err = errors.New("is only for a custom timestamp")
	}
	return c, err
}

// read gives nanoseconds since 1970. The message's own time settles an hour that occurs twice.
func (c *clock) read(v vqt.Value, near int64) (int64, error) {
	if v.Type == vqt.String && c.format == nil {
		if n, length := number(v.Data); length == len(v.Data) && length > 0 {
			v = n
		}
	}
	switch {
	case v.Type == vqt.DateTime:
		return v.Int(), nil
	case v.Type == vqt.String:
		return c.text(v.Data, near)
	case v.Type.IsSigned():
		return c.count(v.Int(), 0)
	case v.Type.IsFloat() && math.Abs(v.Float()) < 1<<63:
		// The fraction is taken as it prints, since the float's own has noise in it.
		_, digits, _ := strings.Cut(strconv.FormatFloat(v.Float(), 'f', -1, 64), ".")
		billionths, _ := strconv.ParseInt((digits + "000000000")[:9], 10, 64)
		return c.count(int64(v.Float()), int64(math.Copysign(float64(billionths), v.Float())))
	}
	return 0, fmt.Errorf("%.64s is not a time", vqt.AppendJSON(nil, v))
}

func (c *clock) count(n, billionths int64) (_ int64, err error) {
	unit := c.unit
	if unit == 0 {
		if unit = unitBySize(n); unit == 0 {
			return 0, fmt.Errorf("the size of the time %d does not tell its unit: name the type of the time", n)
		}
	}
	if unit == tick {
		n = max(n, 0) - payload.TicksAt1970
	}
	ns, err := scaled(n, unit)
	fraction := billionths * unit / 1e9
	if sum := ns + fraction; err == nil && sum < ns == (fraction < 0) {
		return sum, nil
	}
	return 0, errOutOfRange
}

// unitBySize holds for times from late 2001 on. A device's uptime has no such size, and is no time.
func unitBySize(n int64) int64 {
	for _, unit := range [...]int64{1e9, 1e6, 1e3, 1} {
		if n >= 1e18/unit && n/10 < 1e18/unit {
			return unit
		}
	}
	if n >= payload.TicksAt1970 {
		return tick
	}
	return 0
}

func scaled(n, unit int64) (int64, error) {
	if n > math.MaxInt64/unit || n < math.MinInt64/unit {
		return 0, errOutOfRange
	}
	return n * unit, nil
}

func (c *clock) text(text string, near int64) (int64, error) {
	when, zoned, err := c.parse(text)
	switch {
	case err != nil:
		return 0, err
	case zoned:
	case c.zone == nil:
		return 0, fmt.Errorf("the time %.64q has no zone: set members.time_zone", text)
	default:
		if when, zoned = inZone(when, c.zone, time.Unix(0, near)); !zoned {
			return 0, fmt.Errorf("%.64q does not exist in %s, as daylight saving skips that hour", text, c.zone)
		}
	}
	if !time.Unix(0, when.UnixNano()).Equal(when) {
		return 0, errOutOfRange
	}
	return when.UnixNano(), nil
}

func (c *clock) parse(text string) (_ time.Time, zoned bool, _ error) {
	if c.format != nil {
		return c.format.Read(text)
	}
	if when, err := time.Parse(time.RFC3339, text); err == nil {
		return when, true, nil
	}
	for _, zone := range [...]string{"", "Z07:00", "Z0700", "Z07"} {
		if when, err := time.Parse("2006-01-02T15:04:05"+zone, strings.Replace(text, " ", "T", 1)); err == nil {
			return when, zone != "", nil
		}
	}
	return time.Time{}, false, fmt.Errorf("%.64q is not a time such as 2026-03-01T08:00:00Z", text)
}

// inZone gives the instant at which a zone's clocks show a time, and of two the nearer.
func inZone(wall time.Time, zone *time.Location, near time.Time) (best time.Time, found bool) {
	for _, probe := range [...]time.Duration{-24 * time.Hour, 24 * time.Hour} {
		_, offset := wall.Add(probe).In(zone).Zone()
		when := wall.Add(-time.Duration(offset) * time.Second)
		if _, actual := when.In(zone).Zone(); actual == offset && (!found || when.Sub(near).Abs() < best.Sub(near).Abs()) {
			best, found = when, true
		}
	}
	return best, found
}

// quality reads a boolean, a status code or a word.
func quality(v vqt.Value) (uint32, error) {
	switch {
	case v.Type == vqt.Bool && v.Bits != 0:
		return vqt.Good, nil
	case v.Type == vqt.Bool:
		return vqt.Bad, nil
	case v.Type.IsSigned() && v.Bits <= math.MaxUint32:
		return uint32(v.Bits), nil
	}
	return pointfile.ParseQuality(string(spell(nil, v)))
}
