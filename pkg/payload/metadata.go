package payload

import (
	"maps"
	"slices"
	"strconv"

	"penstock/pkg/schema"
	"penstock/pkg/vqt"
)

// The entries that keep what a boolean quality and a time in milliseconds lose.
const (
	QualityEntry = "penstock.quality"
	TimeEntry    = "penstock.time"
)

// metadata fills a map of strings with the item's custom properties and the entries above.
func (c *compiler) metadata(t *target, m mapping) error {
	i := slices.IndexFunc(t.branches, func(b *branch) bool { return b.node.Type == "map" })
	if i < 0 || m.Render != asIs || newTarget(t.branches[i].node.Values, c.json).find(shapeString) == nil {
		return schema.Faultf(m.at+"source", "metadata takes no rendering, and needs a map of strings; the field %s is %s", m.Field, t)
	}
	values := newTarget(t.branches[i].node.Values, c.json).find(shapeString)
	entry := func(dst []byte, key, text string) []byte {
		if c.json {
			return append(vqt.AppendJSON(appendKey(dst, key), vqt.StringValue(text)), ',')
		}
		return appendCounted(append(appendCounted(append(dst, oneElement...), key), values.prefix...), text)
	}
	c.hasMetadata = true
	c.syntax("{", t.branches[i].prefix)
	c.add(perItem, func(dst []byte, p *point) ([]byte, error) {
		properties := p.item.spec().Custom.Properties
		for _, key := range slices.Sorted(maps.Keys(properties)) {
			if key != QualityEntry && key != TimeEntry {
				dst = entry(dst, key, properties[key])
			}
		}
		return dst, nil
	})
	var text []byte
	var iso vqt.Clock
	c.add(perStamp, func(dst []byte, p *point) ([]byte, error) {
		if p.quality != vqt.Good {
			text = strconv.AppendUint(text[:0], uint64(p.quality), 10)
			dst = entry(dst, QualityEntry, borrow(text).Data)
		}
		if p.time%1e6 != 0 {
			text = iso.Append(text[:0], p.time)
			dst = entry(dst, TimeEntry, borrow(text).Data)
		}
		return dst, nil
	})
	if c.json {
		c.add(perPoint, func(dst []byte, _ *point) ([]byte, error) { return closeJSON(dst, '}'), nil })
	} else {
		c.literal(noMoreElements)
	}
	return nil
}
