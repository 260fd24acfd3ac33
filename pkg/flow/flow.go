// Package flow moves points from a journal to a store, and acks and credit
// back. It has no network of its own.
//
// The source offers a flow whenever its way to the store changes. The store
// opens it with what it has already and with credit, and the source sends the
// rest. An ack states all that is completed, so any ack may be lost or repeated.
package flow

import (
	"penstock/pkg/vqt"
	pb "penstock/proto/penstock/node/v1"
)

// Network sends a frame to a component, and never blocks or calls back. It may
// lose frames only if it then calls Reset on both ends, before any later frame.
type Network interface {
	SendFlow(to uint64, frame *pb.Flow)
}

// amount measures points in the three ways that credit limits them.
type amount struct{ points, size, memory int64 }

func measure(block vqt.Block) amount {
	const overhead = 256 // of holding a block at the store
	count, size := block.Measure()
	return amount{int64(count), int64(size), int64(len(block)) + overhead}
}

func creditOf(c *pb.Credit) amount { return amount{c.GetPoints(), c.GetSize(), c.GetMemory()} }

func (a amount) credit() *pb.Credit {
	return &pb.Credit{Points: a.points, Size: a.size, Memory: a.memory}
}

func (a amount) plus(b amount) amount {
	return amount{a.points + b.points, a.size + b.size, a.memory + b.memory}
}

func (a amount) minus(b amount) amount { return a.plus(amount{-b.points, -b.size, -b.memory}) }

func (a amount) least(b amount) amount {
	return amount{min(a.points, b.points), min(a.size, b.size), min(a.memory, b.memory)}
}

// admits reports whether there is room for one more point, however large.
func (a amount) admits() bool { return a.points > 0 && a.size > 0 && a.memory > 0 }
