// Package push takes points for any component's items to their owners: its own
// into the journal, and others' over routed calls. The API, scripts and sources all write through it.
package push

import (
	"context"

	"google.golang.org/grpc"

	"penstock/pkg/client"
	"penstock/pkg/ingest"
	"penstock/pkg/model"
	"penstock/pkg/vqt"
)

// Router is a node's way to every owner.
type Router struct {
	// Self is the component, and Node the one of its nodes that this is.
	Self, Node uint64
	Model      *model.Live
	Ingest     *ingest.Ingest
	Conn       func(component uint64) grpc.ClientConnInterface

	located located
}

// Request is points, and how to read their names.
type Request struct {
	// Points is overwritten. Its Items index Names, which may only grow within a stream.
	Points *vqt.Batch
	Names  []string
	// Under is where relative names start; empty means the node's component.
	Under string
	ingest.Origin
}

// Stream keeps the order of its points for each owner. It serves one goroutine.
type Stream struct {
	router *Router
	ctx    context.Context
	cancel context.CancelFunc
	allow  func(path string, owner uint64) error

	// By index in the names, as of tree and under. An owner of 0 is not looked up yet.
	paths  []string
	owners []uint64
	tree   *model.Tree
	under  string

	local   *ingest.Writer
	own     vqt.Batch
	remotes map[uint64]*remote
	waiting func(error) // nil unless the stream resumes
}

// NewStream opens a stream, which must be closed. Unless nil, allow may refuse a path.
func (r *Router) NewStream(ctx context.Context, allow func(path string, owner uint64) error) *Stream {
	s := &Stream{router: r, allow: allow, local: r.Ingest.NewWriter(), remotes: map[uint64]*remote{}}
	s.ctx, s.cancel = context.WithCancel(ctx)
	return s
}

// Close gives up on the receipts that other owners have not answered.
func (s *Stream) Close() {
	s.cancel()
	for _, r := range s.remotes {
		<-r.stream.Done()
	}
}

// Locate gives the path that a name stands for, and its owner.
func (r *Router) Locate(tree *model.Tree, under, name string) (path string, owner *model.Object, err error) {
	if path = tree.ByID(r.Self).Path; under != "" {
		path, err = model.Resolve(path, under)
	}
	if err == nil {
		path, err = model.Resolve(path, name)
	}
	if err != nil {
		return "", nil, err
	}
	if owner = tree.Owner(path); owner == nil {
		return "", nil, model.Invalid("%s is outside every component: items stand below %s", path, model.MasterPath)
	}
	return path, owner, nil
}

// Send passes on a request without waiting for its sync. Each owner accepts all of its share or none.
func (s *Stream) Send(req Request) (receipt Receipt, err error) {
	allOwn, err := s.locate(req)
	if err != nil {
		return receipt, err
	}
	own := req.Points
	if !allOwn {
		own = s.split(req.Points)
	}
	if receipt.local, err = s.local.Write(s.ctx, own, s.paths, req.Origin); err != nil || allOwn {
		return receipt, err
	}
	for _, r := range s.remotes {
		if r.points.Len() == 0 {
			continue
		}
		r.located.Store(s.tree)
		n, err := r.send(req.Origin)
		if err != nil {
			return receipt, err
		}
		receipt.remote = append(receipt.remote, remoteReceipt{r.stream, n})
	}
	return receipt, nil
}

func (s *Stream) locate(req Request) (allOwn bool, err error) {
	if tree := s.router.Model.Tree(); tree != s.tree || req.Under != s.under {
		s.tree, s.under, s.paths, s.owners = tree, req.Under, s.paths[:0], s.owners[:0]
		s.local.Forget()
	}
	s.paths = append(s.paths, make([]string, len(req.Names)-len(s.paths))...)
	s.owners = append(s.owners, make([]uint64, len(req.Names)-len(s.owners))...)
	allOwn = true
	for i, name := range req.Points.Items {
		if s.owners[name] == s.router.Self {
			continue
		}
		if s.owners[name] == 0 {
			path, owner, err := s.router.recall(s.tree, s.under, req.Names[name])
			if err == nil && s.allow != nil {
				err = s.allow(path, owner.ID)
			}
			if err != nil {
				return false, &ingest.PointError{Item: req.Names[name], Point: req.Points.At(i), Err: err}
			}
			s.paths[name], s.owners[name] = path, owner.ID
		}
		allOwn = allOwn && s.owners[name] == s.router.Self
	}
	return allOwn, nil
}

// split sorts points by owner, and gives this node's.
func (s *Stream) split(points *vqt.Batch) *vqt.Batch {
	s.own.Reset()
	for owner, r := range s.remotes {
		if r.reset(); r.brokeIdle() {
			delete(s.remotes, owner)
		}
	}
	for i, name := range points.Items {
		p, owner := points.At(i), s.owners[name]
		if owner == s.router.Self {
			s.own.Append(p)
			continue
		}
		r := s.remotes[owner]
		if r == nil {
			r = s.dial(owner)
			s.remotes[owner] = r
		}
		r.add(p, s.paths[name])
	}
	return &s.own
}

// Receipt stands for a request on its way to its owners' disks.
type Receipt struct {
	local  ingest.Receipt
	remote []remoteReceipt
}

type remoteReceipt struct {
	stream *client.Stream
	n      uint64
}

// Wait returns nil once every owner has synced its share.
func (r Receipt) Wait(ctx context.Context) error {
	for _, remote := range r.remote {
		if err := remote.stream.Wait(ctx, remote.n); err != nil {
			return err
		}
	}
	return r.local.Wait(ctx)
}

// Ready reports whether Wait is sure to return at once.
func (r Receipt) Ready() bool {
	for _, remote := range r.remote {
		if accepted, _ := remote.stream.Accepted(); accepted < remote.n {
			return false
		}
	}
	return r.local.Ready()
}
