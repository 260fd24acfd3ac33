//go:build cgo

package kafka

import "encoding/binary"

// partitions records which of a topic's partitions have confirmed a message
// from one producer. A broker refuses a message that follows a gap only where
// it knows the producer, so the first one for each partition must travel alone.
type partitions []bool

// proven reports whether the key's partition has confirmed a message.
func (p partitions) proven(key []byte) bool { return len(p) > 0 && p[p.of(key)] }

// prove records that it has.
func (p partitions) prove(key []byte) { p[p.of(key)] = true }

// of chooses a key's partition as the Java client does.
func (p partitions) of(key []byte) int {
	if len(p) == 1 {
		return 0
	}
	return int(murmur2(key)&0x7fffffff) % len(p)
}

// murmur2 is MurmurHash2 with Kafka's seed.
func murmur2(data []byte) uint32 {
	const seed, mix = 0x9747b28c, 0x5bd1e995
	h := seed ^ uint32(len(data))
	for ; len(data) >= 4; data = data[4:] {
		k := binary.LittleEndian.Uint32(data) * mix
		h = h*mix ^ (k^k>>24)*mix
	}
	if len(data) > 0 {
		var tail [4]byte
		copy(tail[:], data)
		h = (h ^ binary.LittleEndian.Uint32(tail[:])) * mix
	}
	h = (h ^ h>>13) * mix
	return h ^ h>>15
}
