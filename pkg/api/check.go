package api

import (
	"context"
	"slices"
	"strings"
	"sync"

	grpcstatus "google.golang.org/grpc/status"

	"penstock/pkg/actor"
	"penstock/pkg/archive/mongodb"
	"penstock/pkg/identity/access"
	"penstock/pkg/kind"
	"penstock/pkg/model"
	"penstock/pkg/sink"
	"penstock/pkg/store"
	pb "penstock/proto/penstock/v1"
)

// checksAtOnce spares a broker a login from each of its hosts at the same moment.
const checksAtOnce = 32

type checks struct {
	pb.UnimplementedCheckServiceServer
	*Node
}

func (s *checks) Check(ctx context.Context, req *pb.CheckRequest) (*pb.CheckResponse, error) {
	tree := s.Model.Tree()
	o, hosts, err := checkable(ctx, tree, req.Path)
	if err != nil {
		return nil, err
	}
	if req.Host != 0 {
		if hosts = slices.DeleteFunc(hosts, func(host *model.Object) bool { return host.ID != req.Host }); len(hosts) == 0 {
			return nil, model.Invalid("that component does not use %s", o.Path)
		}
	}
	findings := make([][]*pb.Finding, len(hosts))
	var tries sync.WaitGroup
	turns := make(chan struct{}, checksAtOnce)
	for i, host := range hosts {
		turns <- struct{}{}
		tries.Go(func() {
			found, err := s.tryFrom(ctx, tree, host, o)
			if <-turns; err != nil {
				found = []*pb.Finding{{Host: host.Path, Subject: o.Path, Detail: grpcstatus.Convert(err).Message()}}
			}
			findings[i] = found
		})
	}
	tries.Wait()
	return &pb.CheckResponse{Findings: slices.Concat(findings...)}, nil
}

// checkable gives the object at a path and the hosts to try it from, if the caller may.
func checkable(ctx context.Context, tree *model.Tree, path string) (o *model.Object, hosts []*model.Object, err error) {
	o, caller, err := permitted(ctx, tree, access.Edit, path)
	if err != nil {
		return nil, nil, err
	}
	if path = o.Path; !o.Kind.IsInput() && databaseOf(o) == nil && !kind.SinkOf(o.Spec).HasBroker() {
		return nil, nil, model.Invalid("%s is neither a connection, an input nor a store with a sink or a database, so there is nothing to try%s",
			path, ifComponent(o, "; `ctl status` tells of a component's link"))
	}
	hosts = tree.Triers(o, caller.User.Under)
	// A limited admin must not reach what only the master does.
	if hosts[0].ID == model.MasterID && tree.Owner(path).ID != model.MasterID && caller.May(access.Edit, model.MasterPath) != nil {
		return nil, nil, model.Refuse(model.ErrDenied, "no store in %s uses %s, so its secrets have not reached it: let one use it first", caller.User.Under, path)
	}
	return o, hosts, nil
}

func databaseOf(o *model.Object) *kind.MongoDB {
	if archive, ok := o.Spec.(*kind.Archive); ok {
		return archive.MongoDB
	}
	return nil
}

// prober is an input's actor.
type prober interface {
	Probe(context.Context, *model.Object) []sink.Finding
}

func (s *checks) probe(ctx context.Context, o *model.Object) []sink.Finding {
	if o.Kind.IsInput() {
		return s.Local.Troupe.Understudy(o).(prober).Probe(ctx, o)
	} else if database := databaseOf(o); database != nil {
		return []sink.Finding{mongodb.Probe(ctx, *database)}
	}
	return store.ProbeFrom(ctx, s.Router, o.ID, kind.SinkOf(o.Spec))
}

func (s *checks) tryFrom(ctx context.Context, tree *model.Tree, host, o *model.Object) (findings []*pb.Finding, err error) {
	if host.ID != s.Local.Self {
		answer, err := pb.NewCheckServiceClient(s.Conn(host.ID)).Check(access.OnBehalf(ctx), &pb.CheckRequest{Path: o.Path, Host: host.ID})
		return answer.GetFindings(), err
	}
	if o, err = tree.Connected(o); err == nil {
		o, err = actor.WithSecrets(o)
	}
	if err != nil {
		return nil, err
	}
	for _, f := range s.probe(ctx, o) {
		finding := &pb.Finding{Host: host.Path, Subject: f.Subject, Ok: f.Err == nil, Detail: f.Note}
		if f.Err != nil {
			finding.Detail = strings.ToValidUTF8(f.Err.Error(), "?") // it may quote a server
		}
		findings = append(findings, finding)
	}
	return findings, nil
}
