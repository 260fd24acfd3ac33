package api

import (
	"context"
	"math"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	grpcstatus "google.golang.org/grpc/status"

	"penstock/pkg/api/action"
	"penstock/pkg/broker"
	"penstock/pkg/identity/access"
	"penstock/pkg/kind"
	"penstock/pkg/model"
	"penstock/pkg/topic"
	"penstock/pkg/wire"
	nodev1 "penstock/proto/penstock/node/v1"
	pb "penstock/proto/penstock/v1"
)

func (n *Node) actions() *action.Handler {
	return action.New(action.Node{
		Self: n.Local.Self, Tree: n.newest, Conn: n.Conn, Translate: translate, Now: n.Now,
		Admit: func(ctx context.Context, token string) (context.Context, error) {
			return n.admit(ctx, []string{"Bearer " + token})
		},
	})
}

type topics struct {
	pb.UnimplementedTopicServiceServer
	nodev1.UnimplementedPublishServiceServer
	*Node
}

// served is a broker that a user may use. It runs here, unless host is set.
type served struct {
	*topic.Tenant
	broker *broker.Broker
	user   *nodev1.User
	host   pb.TopicServiceClient
}

func (s *topics) find(ctx context.Context, right access.Right, path string) (b served, err error) {
	tree := s.Model.Tree()
	o, caller, err := permitted(ctx, tree, right, path)
	if err == nil {
		o, err = brokerAt(tree, o.Path)
	}
	if err != nil {
		return b, err
	} else if host := tree.Host(o); host.ID != s.Local.Self {
		return served{host: pb.NewTopicServiceClient(s.Conn(host.ID))}, nil
	}
	b, err = s.running(o)
	b.user = caller.User
	return b, err
}

func brokerAt(tree *model.Tree, path string) (*model.Object, error) {
	o := tree.Get(path)
	if o == nil {
		return nil, tree.Missing(path)
	} else if o.Kind != kind.BrokerKind {
		return nil, model.Invalid("%s is not a broker: its kind is %s", path, o.Kind)
	}
	return o, nil
}

func (s *topics) running(o *model.Object) (b served, err error) {
	if b.broker, _ = s.Local.Troupe.All()[o.ID].(*broker.Broker); b.broker != nil {
		b.Tenant, _ = b.broker.Tenant().(*topic.Tenant)
	}
	if !b.Running() {
		return b, grpcstatus.Errorf(codes.Unavailable, "%s is not running: see `ctl status %[1]s`", o.Path)
	}
	return b, nil
}

func (s *topics) ListTopics(req *pb.ListTopicsRequest, stream grpc.ServerStreamingServer[pb.ListTopicsResponse]) error {
	b, err := s.find(stream.Context(), access.View, req.Broker)
	if err != nil {
		return err
	} else if b.host != nil {
		list, err := b.host.ListTopics(access.OnBehalf(stream.Context()), req)
		if err != nil {
			return err
		}
		return pipe(list.Recv, stream.Send)
	} else if err := kind.CheckFilter(req.Filter); err != nil && req.Filter != "" {
		return model.Invalid("%v", err)
	}
	visible := func(yield func(*pb.TopicInfo) bool) {
		b.List(req.Filter)(func(t *pb.TopicInfo) bool { return !b.broker.May(b.user, access.View, t.Name) || yield(t) })
	}
	for chunk := range wire.Chunks(visible) {
		if err := stream.Send(&pb.ListTopicsResponse{Topics: chunk}); err != nil {
			return err
		}
	}
	return nil
}

func (s *topics) ReadTopic(req *pb.ReadTopicRequest, stream grpc.ServerStreamingServer[pb.ReadTopicResponse]) error {
	ctx := stream.Context()
	b, err := s.find(ctx, access.View, req.Broker)
	if err != nil {
		return err
	} else if b.host != nil {
		read, err := b.host.ReadTopic(access.OnBehalf(ctx), req, grpc.MaxCallRecvMsgSize(math.MaxInt32))
		if err != nil {
			return err
		}
		return pipe(read.Recv, stream.Send)
	}
	name, format, err := b.Resolve(req.Topic)
	if err != nil {
		return err
	} else if !b.broker.May(b.user, access.View, name) {
		return model.Refuse(model.ErrDenied, "the broker's permissions do not let user %s receive %.200q", b.user.Name, req.Topic)
	}
	messages := func(yield func(*pb.StoredMessage) bool) {
		b.Read(ctx, name, req.After, req.Last)(func(m *pb.StoredMessage, failure error) bool { err = failure; return err == nil && yield(m) })
	}
	for chunk := range wire.Chunks(messages) {
		if err := stream.Send(&pb.ReadTopicResponse{Messages: chunk, Format: format}); err != nil {
			return err
		}
	}
	return err
}

func (s *topics) PurgeTopic(ctx context.Context, req *pb.PurgeTopicRequest) (*pb.PurgeTopicResponse, error) {
	b, err := s.find(ctx, access.Edit, req.Broker)
	if err != nil {
		return nil, err
	} else if b.host != nil {
		return b.host.PurgeTopic(access.OnBehalf(ctx), req)
	}
	purged, err := b.Purge(ctx, req.Topic)
	s.Log.Warn("purged a topic", "broker", req.Broker, "topic", req.Topic, "messages", purged, "user", b.user.Name)
	return &pb.PurgeTopicResponse{Messages: purged}, err
}

func (s *topics) Publish(ctx context.Context, req *nodev1.PublishRequest) (*nodev1.PublishResponse, error) {
	tree := s.Model.Tree()
	caller, err := access.Component(ctx, tree)
	if err != nil {
		return nil, err
	}
	store := tree.ByID(req.Store)
	if store == nil || !store.Kind.IsStore() || store.Connection() != req.Broker || tree.Owner(store.Path).ID != caller.ComponentID() {
		return nil, model.Refuse(model.ErrDenied, "%s runs no such store that sends to %.200s", caller.Path, req.Broker)
	}
	o, err := brokerAt(tree, req.Broker)
	if err != nil {
		return nil, err
	}
	b, err := s.running(o)
	if err != nil {
		return nil, err
	}
	return b.Accept(ctx, store, req)
}
