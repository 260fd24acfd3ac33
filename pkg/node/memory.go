package node

import (
	"os"
	"runtime/debug"

	"google.golang.org/grpc/experimental"
	"google.golang.org/grpc/mem"
)

// paceMemory trades time for memory on a connector, which runs on small machines, and the reverse on a core.
// Scripts make much garbage beside a small heap, which would be collected a hundred times a second but for ballast that is never touched.
func paceMemory(connector bool) (ballast []byte) {
	if !connector {
		return make([]byte, 32<<20)
	}
	// With gRPC's few sizes, what is in flight takes several times its bytes.
	buffers, _ := mem.NewBinaryTieredBufferPool(8, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20) // which fit in an int
	experimental.SetDefaultBufferPool(buffers)
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(50)
	}
	return nil
}
