package archive

import (
	"cmp"
	"encoding/binary"
	"math"
	"math/big"

	"penstock/pkg/vqt"
)

// sumScale keeps a sum finite even of the greatest floats, which some devices send for "no reading". It rounds only numbers below 1e-288.
const sumScale = 0x1p-64

// Summary sums up points. A point is usable unless its quality is bad, or its value null or NaN.
type Summary struct {
	// Count is the usable points. Uncertain and Numbers are among them, and Bad is all the others.
	Count, Uncertain, Numbers, Bad uint64
	// Sum, which is times sumScale, Min and Max are over the Numbers, which include bools. Of equal values, the earliest counts.
	Sum      float64
	Min, Max vqt.Point
	// First and Last are usable points of any type.
	First, Last vqt.Point
}

// Summarize sums up points that are in order of time.
func Summarize(b *vqt.Batch) (s Summary) {
	first, last, lowest, highest := -1, -1, -1, -1
	var low, high float64
	for i, t := range b.Types {
		x, numeric := number(t, b.Bits[i])
		if b.Qualities[i]&vqt.Bad != 0 || t == vqt.Null || math.IsNaN(x) {
			s.Bad++
			continue
		}
		if last = i; first < 0 {
			first = i
		}
		if s.Count++; b.Qualities[i]&vqt.Uncertain != 0 {
			s.Uncertain++
		}
		if !numeric {
			continue
		}
		s.Numbers, s.Sum = s.Numbers+1, s.Sum+x*sumScale
		if lowest < 0 || x < low || x == low && !exact(x) && compare(b.Value(i), b.Value(lowest)) < 0 {
			lowest, low = i, x
		}
		if highest < 0 || x > high || x == high && !exact(x) && compare(b.Value(i), b.Value(highest)) > 0 {
			highest, high = i, x
		}
	}
	if s.Count > 0 {
		s.First, s.Last = bare(b, first), bare(b, last)
	}
	if s.Numbers > 0 {
		s.Min, s.Max = bare(b, lowest), bare(b, highest)
	}
	return s
}

func bare(b *vqt.Batch, i int) vqt.Point {
	return vqt.Point{Value: b.Value(i), Quality: b.Qualities[i], Time: b.Times[i]}
}

// Mean is that of the numbers, of which there must be one. Rounding never takes it outside their range.
func (s *Summary) Mean() float64 {
	low, _ := number(s.Min.Value.Type, s.Min.Value.Bits)
	high, _ := number(s.Max.Value.Type, s.Max.Value.Bits)
	return min(max(s.Sum/float64(s.Numbers)/sumScale, low), high)
}

func number(t vqt.Type, bits uint64) (x float64, ok bool) {
	switch {
	case t.IsFloat():
		return math.Float64frombits(bits), true
	case t.IsSigned():
		return float64(int64(bits)), true
	case t.IsUnsigned() || t == vqt.Bool:
		return float64(bits), true
	}
	return 0, false
}

// exact reports whether x cannot be a rounded integer.
func exact(x float64) bool { return math.Abs(x) < 1<<53 }

// compare orders two numbers of any types, without rounding.
func compare(a, b vqt.Value) int {
	x, _ := number(a.Type, a.Bits)
	y, _ := number(b.Type, b.Bits)
	if x != y || exact(x) || a == b {
		return cmp.Compare(x, y)
	}
	return unrounded(a).Cmp(unrounded(b))
}

func unrounded(v vqt.Value) *big.Float {
	switch {
	case v.Type.IsFloat():
		return big.NewFloat(v.Float())
	case v.Type.IsSigned():
		return new(big.Float).SetInt64(v.Int())
	}
	return new(big.Float).SetUint64(v.Bits)
}

// summarizeFrom is the fewest points for which a stored summary is worth its bytes.
const summarizeFrom = 256

// AppendSummary codes that of a chunk's points, unless it would be large or of little use.
func AppendSummary(dst []byte, points *vqt.Batch) []byte {
	if points.Len() < summarizeFrom {
		return dst
	}
	return appendSummary(dst, points)
}

func appendSummary(dst []byte, points *vqt.Batch) []byte {
	s := Summarize(points)
	if s.First.Value.Type.HasData() || s.Last.Value.Type.HasData() {
		return dst
	}
	for _, n := range [...]uint64{s.Count, s.Uncertain, s.Numbers, s.Bad, math.Float64bits(s.Sum)} {
		dst = binary.AppendUvarint(dst, n)
	}
	for _, p := range s.shown() {
		for _, n := range [...]uint64{uint64(p.Value.Type), p.Value.Bits, uint64(p.Quality), uint64(p.Time - points.Times[0])} {
			dst = binary.AppendUvarint(dst, n)
		}
	}
	return dst
}

// shown lists the points that a summary has.
func (s *Summary) shown() []*vqt.Point {
	switch {
	case s.Numbers > 0:
		return []*vqt.Point{&s.First, &s.Last, &s.Min, &s.Max}
	case s.Count > 0:
		return []*vqt.Point{&s.First, &s.Last}
	}
	return nil
}

// summary gives nil unless the chunk has a whole one.
func (c Chunk) summary() *Summary {
	rest, whole := c.Summary, true
	next := func() uint64 {
		v, n := binary.Uvarint(rest)
		rest, whole = rest[max(n, 0):], whole && n > 0
		return v
	}
	s := &Summary{Count: next(), Uncertain: next(), Numbers: next(), Bad: next(), Sum: math.Float64frombits(next())}
	for _, p := range s.shown() {
		*p = vqt.Point{Value: vqt.Value{Type: vqt.Type(next()), Bits: next()}, Quality: uint32(next()), Time: c.From + int64(next())}
	}
	if !whole {
		return nil
	}
	return s
}
