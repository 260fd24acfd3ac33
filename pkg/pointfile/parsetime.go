package pointfile

import "time"

// ParseTime reads one time as a file may spell it. The zone, which may be nil, is that of a time that gives none.
func ParseTime(text string, zone *time.Location) (ns int64, err error) {
	c := newClock(Options{Zone: zone})
	return c.read(text, noItem)
}
