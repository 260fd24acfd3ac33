package api

import (
	"cmp"
	"context"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	grpcstatus "google.golang.org/grpc/status"

	"penstock/pkg/identity/access"
	"penstock/pkg/model"
	nodev1 "penstock/proto/penstock/node/v1"
)

// expiryDelay spaces the looks at the clock for an open call whose token expires.
const expiryDelay = time.Second

// isOpen reports whether a method answers callers who are nobody yet.
func isOpen(method string) bool {
	return method == nodev1.JoinService_Join_FullMethodName || strings.HasPrefix(method, "/grpc.health.") || strings.HasPrefix(method, "/grpc.reflection.")
}

// newest is the latest model that the server has.
func (n *Node) newest() *model.Tree {
	if n.Master != nil {
		return n.Master.Cluster.Tree()
	}
	return n.Model.Tree()
}

func (n *Node) admit(ctx context.Context, authorization []string) (context.Context, error) {
	return access.Gate{Node: n.Local.Self, Now: n.Now}.Admit(ctx, n.newest(), authorization)
}

func (n *Node) guardCall(ctx context.Context, req any, info *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (answer any, err error) {
	if !isOpen(info.FullMethod) {
		ctx, err = n.admit(ctx, metadata.ValueFromIncomingContext(ctx, access.Header))
	}
	if err == nil {
		answer, err = handle(ctx, req)
	}
	return answer, translate(err)
}

func (n *Node) guardStream(service any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handle grpc.StreamHandler) error {
	if isOpen(info.FullMethod) {
		return translate(handle(service, stream))
	}
	ctx := stream.Context()
	return translate(n.whileAdmitted(ctx, metadata.ValueFromIncomingContext(ctx, access.Header), func(ctx context.Context, check func() error) error {
		return handle(service, guardedStream{stream, ctx, check})
	}))
}

// whileAdmitted runs work with a context that ends once the caller's credential no longer counts. Check tells so at once.
func (n *Node) whileAdmitted(ctx context.Context, authorization []string, work func(ctx context.Context, check func() error) error) error {
	ctx, err := n.admit(ctx, authorization)
	if err != nil {
		return err
	}
	first, err := access.Identify(ctx, n.newest())
	if err != nil {
		return err
	}
	check := func() error {
		caller, err := access.Identify(ctx, n.newest())
		if err == nil && caller.User.GetUnder() != first.User.GetUnder() {
			return grpcstatus.Errorf(codes.Unavailable, "the subtree of user %s has moved to %s", caller.User.Name, caller.User.Under)
		}
		return err
	}
	guarded, stop := context.WithCancel(ctx)
	refusal := make(chan error, 1)
	go func() {
		defer stop()
		refusal <- n.awaitRefusal(guarded, first.User.GetExpires() != nil, check)
	}()
	err = work(guarded, check)
	stop()
	return cmp.Or(<-refusal, err)
}

// awaitRefusal gives nil if ctx ends first.
func (n *Node) awaitRefusal(ctx context.Context, expires bool, check func() error) error {
	for ctx.Err() == nil {
		version := n.Model.Tree().Version()
		if err := check(); err != nil {
			return err
		}
		waiting, cancel := ctx, func() {}
		if expires {
			waiting, cancel = context.WithTimeout(ctx, expiryDelay)
		}
		_, _ = n.Model.Await(waiting, version+1) // either way, it is time to look again
		cancel()
	}
	return nil
}

// guardedStream takes no request that arrives after its caller was shut out.
type guardedStream struct {
	grpc.ServerStream
	ctx   context.Context
	check func() error
}

func (s guardedStream) Context() context.Context { return s.ctx }

func (s guardedStream) RecvMsg(m any) error {
	err := s.ServerStream.RecvMsg(m)
	return cmp.Or(s.check(), err)
}
