package payload

import (
	"cmp"

	"penstock/pkg/payload/dotnet"
	"penstock/pkg/schema"
	"penstock/pkg/vqt"
)

const (
	// DefaultTimestampFormat is that of a custom timestamp which names none.
	DefaultTimestampFormat = "yyyy-MM-dd HH:mm:ss.ffffff"
	// TicksAt1970 counts 100 ns from the year 1, as .NET does.
	TicksAt1970 = 621355968000000000
)

// floorDiv rounds towards the past, before 1970 too.
func floorDiv(ns, unit int64) int64 {
	if ns%unit < 0 {
		return ns/unit - 1
	}
	return ns / unit
}

func timeSource(m mapping, t *target, when func(p *point) int64) (source, error) {
	count := func(unit, zero int64) (source, error) {
		// A logical type says what its number means, which the rendering must not contradict.
		if b := t.find(shapeInstant); b != nil && (b.unit != unit || zero != 0) {
			return source{}, schema.Faultf(m.at+"render", "the field %s is a %s, not %s: leave the rendering out", m.Field, b.node.LogicalType, m.Render)
		}
		s := sourceOf(perStamp, vqt.Int64, func(p *point) vqt.Value { return vqt.IntValue(floorDiv(when(p), unit) + zero) })
		s.unit = unit
		return s, nil
	}
	spell := func(unit int64, write func(dst []byte, ns int64) []byte) (source, error) {
		var text []byte
		s := sourceOf(perStamp, vqt.String, func(p *point) vqt.Value {
			text = write(text[:0], when(p))
			return borrow(text)
		})
		s.unit = unit
		return s, nil
	}
	switch render := m.Render; {
	case render == asIs && t.find(shapeInstant) != nil:
		return count(t.find(shapeInstant).unit, 0)
	case render == "iso8601", render == asIs && t.find(shapeString) != nil:
		return spell(1, new(vqt.Clock).Append)
	case render == "unix_ms", render == asIs && t.find(shapeInt) == nil:
		return count(1e6, 0)
	case render == "unix":
		return count(1e9, 0)
	case render == "ticks":
		return count(100, TicksAt1970)
	case render == "custom":
		format, err := dotnet.Parse(cmp.Or(m.TimestampFormat, DefaultTimestampFormat))
		if err != nil {
			return source{}, schema.Faultf(m.at+"timestamp_format", "%w", err)
		}
		return spell(int64(format.Unit()), format.Append)
	}
	return source{}, schema.Faultf(m.at+"render", "the timestamp in %s (%s) needs iso8601, unix, unix_ms, ticks or custom", m.Field, t)
}
