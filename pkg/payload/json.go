package payload

import (
	"penstock/pkg/vqt"
)

func appendKey(dst []byte, name string) []byte {
	return append(vqt.AppendJSON(dst, vqt.StringValue(name)), ':')
}

// closeJSON ends an array or object whose members were each written with a comma.
func closeJSON(dst []byte, bracket byte) []byte {
	if last := len(dst) - 1; dst[last] == ',' {
		dst = dst[:last]
	}
	return append(dst, bracket)
}
