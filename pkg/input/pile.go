package input

import (
	"penstock/pkg/aside"
	"penstock/pkg/vqt"
)

// A pile's memory is reckoned by these, and it is full at pileSize or pileMessages.
// That lets a disk that takes 5 ms take 800,000 messages a second, and millions of points.
const (
	pileMessages = 4096
	pileSize     = 4 << 20
	messageSize  = 160
	pointSize    = 64
)

// pile is what gathers while the last one is being synced.
type pile struct {
	points   vqt.Batch
	names    []string
	parts    []part
	messages []Message
	skipped  uint64
	then     []func()
	// lostAt is when the connection was lost after all of the above, or 0.
	lostAt int64
	size   int
}

// part is the points of one message, or one point. Each owner takes all of its share of them, or none.
type part struct {
	end     int32 // in points; it starts where the one before ends
	message int32 // in messages, or -1
	refusal error
}

func (p *pile) full() bool {
	return p.size >= pileSize || len(p.messages) >= pileMessages || p.lostAt != 0
}

func (p *pile) addMessage(m *Message, points *vqt.Batch, refusal error) {
	if points.Len() == 1 {
		p.points.Append(points.At(0))
	} else {
		p.points.Extend(points)
	}
	p.parts = append(p.parts, part{int32(p.points.Len()), int32(len(p.messages)), refusal})
	p.messages = append(p.messages, *m)
	p.size += messageSize + len(m.Topic) + len(m.Key) + len(m.Payload) + points.Len()*pointSize + points.Size()
	for _, h := range m.Headers {
		p.size += len(h.Key) + len(h.Value)
	}
}

func (p *pile) addPoint(point vqt.Point) {
	var refusal error
	if point.Value.Type.HasData() {
		refusal = checkValue(point.Value)
	}
	p.points.Append(point)
	p.parts = append(p.parts, part{int32(p.points.Len()), -1, refusal})
	p.size += pointSize + len(point.Value.Data)
}

func (p *pile) start(part int) int {
	if part == 0 {
		return 0
	}
	return int(p.parts[part-1].end)
}

func (p *pile) inbound(part part) aside.Inbound {
	if part.message >= 0 {
		return p.messages[part.message].inbound()
	}
	point := p.points.At(int(part.end) - 1)
	return aside.Inbound{Item: p.names[point.Item], Point: point}
}

// reached gives how far each track has got once all the points are synced, or nil if some message is yet to be set aside.
func (p *pile) reached() (reached map[string]uint64) {
	last := ""
	for i := len(p.parts) - 1; i >= 0; i-- {
		part := &p.parts[i]
		if part.refusal != nil {
			return nil
		} else if part.message < 0 {
			continue
		}
		if m := &p.messages[part.message]; m.Track != last && m.Track != "" {
			if last = m.Track; reached == nil {
				reached = map[string]uint64{}
			}
			if reached[last] == 0 {
				reached[last] = uint64(m.Offset + 1)
			}
		}
	}
	return reached
}

func (p *pile) reset() {
	p.points.Reset()
	clear(p.parts)
	clear(p.messages)
	clear(p.then)
	*p = pile{points: p.points, parts: p.parts[:0], messages: p.messages[:0], then: p.then[:0]}
}
