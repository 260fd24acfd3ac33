package payload

import "encoding/binary"

// scope is what a piece of a record depends on, and so how long its bytes keep.
type scope uint8

const (
	fixed    scope = iota
	perItem        // kept in the Item
	perStamp       // kept while the time, the quality and the clock stay, as they do in a scan
	perPoint
)

// step appends a piece of a record.
type step func(dst []byte, p *point) ([]byte, error)

// template writes one record. Neighbouring steps of a scope form a part, so that
// most of a record is a few copies of bytes that were written before.
type template struct{ parts []part }

type part struct {
	scope scope
	steps []step

	kept  []byte
	stamp stamp // that kept was written for
	valid bool
}

type stamp struct {
	time, now int64
	quality   uint32
}

func (t *template) add(s scope, next step) {
	if n := len(t.parts); n > 0 {
		last := &t.parts[n-1]
		if wider := max(s, last.scope); s == last.scope || min(s, last.scope) == fixed && wider != perPoint {
			last.scope, last.steps = wider, append(last.steps, next)
			return
		}
	}
	t.parts = append(t.parts, part{scope: s, steps: []step{next}})
}

func (t *template) literal(text string) {
	if text != "" {
		t.add(fixed, func(dst []byte, _ *point) ([]byte, error) { return append(dst, text...), nil })
	}
}

func (pt *part) append(dst []byte, p *point) (_ []byte, err error) {
	for _, next := range pt.steps {
		if dst, err = next(dst, p); err != nil {
			return nil, err
		}
	}
	return dst, nil
}

// prepare writes the item's parts into it, each after its length.
func (t *template) prepare(p *point) {
	var constants []byte
	p.item.fault = nil
	for i := range t.parts {
		if pt := &t.parts[i]; pt.scope == perItem {
			if pt.kept, p.item.fault = pt.append(pt.kept[:0], p); p.item.fault != nil {
				return
			}
			constants = append(binary.LittleEndian.AppendUint32(constants, uint32(len(pt.kept))), pt.kept...)
		}
	}
	p.item.constants = constants
}

// append writes the record of a point whose item is prepared.
func (t *template) append(dst []byte, p *point) (_ []byte, err error) {
	if p.item.fault != nil {
		return nil, p.item.fault
	}
	constants := p.item.constants
	for i := range t.parts {
		switch pt := &t.parts[i]; pt.scope {
		case perItem:
			end := 4 + binary.LittleEndian.Uint32(constants)
			dst, constants = append(dst, constants[4:end]...), constants[end:]
		case perPoint:
			if dst, err = pt.append(dst, p); err != nil {
				return nil, err
			}
		default:
			if now := (stamp{p.time, p.now, p.quality}); !pt.valid || pt.scope == perStamp && pt.stamp != now {
				pt.kept, err = pt.append(pt.kept[:0], p)
				if pt.stamp, pt.valid = now, err == nil; err != nil {
					return nil, err
				}
			}
			dst = append(dst, pt.kept...)
		}
	}
	return dst, nil
}
