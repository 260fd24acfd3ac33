package attachment

import (
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/status"

	"penstock/pkg/identity/access"
	"penstock/pkg/model"
	nodev1 "penstock/proto/penstock/node/v1"
)

// ErrOutOfReach is the class of failures for want of the master's other nodes.
var ErrOutOfReach = errors.New("too few of the master's nodes are in reach")

const (
	// patience is how long another node has for one content, or for one question.
	patience = 20 * time.Second
	// A node tries for what it lacks every fetchDelay, and goes through its folder every sweepDelay.
	fetchDelay = 250 * time.Millisecond
	sweepDelay = 10 * time.Minute
)

// Replica is one node's copy of all contents. It implements ContentService.
type Replica struct {
	nodev1.UnimplementedContentServiceServer
	Folder *Folder
	Self   uint64
	Tree   func() *model.Tree
	// Changed gives a channel that is closed when Tree next changes.
	Changed func() <-chan struct{}
	Conn    func(node uint64) grpc.ClientConnInterface
	Log     *slog.Logger
}

// Run fetches what the model lists, and deletes what it no longer does, until ctx ends.
func (r *Replica) Run(ctx context.Context) error {
	complete, complaint := model.Empty(), ""
	for sweep := time.Tick(sweepDelay); ; {
		var again <-chan time.Time
		changed, tree := r.Changed(), r.Tree()
		if !tree.SameAttachments(complete) {
			if err := r.Gather(ctx); err == nil {
				complete, complaint = tree, ""
			} else if changed, again = nil, time.After(fetchDelay); err.Error() != complaint && ctx.Err() == nil {
				complaint = err.Error()
				r.Log.Warn("this node lacks attachments", "cause", complaint)
			}
		}
		select {
		case <-ctx.Done():
			return nil
		case <-sweep:
			r.sweep(ctx)
			complete = model.Empty()
		case <-changed:
		case <-again:
		}
	}
}

// sweep waits for a model as new as the leader's, or a node that is cut off would delete the copy that it has promised to keep.
func (r *Replica) sweep(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	leader, err := nodev1.NewPeerServiceClient(r.Conn(model.MasterID)).Inspect(ctx, &nodev1.InspectRequest{})
	if tree := r.Tree(); err == nil && tree.Version() >= leader.GetReplica().GetVersion() {
		if err := r.Folder.Sweep(tree.AllAttachments(), time.Now()); err != nil {
			r.Log.Warn("cannot delete former attachments", "error", err)
		}
	}
}

func (r *Replica) missing() []*nodev1.Attach {
	return slices.DeleteFunc(r.Tree().AllAttachments(), func(a *nodev1.Attach) bool { return r.Folder.has(a.Hash) })
}

// Gather fetches all that this node lacks, and gives the first failure.
func (r *Replica) Gather(ctx context.Context) (first error) {
	for _, a := range r.missing() {
		_, err := r.Content(ctx, a)
		first = cmp.Or(first, err)
	}
	return first
}

// Content gives an attachment's, from another node if this one's is missing or damaged.
func (r *Replica) Content(ctx context.Context, a *nodev1.Attach) ([]byte, error) {
	if content, err := r.Folder.read(a.Hash); err == nil {
		return content, nil
	}
	tree := r.Tree()
	for _, member := range tree.Members() {
		if member.ID == r.Self {
			continue
		}
		asking, cancel := context.WithTimeout(ctx, patience)
		answer, err := nodev1.NewContentServiceClient(r.Conn(member.ID)).Fetch(asking, &nodev1.FetchRequest{Hash: a.Hash})
		if cancel(); err == nil && nameOf(answer.Content) == hex.EncodeToString(a.Hash) {
			return answer.Content, r.Folder.Keep(answer.Content)
		}
	}
	return nil, model.Refuse(ErrOutOfReach, "no node of the master in reach has the attachment %q of %s intact: bring the others back, or add or remove it with `ctl attach`",
		a.Name, cmp.Or(tree.ByID(a.Object), &model.Object{Path: "a removed object"}).Path)
}

// spread returns once this node and most of the voters have synced content. The others fetch it later.
func (r *Replica) spread(ctx context.Context, content []byte, voters []uint64) error {
	var sending sync.WaitGroup
	defer sending.Wait()
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	others := slices.DeleteFunc(slices.Clone(voters), func(voter uint64) bool { return voter == r.Self })
	answers := make(chan error, len(others))
	for _, voter := range others {
		sending.Go(func() {
			_, err := nodev1.NewContentServiceClient(r.Conn(voter)).Keep(ctx, &nodev1.KeepRequest{Content: content})
			answers <- err
		})
	}
	if err := r.Folder.Keep(content); err != nil {
		return fmt.Errorf("store the attachment: %w", err)
	}
	var failure error
	for copies, waiting := 1, len(others); 2*copies <= len(voters); waiting-- {
		if waiting == 0 {
			return model.Refuse(ErrOutOfReach, "only %d of the master's %d nodes could store the attachment, so it was not added: %s",
				copies, len(voters), status.Convert(failure).Message())
		} else if err := <-answers; err != nil {
			failure = err
		} else {
			copies++
		}
	}
	return nil
}

// CaughtUp reports whether another node lacks no more than this one.
func (r *Replica) CaughtUp(ctx context.Context, member uint64) bool {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	answer, err := nodev1.NewContentServiceClient(r.Conn(member)).CountMissing(ctx, &nodev1.CountMissingRequest{})
	return err == nil && answer.Count <= uint64(len(r.missing()))
}

// Keep implements ContentService.
func (r *Replica) Keep(ctx context.Context, req *nodev1.KeepRequest) (*nodev1.KeepResponse, error) {
	if _, err := access.Member(ctx, r.Tree()); err != nil {
		return nil, err
	}
	return &nodev1.KeepResponse{}, r.Folder.Keep(req.Content)
}

// Fetch implements ContentService.
func (r *Replica) Fetch(ctx context.Context, req *nodev1.FetchRequest) (*nodev1.FetchResponse, error) {
	if _, err := access.Member(ctx, r.Tree()); err != nil {
		return nil, err
	}
	content, err := r.Folder.read(req.Hash)
	return &nodev1.FetchResponse{Content: content}, err
}

// CountMissing implements ContentService.
func (r *Replica) CountMissing(ctx context.Context, _ *nodev1.CountMissingRequest) (*nodev1.CountMissingResponse, error) {
	if _, err := access.Member(ctx, r.Tree()); err != nil {
		return nil, err
	}
	return &nodev1.CountMissingResponse{Count: uint64(len(r.missing()))}, nil
}
