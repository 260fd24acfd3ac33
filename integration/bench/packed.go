package main

import (
	"encoding/binary"
	"math"
)

// packedSize is a point's item, quality, value and time.
const packedSize = 4 + 4 + 8 + 8

// packedArrays prepares a message for each push, in a form that costs next to nothing to decode.
func packedArrays(j *job) (messages [][]byte) {
	for points := range j.pushes(j.total) {
		b := make([]byte, 0, packedSize*len(points))
		for _, p := range points {
			b = binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint32(b, uint32(p.item)), 0)
			b = binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(b, math.Float64bits(p.number)), uint64(p.ms))
		}
		messages = append(messages, b)
	}
	return messages
}

func unpack(message []byte, t *tally) error {
	for ; len(message) >= packedSize; message = message[packedSize:] {
		t.add(math.Float64frombits(binary.LittleEndian.Uint64(message[8:])), int64(binary.LittleEndian.Uint64(message[16:])))
	}
	return nil
}
