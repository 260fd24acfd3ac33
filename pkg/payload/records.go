package payload

import "penstock/pkg/kind"

// records packs the formats that a schema describes: each point is one record,
// alone or in an envelope.
type records struct {
	template *template
	framer   *framer
	batched  bool
	// The envelope.
	opening, between, closing []byte
}

func (e *Encoder) useRecords(encoding string) (err error) {
	if e.layout, err = newLayout(e.settings); err != nil {
		return err
	}
	if e.framer, err = newFramer(encoding, e.settings.Subject, e.layout); err != nil {
		return err
	}
	asJSON := encoding == kind.EncodingJSON
	r := &records{framer: e.framer}
	if r.template, e.unit, err = compile(e.layout, asJSON); err != nil {
		return err
	}
	if name := e.layout.envelope; name != "" {
		r.batched = e.settings.Batched
		r.opening, r.between, r.closing = []byte(oneElement), []byte(oneElement), []byte(noMoreElements)
		if asJSON {
			r.opening, r.between, r.closing = append(appendKey([]byte("{"), name), '['), []byte(","), []byte("]}")
		}
	}
	e.packer, e.batched = r, r.batched
	return nil
}

func (r *records) add(out *Output, p *point) error {
	if out.first != nil && (!r.batched || !out.admits(p.item)) {
		r.flush(out)
	}
	buffer := out.buffer
	if out.first == nil {
		buffer = append(append(buffer, r.framer.header(p.item.Topic)...), r.opening...)
	} else {
		buffer = append(buffer, r.between[0])
	}
	if p.item.preparedBy != r {
		p.item.preparedBy = r
		r.template.prepare(p)
	}
	buffer, err := r.template.append(buffer, p)
	if err != nil {
		return err
	}
	if size := len(buffer) - out.start + len(r.closing); size > out.limit(p.item) {
		if out.first == nil {
			return out.tooLarge(p.item, size)
		}
		r.flush(out)
		return r.add(out, p)
	}
	out.buffer = buffer
	out.include(p)
	return nil
}

func (r *records) flush(out *Output) {
	if out.first != nil {
		out.buffer = append(out.buffer, r.closing...)
		out.emit()
	}
}
