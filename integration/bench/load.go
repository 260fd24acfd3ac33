package main

import (
	"fmt"
	"iter"
	"math"
	"math/rand/v2"
	"strconv"
)

// origin is the time of the first scan, in milliseconds: 2026-03-01T08:00:00Z.
const origin = 1_772_352_000_000

// load describes a simulated plant. The seed is fixed, so every side and every run gets the same points.
type load struct {
	items, perPush             int
	unrounded, mixed, jittered bool
	// quarters rounds floats so that their sum is the same in any order.
	quarters bool
	// only is the type of all values, unless they are mixed.
	only valueType
	// scansPerMs, if set, puts scans that close together in place of a second apart.
	scansPerMs int
}

const measuresOfPump = 5

type valueType int

const (
	floatValue valueType = iota
	intValue
	boolValue
	stringValue
	arrayValue
	mixedTypes = arrayValue
)

type point struct {
	item   int
	typ    valueType
	number float64 // for a string or an array, its length
	text   string
	array  []float64
	// ns is the part of the time below ms.
	ms, ns int64
}

func (l load) names() []string {
	measures := [measuresOfPump]string{"pressure", "flow", "temperature", "speed", "current"}
	names := make([]string, l.items)
	for i := range names {
		names[i] = fmt.Sprintf("site%d/line%d/pump%d/%s", i/1000+1, i/100%10+1, i/measuresOfPump%20+1, measures[i%measuresOfPump])
	}
	return names
}

// pushes gives the points of n pushes. It reuses the slice.
func (l load) pushes(n int) iter.Seq[[]point] {
	return func(yield func([]point) bool) {
		random := rand.New(rand.NewPCG(1, 2))
		levels := make([]float64, l.items)
		for i := range levels {
			levels[i] = 1000 * random.Float64()
		}
		points := make([]point, l.perPush)
		for push := range n {
			for i := range points {
				at := push*l.perPush + i
				p := point{item: at % l.items, ms: origin + int64(at/l.items)*1000}
				if scan := at / l.items; l.scansPerMs > 0 {
					p.ms, p.ns = origin+int64(scan/l.scansPerMs), int64(scan%l.scansPerMs*1e6/l.scansPerMs)
				}
				levels[p.item] += 0.1 * random.NormFloat64()
				l.setValue(&p, levels[p.item])
				if l.jittered {
					p.ms += random.Int64N(1000)
				}
				points[i] = p
			}
			if !yield(points) {
				return
			}
		}
	}
}

func (l load) setValue(p *point, level float64) {
	if p.typ = l.only; l.mixed {
		p.typ = valueType(p.item) % mixedTypes
	}
	switch {
	case p.typ == intValue:
		p.number = math.Round(level * 10)
	case p.typ == boolValue:
		p.number = float64(int(level) & 1)
	case p.typ == stringValue:
		p.text = "batch " + strconv.Itoa(int(level*10)) + " running"
		p.number = float64(len(p.text))
	case p.typ == arrayValue:
		p.array = make([]float64, 96+p.item%8)
		for i := range p.array {
			p.array[i] = math.Round(level*math.Sin(float64(i))*100) / 100
		}
		p.number = float64(len(p.array))
	case l.quarters:
		p.number = math.Round(level*4) / 4
	case l.unrounded:
		p.number = level
	default:
		p.number = math.Round(level*100) / 100
	}
}

// appendJSON completes an object, whose first member names the item.
func (p point) appendJSON(b []byte) []byte {
	b = append(b, `,"value":`...)
	switch p.typ {
	case boolValue:
		b = strconv.AppendBool(b, p.number == 1)
	case stringValue:
		b = strconv.AppendQuote(b, p.text)
	default:
		b = strconv.AppendFloat(b, p.number, 'f', -1, 64)
	}
	b = append(b, `,"quality":0,"time":`...)
	return append(strconv.AppendInt(b, p.ms, 10), '}')
}

// tally is a checksum that costs a script little. Every side adds in the same
// order, so the sums must agree bit for bit.
type tally struct {
	Count         int
	Values, Times float64
}

func (t *tally) add(value float64, ms int64) {
	t.Count++
	t.Values += value
	t.Times += float64(ms - origin)
}

func (l load) tally(pushes int) (t tally) {
	for points := range l.pushes(pushes) {
		for _, p := range points {
			t.add(p.number, p.ms)
		}
	}
	return t
}
