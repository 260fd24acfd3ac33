package decode

import (
	"strings"

	"penstock/pkg/vqt"
)

// verbatim reads the default JSON format where it is spelled just as a publisher writes it, in a fraction of
// the time that a tree takes. It gives up on anything else, faults too, and the tree then decides.
type verbatim struct {
	*layout
	// The texts before the records and before each field. That of a field which is left out is empty.
	open, beforeID, beforeValue, beforeQuality, beforeTime string
	// lastStamp is the JSON of lastTime, which the points of a scan share.
	lastStamp []byte
	lastTime  int64
}

// newVerbatim gives nil for an id in several parts.
func newVerbatim(l *layout) *verbatim {
	if len(l.ids) > 1 {
		return nil
	}
	key := func(before string, f field, after string) string {
		if f == nil {
			return ""
		}
		return before + string(vqt.AppendJSON(nil, vqt.StringValue(f[0]))) + ":" + after
	}
	return &verbatim{
		layout: l, open: key("{", l.envelope, "["), beforeID: key("{", l.ids[0], `"`), beforeValue: key(`",`, l.value, ""),
		beforeQuality: key(",", l.quality, ""), beforeTime: key(",", l.time, ""),
	}
}

// read may have added points even if it fails.
func (v *verbatim) read(d *Decoder, text string) bool {
	text, ok := strings.CutPrefix(text, v.open)
	for base := len(d.path); ok; text, ok = strings.CutPrefix(text, "},") {
		text, ok = v.record(d, text)
		if d.path = d.path[:base]; !ok || text == "}]}" {
			return ok
		}
	}
	return false
}

func (v *verbatim) record(d *Decoder, text string) (rest string, ok bool) {
	p := vqt.Point{Time: d.now}
	text, ok = strings.CutPrefix(text, v.beforeID)
	end := strings.IndexByte(text, '"')
	if !ok || end < 0 || strings.IndexByte(text[:end], '\\') >= 0 {
		return "", false
	}
	d.appendID(text[:end]) // the check of a new path finds what else JSON forbids in a string
	if p.Value, text, ok = valueAfter(v.beforeValue, text[end:]); !ok {
		return "", false
	}
	if p.Value.Type == vqt.String {
		p.Value, _ = retype(p.Value, vqt.Null, 1) // with no type to reach, it cannot fail
	}
	if v.beforeQuality != "" {
		var given vqt.Value
		var err error
		if given, text, ok = valueAfter(v.beforeQuality, text); !ok {
			return "", false
		}
		if p.Quality, err = quality(given); err != nil {
			return "", false
		}
	}
	if v.beforeTime != "" {
		if text, ok = v.stamp(text); !ok {
			return "", false
		}
		p.Time = v.lastTime
	}
	return text, d.add(p) == nil
}

// stamp sets lastTime. A publisher's times are in UTC, so they do not depend on the message's.
func (v *verbatim) stamp(text string) (rest string, ok bool) {
	if rest, ok = strings.CutPrefix(text, borrow(v.lastStamp)); ok && len(v.lastStamp) > 0 && strings.HasPrefix(rest, "}") {
		return rest, true
	}
	given, rest, ok := valueAfter(v.beforeTime, text)
	if !ok {
		return "", false
	}
	ns, err := v.clock.read(given, 0)
	if err == nil {
		v.lastStamp, v.lastTime = append(v.lastStamp[:0], text[:len(text)-len(rest)]...), ns
	}
	return rest, err == nil
}

// valueAfter reads a string, number or word that follows a key.
func valueAfter(key, text string) (v vqt.Value, rest string, ok bool) {
	if text, ok = strings.CutPrefix(text, key); ok && strings.HasPrefix(text, `"`) {
		r := jsonReader{text: text}
		content, err := r.quoted()
		return vqt.StringValue(content), text[r.at:], err == nil
	}
	v, length := literal(text)
	return v, text[length:], ok && length > 0
}
