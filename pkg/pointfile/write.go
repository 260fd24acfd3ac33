package pointfile

import (
	"math"
	"strconv"

	"penstock/pkg/vqt"
)

// AppendJSON appends a point's JSON form, with no line end. It reads back as
// the same point: "type" is there whenever the value's spelling does not tell it.
func AppendJSON(dst []byte, item string, p vqt.Point) []byte {
	dst = vqt.AppendJSON(append(dst, `{"item":`...), vqt.StringValue(item))
	dst = vqt.AppendJSON(append(dst, `,"value":`...), p.Value)
	dst = strconv.AppendUint(append(dst, `,"quality":`...), uint64(p.Quality), 10)
	dst = append(vqt.AppendTime(append(dst, `,"time":"`...), p.Time), '"')
	if !showsType(p.Value) {
		dst = vqt.AppendJSON(append(dst, `,"type":`...), vqt.StringValue(p.Value.Type.String()))
	}
	return append(dst, '}')
}

func showsType(v vqt.Value) bool {
	switch v.Type {
	case vqt.Null, vqt.Bool, vqt.Int64, vqt.String:
		return true
	case vqt.Float64:
		return !math.IsNaN(v.Float()) && !math.IsInf(v.Float(), 0)
	}
	return false
}
