package payload

import (
	"math"
	"strconv"

	"penstock/pkg/pointfile"
	"penstock/pkg/vqt"
)

// appendJSON writes what pointfile.AppendValue does, and the commonest values sooner.
func appendJSON(dst []byte, v vqt.Value) []byte {
	switch {
	case v.Type == vqt.Float64:
		// No two decimals of up to 15 digits are the same float, so one that matches is the shortest.
		size := math.Abs(v.Float())
		if millionths := int64(size*1e6 + 0.5); size < 1e9 && float64(millionths)/1e6 == size {
			if math.Signbit(v.Float()) {
				dst = append(dst, '-')
			}
			return appendMillionths(dst, uint64(millionths))
		}
	case v.Type == vqt.String && needsNoEscape(v.Data):
		return append(append(append(dst, '"'), v.Data...), '"')
	}
	return pointfile.AppendValue(dst, v)
}

func appendMillionths(dst []byte, n uint64) []byte {
	dst = append(strconv.AppendUint(dst, n/1e6, 10), '.')
	for rest := uint32(n % 1e6); ; {
		dst, rest = append(dst, '0'+byte(rest/1e5)), rest%1e5*10
		if rest == 0 {
			return dst
		}
	}
}

func needsNoEscape(text string) bool {
	for _, c := range []byte(text) {
		if c < ' ' || c > '~' || c == '"' || c == '\\' {
			return false
		}
	}
	return true
}

func appendKey(dst []byte, name string) []byte {
	return append(appendJSON(dst, vqt.StringValue(name)), ':')
}

// closeJSON ends an array or object whose members were each written with a comma.
func closeJSON(dst []byte, bracket byte) []byte {
	if last := len(dst) - 1; dst[last] == ',' {
		dst = dst[:last]
	}
	return append(dst, bracket)
}
