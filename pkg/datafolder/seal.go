package datafolder

import (
	"encoding/binary"
	"errors"
	"hash/crc32"

	"google.golang.org/protobuf/proto"
)

// Seal encodes a value of the StateFile with a checksum, which bbolt does not keep. Equal messages give equal bytes.
func Seal(message proto.Message) ([]byte, error) {
	content, err := proto.MarshalOptions{Deterministic: true}.Marshal(message)
	return binary.LittleEndian.AppendUint32(content, crc32.ChecksumIEEE(content)), err
}

// Unseal decodes what Seal gave. Nil stands for a key with no value, and gives an empty message.
func Unseal(value []byte, into proto.Message) error {
	end := len(value) - crc32.Size
	if value != nil && (end < 0 || binary.LittleEndian.Uint32(value[end:]) != crc32.ChecksumIEEE(value[:end])) {
		return errors.New("a checksum is wrong")
	}
	return proto.Unmarshal(value[:max(0, end)], into)
}
