package wire

import (
	"fmt"

	"google.golang.org/grpc/encoding"
	grpcproto "google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

const (
	// maxParts is room for MaxPoints rows that each hold an array.
	maxParts = 2 * MaxPoints
	// leastPart is the size of an empty message within another.
	leastPart = 2
)

// Codec is a server's protobuf codec. It counts a request's nested messages
// before it builds them, because two bytes on the wire become 200 in memory.
type Codec struct {
	encoding.CodecV2
	// buffers has more sizes than gRPC's own pool, which clears 1 MiB for any message above 32 KiB.
	buffers mem.BufferPool
}

// NewCodec wraps gRPC's own.
func NewCodec() Codec {
	return Codec{encoding.GetCodecV2(grpcproto.Name), mem.NewTieredBufferPool(4<<10, 16<<10, 32<<10, 64<<10, 128<<10, 256<<10, 512<<10, 1<<20)}
}

// Unmarshal implements encoding.CodecV2.
func (c Codec) Unmarshal(data mem.BufferSlice, into any) error {
	message, ok := into.(proto.Message)
	if !ok {
		return c.CodecV2.Unmarshal(data, into)
	}
	whole := data.MaterializeToBuffer(c.buffers)
	defer whole.Free()
	if whole.Len() > leastPart*maxParts && countParts(whole.ReadOnlyData(), message.ProtoReflect().Descriptor(), protowire.DefaultRecursionLimit) > maxParts {
		return fmt.Errorf("the request holds more than %d points, arrays or other parts, which is the limit: split it", maxParts)
	}
	return proto.Unmarshal(whole.ReadOnlyData(), message)
}

// countParts stops where the data is malformed or too deep, as unmarshalling will.
func countParts(data []byte, message protoreflect.MessageDescriptor, depth int) (count int) {
	for fields := message.Fields(); len(data) > 0 && depth > 0 && count <= maxParts; {
		number, form, size := protowire.ConsumeField(data)
		if size < 0 {
			break
		}
		if field := fields.ByNumber(number); form == protowire.BytesType && field != nil && field.Message() != nil {
			_, _, tag := protowire.ConsumeTag(data)
			content, _ := protowire.ConsumeBytes(data[tag:])
			count += 1 + countParts(content, field.Message(), depth-1)
		}
		data = data[size:]
	}
	return count
}
