package pointfile

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
)

// noItem is the item of a time that belongs to no sequence of rows.
const noItem = math.MaxUint64

// clock reads the times of one file.
type clock struct {
	zone    zone
	inOrder bool
	dates   dates
	// lastText reads as last. Neighbouring rows often share their time.
	lastText string
	last     int64
	// repeated holds each item's latest time in an hour that occurs twice.
	repeated map[uint64]int64
}

func newClock(o Options) clock {
	return clock{zone: zone{location: o.Zone}, inOrder: o.InOrder, dates: newDates(o), repeated: map[uint64]int64{}}
}

func isDate(cell string) bool {
	_, ok := parseStamp(cell)
	return ok && formOf(cell) == notNumber
}

// isDay reports whether a cell has a date alone.
func isDay(cell string) bool {
	s := scanner{rest: cell}
	s.date(new(stamp))
	return !s.bad && s.rest == ""
}

func isTimeOfDay(cell string) bool {
	s, t := scanner{rest: cell}, stamp{}
	if s.digitsAhead() > 2 {
		return false
	}
	s.timeOfDay(&t)
	s.zone(&t)
	return !s.bad && s.rest == ""
}

func isTime(cell string) bool {
	_, ok := epochUnit(cell)
	return ok || isDate(cell)
}

// read gives the nanoseconds since 1970 of a time in a row of an item.
func (c *clock) read(text string, item uint64) (int64, error) {
	if text == "" {
		return 0, errors.New("the time is empty: fill it in, or delete the row if it holds units or totals")
	}
	if text == c.lastText {
		return c.last, nil
	}
	first, second, err := c.instants(text)
	if err != nil {
		return 0, err
	}
	if first == second {
		c.lastText, c.last = text, first
		return first, nil
	}
	if !c.inOrder || item == noItem {
		return 0, fmt.Errorf("%q occurs twice in %s, as daylight saving ends: add an offset, or pass --in-order if each item's rows are oldest first", text, c.zone.location)
	}
	latest, seen := c.repeated[item]
	if seen && latest >= first {
		if first = second; latest >= second {
			return 0, fmt.Errorf("%q occurs twice in %s, as daylight saving ends, and the rows around it are not oldest first: add an offset", text, c.zone.location)
		}
	}
	c.repeated[item] = first
	return first, nil
}

// instants gives what a text can mean: one instant twice, or the two passes of
// a repeated hour.
func (c *clock) instants(text string) (first, second int64, err error) {
	if unit, ok := epochUnit(text); ok {
		first, err = ParseEpoch(strings.Replace(text, ",", ".", 1), unit)
		return first, first, err
	}
	t, ok := parseStamp(text)
	if !ok {
		return 0, 0, unreadableTime(text)
	}
	if t.mark != 0 || t.shortYear {
		if err := c.dates.arrange(&t, text); err != nil {
			return 0, 0, err
		}
	}
	wall, ok := t.wall()
	switch {
	case !ok:
		return 0, 0, fmt.Errorf("%q is no date and time in the calendar", text)
	case t.zoned:
		first, second = wall-int64(t.offset), wall-int64(t.offset)
	case c.zone.location == nil:
		return 0, 0, fmt.Errorf("the time %q has no zone: pass --timezone, such as UTC or Europe/Berlin", text)
	default:
		if first, second, ok = c.zone.instants(wall); !ok {
			return 0, 0, fmt.Errorf("%q does not exist in %s, as daylight saving skips that hour: check --timezone", text, c.zone.location)
		}
	}
	// The exact bounds are those of int64 nanoseconds.
	if at := time.Unix(first, int64(t.nano)); !time.Unix(0, at.UnixNano()).Equal(at) {
		return 0, 0, outOfRange(text)
	}
	return first*1e9 + int64(t.nano), second*1e9 + int64(t.nano), nil
}

func unreadableTime(text string) error {
	if formOf(text) != notNumber {
		return fmt.Errorf("the time %.60q is not an epoch time of 10, 13, 16 or 19 digits: if it is a spreadsheet's day number, format the column as dates", text)
	}
	return fmt.Errorf("%.60q is not a time: write it as in 2026-03-01T08:00:00Z", text)
}

func outOfRange(text string) error {
	return fmt.Errorf("the time %.60q is outside the years 1678 to 2261", text)
}

// A unit of epoch time is given by the decimals that it takes to reach nanoseconds.
const milliseconds = 6

// epochUnit tells seconds, milliseconds, microseconds and nanoseconds apart by
// their length, which holds for times from late 2001 on.
func epochUnit(text string) (unit int, ok bool) {
	whole, rest := leadingDigits(text)
	if rest != "" && (rest[0] == '.' || rest[0] == ',') {
		_, rest = leadingDigits(rest[1:])
	}
	unit = 19 - len(whole)
	return unit, rest == "" && unit >= 0 && unit <= 9 && unit%3 == 0
}

// ParseEpoch gives the nanoseconds of a time since 1970, whose unit is 10^unit of them.
// It shifts digits rather than multiplying, so that no float rounds them.
func ParseEpoch(text string, unit int) (int64, error) {
	if formOf(text) == notNumber {
		return 0, unreadableTime(text)
	}
	plain := text
	if strings.ContainsAny(text, "eE") {
		f, _ := strconv.ParseFloat(text, 64) // an infinity fails below
		plain = strconv.FormatFloat(f, 'f', -1, 64)
	}
	whole, fraction, _ := strings.Cut(plain, ".")
	ns, err := strconv.ParseInt(whole+(fraction + "000000000")[:unit], 10, 64)
	if err != nil {
		return 0, outOfRange(text)
	}
	return ns, nil
}

// ParseTime reads one time as a file may spell it. The zone, which may be nil, is that of a time that gives none.
func ParseTime(text string, zone *time.Location) (ns int64, err error) {
	c := newClock(Options{Zone: zone})
	return c.read(text, noItem)
}
