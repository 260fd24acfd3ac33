package simulator

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strconv"

	"penstock/pkg/kind"
	"penstock/pkg/vqt"
)

// plant makes the values of each scan.
type plant struct {
	pattern string
	seed    int64
	random  *rand.Rand
	names   []string
	levels  []float64
	scans   int64
}

func newPlant(spec *kind.Simulator) *plant {
	p := &plant{pattern: spec.Pattern, seed: spec.Seed, random: rand.New(rand.NewPCG(uint64(spec.Seed), 0))}
	for i := range spec.Items {
		p.names = append(p.names, fmt.Sprintf("tag%0*d", len(strconv.Itoa(spec.Items)), i+1))
		p.levels = append(p.levels, 1000*p.random.Float64())
	}
	return p
}

func (p *plant) fits(spec *kind.Simulator) bool {
	return p != nil && p.pattern == spec.Pattern && p.seed == spec.Seed && len(p.names) == spec.Items
}

func (p *plant) scan(into *vqt.Batch, now int64) {
	for i := range p.names {
		into.Append(vqt.Point{Item: uint64(i), Value: p.value(i), Time: now})
	}
	p.scans++
}

func (p *plant) value(i int) vqt.Value {
	const scansPerWave, scansPerPhase = 60, 10
	pattern := p.pattern
	if pattern == "mixed" {
		pattern = [...]string{"walk", "sine", "counter", "switch", "phase"}[i%5]
	}
	switch pattern {
	case "sine":
		return reading(p.levels[i] + 10*math.Sin(p.levels[i]+2*math.Pi*float64(p.scans)/scansPerWave))
	case "counter":
		return vqt.IntValue(p.scans + 1)
	case "switch":
		return vqt.BoolValue(p.scans/scansPerPhase%2 == 0)
	case "phase":
		return vqt.StringValue([...]string{"filling", "heating", "draining"}[p.scans/scansPerPhase%3])
	}
	p.levels[i] += 0.1 * p.random.NormFloat64()
	return reading(p.levels[i])
}

// reading has two decimals, as an instrument's would.
func reading(f float64) vqt.Value { return vqt.FloatValue(math.Round(f*100) / 100) }
