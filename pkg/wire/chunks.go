package wire

import (
	"iter"

	"google.golang.org/protobuf/proto"
)

// chunkSize keeps a response well below the 4 MiB that gRPC clients take by default.
const chunkSize = 1 << 20

// Chunks cuts a long answer into parts that each fit in a response.
func Chunks[M proto.Message](messages iter.Seq[M]) iter.Seq[[]M] {
	return func(yield func([]M) bool) {
		var chunk []M
		size := 0
		for m := range messages {
			next := proto.Size(m)
			if size+next > chunkSize && len(chunk) > 0 {
				if !yield(chunk) {
					return
				}
				chunk, size = nil, 0
			}
			chunk, size = append(chunk, m), size+next
		}
		if len(chunk) > 0 {
			yield(chunk)
		}
	}
}
