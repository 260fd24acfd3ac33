// Package mirror keeps a copy of an embedded archive on each node of the master.
//
// Only the leader opens its folder. The others are sent its files as they are,
// and a write counts once most voters have it. A new leader first has most voters
// promise to refuse the one before, and takes over the furthest of their copies.
package mirror

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"penstock/pkg/journal"
	pb "penstock/proto/penstock/node/v1"
)

// Member is a node of the master.
type Member struct {
	ID    uint64
	Name  string
	Voter bool
}

// Copies is one node's copy of each of the master's archives.
type Copies struct {
	Self uint64
	// Folder gives that of an archive, and Floor its min_free_space.
	Folder func(archive uint64) (journal.FS, error)
	Floor  func(archive uint64) int64
	// Members lists all nodes, this one too, and Peer gives another's Copies.
	Members func() []Member
	// Changed gives a channel that closes when a node may have come or gone.
	Changed func() <-chan struct{}
	Peer    func(member uint64) pb.MirrorServiceClient
	Log     *slog.Logger

	mu       sync.Mutex
	replicas map[uint64]*replica
	led      map[*Archive]bool
}

func (c *Copies) replica(archive uint64) (*replica, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.replicas == nil {
		c.replicas, c.led = map[uint64]*replica{}, map[*Archive]bool{}
	}
	if c.replicas[archive] == nil {
		folder, err := c.Folder(archive)
		if err != nil {
			return nil, err
		}
		c.replicas[archive] = &replica{folder: folder, log: c.Log.With("archive", archive)}
	}
	return c.replicas[archive], nil
}

func (c *Copies) peer(member uint64) pb.MirrorServiceClient {
	if member == c.Self {
		return c
	}
	return c.Peer(member)
}

// with runs work on a copy, unless that has promised a higher ballot.
func with[T any](c *Copies, ballot *pb.Ballot, work func(*replica) (T, error)) (none T, err error) {
	r, err := c.replica(ballot.GetArchive())
	if err != nil {
		return none, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := r.admit(ballot.GetNumber(), false); err != nil {
		return none, err
	}
	return work(r)
}

// Promise and the four methods below make Copies a MirrorServiceClient, so that a leader treats its own copy like any other.
func (c *Copies) Promise(_ context.Context, ballot *pb.Ballot, _ ...grpc.CallOption) (*pb.PromiseResponse, error) {
	r, err := c.replica(ballot.Archive)
	if err != nil {
		return nil, err
	}
	members := c.Members()
	return r.promise(ballot.Number, len(members) == 1 && members[0].ID == c.Self)
}

// Stock implements MirrorServiceClient.
func (c *Copies) Stock(_ context.Context, req *pb.StockRequest, _ ...grpc.CallOption) (*pb.StockResponse, error) {
	return with(c, req.Ballot, func(r *replica) (*pb.StockResponse, error) { return r.stock(req.Manifest) })
}

// ReadPiece implements MirrorServiceClient.
func (c *Copies) ReadPiece(_ context.Context, piece *pb.FilePiece, _ ...grpc.CallOption) (*pb.FilePiece, error) {
	return with(c, piece.Ballot, func(r *replica) (*pb.FilePiece, error) { return r.read(piece) })
}

// WritePiece implements MirrorServiceClient. It goes on to half the floor, so that on like disks the leader stops first.
func (c *Copies) WritePiece(_ context.Context, piece *pb.FilePiece, _ ...grpc.CallOption) (*pb.WritePieceResponse, error) {
	return with(c, piece.Ballot, func(r *replica) (*pb.WritePieceResponse, error) {
		return &pb.WritePieceResponse{}, r.write(piece, c.Floor(piece.Ballot.GetArchive()))
	})
}

// Adopt implements MirrorServiceClient.
func (c *Copies) Adopt(_ context.Context, req *pb.AdoptRequest, _ ...grpc.CallOption) (*pb.AdoptResponse, error) {
	return with(c, req.Ballot, func(r *replica) (*pb.AdoptResponse, error) { return &pb.AdoptResponse{}, r.adopt(req.Holding) })
}

// compare orders holdings by how far they have come. Nil, and a copy that was never filled, come first.
func compare(a, b *pb.Holding) int {
	return cmp.Or(cmp.Compare(a.GetManifest().GetBallot(), b.GetManifest().GetBallot()),
		cmp.Compare(a.GetManifest().GetRevision(), b.GetManifest().GetRevision()), cmp.Compare(a.GetLogSize(), b.GetLogSize()))
}

// transfer brings one copy to a holding of another.
type transfer struct {
	ballot   *pb.Ballot
	from, to pb.MirrorServiceClient
}

// bring is told what the copy is known to hold, or nil.
func (t transfer) bring(ctx context.Context, had, h *pb.Holding) error {
	log := &pb.ArchiveFile{Name: h.Manifest.Log, Size: h.LogSize}
	if had.GetManifest() == h.Manifest {
		return t.send(ctx, log, had.LogSize)
	}
	stock, err := call(ctx, t.to.Stock, &pb.StockRequest{Ballot: t.ballot, Manifest: h.Manifest})
	for _, file := range stock.GetMissing() {
		if err == nil {
			err = t.send(ctx, file, 0)
		}
	}
	if err == nil {
		err = t.send(ctx, log, stock.LogSize)
	}
	if err == nil {
		_, err = call(ctx, t.to.Adopt, &pb.AdoptRequest{Ballot: t.ballot, Holding: h})
	}
	return err
}

func (t transfer) send(ctx context.Context, file *pb.ArchiveFile, offset int64) error {
	for offset < file.Size {
		piece, err := call(ctx, t.from.ReadPiece, &pb.FilePiece{Ballot: t.ballot, File: file, Offset: offset})
		if err != nil {
			return err
		} else if len(piece.Data) == 0 {
			return errors.New("a piece of a file came empty")
		}
		if _, err := call(ctx, t.to.WritePiece, piece); err != nil {
			return err
		}
		offset += int64(len(piece.Data))
	}
	return nil
}

// call gives up on a node that hangs, whose pinned files would otherwise stay for ever.
func call[Request, Response proto.Message](ctx context.Context, method func(context.Context, Request, ...grpc.CallOption) (Response, error), req Request) (Response, error) {
	ctx, cancel := context.WithTimeout(ctx, callPatience)
	defer cancel()
	return method(ctx, req)
}
