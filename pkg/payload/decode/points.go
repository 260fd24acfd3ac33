package decode

import (
	"fmt"

	"penstock/pkg/model"
	"penstock/pkg/vqt"
)

// Points gathers what decoders give. The zero value is ready, and several decoders may share one.
type Points struct {
	// Batch is the caller's to reset or exchange between messages. Its Items index Names.
	Batch vqt.Batch
	// Names are clean, full paths. They only grow, as a push stream demands.
	Names []string

	byPath map[string]uint64
}

// item gives a path's index. Only a new path is checked.
func (p *Points) item(path []byte, maxItems int) (uint64, error) {
	if index, known := p.byPath[string(path)]; known {
		return index, nil
	}
	name, err := model.Clean(string(path))
	switch {
	case err != nil:
		return 0, err
	case len(name) < len(path):
		return p.item([]byte(name), maxItems)
	case len(p.Names) >= maxItems:
		return 0, fmt.Errorf("%.200q would be one item more than max_items, which is %d", name, maxItems)
	case p.byPath == nil:
		p.byPath = map[string]uint64{}
	}
	p.byPath[name] = uint64(len(p.Names))
	p.Names = append(p.Names, name)
	return p.byPath[name], nil
}

// mark is how much Points held before a message.
type mark struct{ points, data, names int }

func (p *Points) mark() mark { return mark{p.Batch.Len(), len(p.Batch.Data), len(p.Names)} }

// revert leaves no trace of a message that failed.
func (p *Points) revert(to mark) {
	for _, name := range p.Names[to.names:] {
		delete(p.byPath, name)
	}
	b, n := &p.Batch, to.points
	clear(b.Data[to.data:])
	b.Items, b.Times, b.Qualities, b.Types, b.Bits = b.Items[:n], b.Times[:n], b.Qualities[:n], b.Types[:n], b.Bits[:n]
	b.Data, p.Names = b.Data[:to.data], p.Names[:to.names]
}
