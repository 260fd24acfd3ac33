package api

import (
	"errors"
	"io"
	"slices"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	grpcstatus "google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"penstock/pkg/identity/access"
	"penstock/pkg/model"
	nodev1 "penstock/proto/penstock/node/v1"
)

// relayed gives a service that passes its calls on to the master's leader, which checks their callers.
// The streams named in kept stay with the server that the service is registered with.
func (n *Node) relayed(service grpc.ServiceDesc, kept ...string) *grpc.ServiceDesc {
	streams := slices.Clone(service.Streams)
	for _, method := range service.Methods {
		streams = append(streams, grpc.StreamDesc{StreamName: method.MethodName, ServerStreams: true}) // or gRPC skips the interceptor
	}
	for i, s := range streams {
		if !slices.Contains(kept, s.StreamName) {
			streams[i].Handler = func(_ any, stream grpc.ServerStream) error {
				return n.relay(stream, "/"+service.ServiceName+"/"+s.StreamName)
			}
		}
	}
	service.Methods, service.Streams, service.HandlerType = nil, streams, (*any)(nil)
	return &service
}

// relay reads all of a call's requests before its first answer. It keeps each message as unknown fields.
func (n *Node) relay(stream grpc.ServerStream, method string) error {
	if caller, err := access.User(stream.Context(), n.Model.Tree()); err != nil {
		return err
	} else if caller.Relayed {
		return model.Refuse(model.ErrDenied, "a call for the master is passed on only once")
	}
	call, err := n.Conn(model.MasterID).NewStream(access.OnBehalf(stream.Context()), &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, method)
	if err != nil {
		return err
	}
	receiver := func(receive func(any) error) func() (any, error) {
		return func() (any, error) {
			message := &emptypb.Empty{}
			return message, receive(message)
		}
	}
	// Sending fails with EOF when the master has refused, and then receiving gives its cause.
	if err := errors.Join(pipe(receiver(stream.RecvMsg), call.SendMsg), call.CloseSend()); err != nil {
		return err
	}
	err = pipe(receiver(call.RecvMsg), stream.SendMsg)
	if code := grpcstatus.Code(err); (code == codes.Unavailable || code == codes.Canceled) && stream.Context().Err() == nil {
		return grpcstatus.Errorf(codes.Unavailable, "the master did not finish the call, so look whether it took effect: %s", grpcstatus.Convert(err).Message())
	}
	return err
}

type joins struct {
	nodev1.UnimplementedJoinServiceServer
	*Node
}

// Join ends only once this node knows the new one, which dials it next.
func (s *joins) Join(req *nodev1.JoinRequest, stream grpc.ServerStreamingServer[nodev1.JoinResponse]) error {
	join, err := nodev1.NewJoinServiceClient(s.Conn(model.MasterID)).Join(stream.Context(), req)
	if err != nil {
		return err
	}
	return pipe(join.Recv, func(answer *nodev1.JoinResponse) error {
		if _, err := s.Applied.Await(stream.Context(), answer.Delta.GetVersion()); err != nil {
			return err
		}
		return stream.Send(answer)
	})
}

// pipe copies messages until either side ends.
func pipe[M any](receive func() (M, error), send func(M) error) error {
	for {
		message, err := receive()
		if err == nil {
			err = send(message)
		}
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}
