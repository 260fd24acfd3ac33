package push

import (
	"context"
	"slices"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"penstock/pkg/client"
	"penstock/pkg/model"
)

const forever = 100 * 365 * 24 * time.Hour

// Resume makes the stream outlast another owner's being unavailable: unanswered requests
// go again under a session, so that each is stored once. Before each new try, waiting is
// told the cause on another goroutine. Resume must precede the first Send.
func (s *Stream) Resume(waiting func(error)) { s.waiting = waiting }

func (s *Stream) dial(owner uint64) *remote {
	r, conn, options := &remote{indexes: map[string]uint64{}}, s.router.Conn(owner), client.StreamOptions{}
	if s.waiting != nil {
		conn = resumable{conn, func() error { return s.router.checkOwner(owner, r.located.Load()) }}
		options = client.StreamOptions{RetryFor: forever, OnRetry: s.waiting}
	}
	r.stream = client.NewStream(s.ctx, conn, options)
	return r
}

// checkOwner fails if paths that were an owner's in an earlier model may be so no longer, so that no wait could help.
func (r *Router) checkOwner(owner uint64, then *model.Tree) error {
	path := then.ByID(owner).Path
	within := func(tree *model.Tree) []*model.Object {
		return slices.DeleteFunc(tree.Components(), func(c *model.Object) bool { return !model.Within(c.Path, path) })
	}
	if !slices.EqualFunc(within(then), within(r.Model.Tree()), func(a, b *model.Object) bool { return a.ID == b.ID && a.Path == b.Path }) {
		return status.Errorf(codes.Aborted, "the components at %s changed before it answered", path)
	}
	return nil
}

// resumable is a connection whose calls can be tried again, for as long as check passes.
type resumable struct {
	grpc.ClientConnInterface
	check func() error
}

func (c resumable) NewStream(ctx context.Context, desc *grpc.StreamDesc, method string, options ...grpc.CallOption) (grpc.ClientStream, error) {
	if err := c.check(); err != nil {
		return nil, err
	}
	stream, err := c.ClientConnInterface.NewStream(ctx, desc, method, options...)
	return resumableCall{stream, ctx}, broken(ctx, err)
}

type resumableCall struct {
	grpc.ClientStream
	ctx context.Context
}

func (c resumableCall) RecvMsg(m any) error { return broken(c.ctx, c.ClientStream.RecvMsg(m)) }

// broken takes a cancellation that is not the caller's for what it is: a route that changed, or a node that stopped.
func broken(ctx context.Context, err error) error {
	if status.Code(err) == codes.Canceled && ctx.Err() == nil {
		return status.Error(codes.Unavailable, "the connection was closed")
	}
	return err
}
