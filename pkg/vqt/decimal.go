package vqt

import "math"

// Sensors give decimals, which as integers need far fewer bits than as floats.
const maxDecimals = 15

// toDecimal gives the integer from which fromDecimal restores the float exactly, if there is one.
func toDecimal(t Type, floatBits uint64, scale float64) (n int64, ok bool) {
	// The sum's low bits are the nearest integer, below 2^51. Any other guess fails the check, or is as good.
	const rounder = 3 << 51
	n = int64(math.Float64bits(math.Float64frombits(floatBits)*scale+rounder) - math.Float64bits(rounder))
	return n, fromDecimal(t, n, scale) == floatBits
}

func fromDecimal(t Type, n int64, scale float64) uint64 {
	f := float64(n) / scale
	if t == Float32 {
		f = float64(float32(f))
	}
	return math.Float64bits(f)
}

// chooseDecimals picks, from a sample, the number of decimals that stores the batch's floats smallest.
func chooseDecimals(b *Batch) (best int) {
	const samples, bitsPerDecimal, bitsPerFloat = 32, 3, 52
	var needing [maxDecimals + 1]int
	sampled := 0
	for i := 0; i < b.Len(); i += b.Len()/samples | 1 {
		if !b.Types[i].IsFloat() {
			continue
		}
		sampled++
		for decimals := range needing {
			if _, ok := toDecimal(b.Types[i], b.Bits[i], math.Pow10(decimals)); ok {
				needing[decimals]++
				break
			}
		}
	}
	fitting, least := 0, math.MaxInt
	for decimals, count := range needing {
		fitting += count
		if cost := fitting*decimals*bitsPerDecimal + (sampled-fitting)*bitsPerFloat; cost < least {
			best, least = decimals, cost
		}
	}
	return best
}
