package pointfile

import (
	"fmt"
	"math"
	"time"
	_ "time/tzdata" // Windows and small containers have no zone database.
)

// ParseZone reads a name such as Europe/Berlin, UTC or Local, or an offset such as +01:00.
func ParseZone(name string) (*time.Location, error) {
	var t stamp
	s := scanner{rest: name}
	if s.zone(&t); t.zoned && !s.bad && s.rest == "" {
		return time.FixedZone(name, t.offset), nil
	}
	location, err := time.LoadLocation(name)
	if err != nil {
		return nil, fmt.Errorf("unknown time zone %q: use a name such as Europe/Berlin or UTC, or an offset such as +01:00", name)
	}
	return location, nil
}

// day is longer than any zone's offset, in seconds.
const day = 24 * 60 * 60

// zone turns the readings of a wall clock into instants, both in seconds.
type zone struct {
	location *time.Location
	// Readings from from up to to are far from any change, and have this offset.
	from, to, offset int64
}

// instants gives the first and last instant with a reading, and false if there is none.
func (z *zone) instants(wall int64) (first, last int64, ok bool) {
	if wall >= z.from && wall < z.to {
		return wall - z.offset, wall - z.offset, true
	}
	start, end := time.Unix(wall, 0).In(z.location).ZoneBounds()
	z.from, z.to, z.offset = start.Unix()+day, end.Unix()-day, z.offsetAt(wall)
	if end.IsZero() {
		z.to = math.MaxInt64
	}
	for _, offset := range [...]int64{z.offsetAt(wall - day), z.offset, z.offsetAt(wall + day)} {
		if at := wall - offset; z.offsetAt(at) == offset {
			if last = at; !ok {
				first, ok = at, true
			}
		}
	}
	return first, last, ok
}

func (z *zone) offsetAt(instant int64) int64 {
	_, offset := time.Unix(instant, 0).In(z.location).Zone()
	return int64(offset)
}
