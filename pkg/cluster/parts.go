package cluster

import (
	"encoding/binary"
	"slices"

	"github.com/hashicorp/raft"
	"github.com/klauspost/compress/s2"

	"penstock/pkg/model"
)

// partSize bounds an entry of the log. Raft decodes one in quadratic time, and
// the copies of a very large one stall the process for long enough to cause an election.
const partSize = 4 << 20

// split gives the entries for an encoded command. Each has its own number and the number of parts.
// Raft copies an entry many times over, so it is compressed.
func split(command []byte) (entries []raft.Log) {
	count := (len(command) + partSize - 1) / partSize
	for part := range slices.Chunk(command, partSize) {
		place := binary.AppendUvarint(binary.AppendUvarint(nil, uint64(len(entries))), uint64(count))
		entries = append(entries, raft.Log{Data: s2.Encode(nil, part), Extensions: place})
	}
	return entries
}

// parts is the start of a command whose last entry has not come. It never will, if its leader was deposed.
type parts struct {
	term uint64
	data []byte
}

// add gives the command that an entry completes, or nil.
func (p *parts) add(entry *raft.Log) ([]byte, error) {
	number, size := binary.Uvarint(entry.Extensions)
	count, _ := binary.Uvarint(entry.Extensions[max(size, 0):])
	if number == 0 {
		// Joining the parts at the end would be one copy, which the collector's pause, and so every heartbeat, waits for.
		if *p = (parts{term: entry.Term}); count > 1 {
			p.data = make([]byte, 0, min(count, 2*model.MaxChange/partSize)*partSize)
		}
	}
	if entry.Term != p.term || number*partSize != uint64(len(p.data)) {
		*p = parts{}
		return nil, nil
	}
	part, err := s2.Decode(p.data[len(p.data):], entry.Data)
	if err != nil {
		*p = parts{}
		return nil, err
	}
	if p.data = append(p.data, part...); number+1 < count {
		return nil, nil
	}
	command := p.data
	*p = parts{}
	return command, nil
}
