// Package attachment keeps the files that users attach to objects. The master's model lists
// them with the hash of their content, which stays out of the raft log: each node has it in a folder.
package attachment

import (
	"context"
	"crypto/sha256"

	"google.golang.org/protobuf/types/known/timestamppb"

	"penstock/pkg/client"
	"penstock/pkg/cluster"
	"penstock/pkg/identity/access"
	"penstock/pkg/kind"
	"penstock/pkg/model"
	nodev1 "penstock/proto/penstock/node/v1"
	api "penstock/proto/penstock/v1"
)

// Service implements AttachmentService on the master's leader.
type Service struct {
	api.UnimplementedAttachmentServiceServer
	Cluster *cluster.Cluster
	Replica *Replica
}

// target is an object that a caller has the right to.
type target struct {
	tree   *model.Tree
	object *model.Object
	caller access.Caller
}

func (s *Service) target(ctx context.Context, right access.Right, path string) (t target, err error) {
	if path, err = model.Clean(path); err == nil {
		err = s.Cluster.Verify()
	}
	if t.tree = s.Cluster.Tree(); err == nil {
		t.caller, err = access.Check(ctx, t.tree, right, path)
	}
	if err != nil {
		return t, err
	} else if t.object = t.tree.Get(path); t.object == nil {
		return t, t.tree.Missing(path)
	}
	return t, nil
}

func (s *Service) find(ctx context.Context, right access.Right, req *api.AttachmentRequest) (target, *nodev1.Attach, error) {
	t, err := s.target(ctx, right, req.Path)
	if err != nil {
		return t, nil, err
	}
	a, err := t.tree.Attachment(t.object, req.Name)
	return t, a, err
}

func (t target) command(a *nodev1.Attach) *nodev1.Command {
	a.Object = t.object.ID
	return &nodev1.Command{Author: t.caller.Author(), Body: &nodev1.Command_Attach{Attach: a}}
}

func public(a *nodev1.Attach) *api.Attachment {
	return &api.Attachment{Name: a.Name, Size: a.Size, Time: a.Time}
}

// Put implements AttachmentService. The content is spread before the model lists it, so any later leader can get it.
func (s *Service) Put(ctx context.Context, req *api.AttachmentRequest) (*api.Attachment, error) {
	t, err := s.target(ctx, access.Edit, req.Path)
	if err != nil {
		return nil, err
	} else if len(req.Content) > client.MaxAttachmentSize {
		return nil, model.Invalid("an attachment may take %s, and this one is larger", kind.Size(client.MaxAttachmentSize))
	}
	hash := sha256.Sum256(req.Content)
	a := &nodev1.Attach{Name: req.Name, Hash: hash[:], Size: uint64(len(req.Content)), Time: timestamppb.Now()}
	if _, _, err := model.Apply(t.tree, t.command(a)); err != nil {
		return nil, err
	}
	if err := s.Replica.spread(ctx, req.Content, s.Cluster.Voters()); err != nil {
		return nil, err
	}
	_, err = s.Cluster.Propose(ctx, t.command(a))
	return public(a), err
}

// Get implements AttachmentService.
func (s *Service) Get(ctx context.Context, req *api.AttachmentRequest) (*api.Attachment, error) {
	_, a, err := s.find(ctx, access.View, req)
	if err != nil {
		return nil, err
	}
	answer := public(a)
	answer.Content, err = s.Replica.Content(ctx, a)
	return answer, err
}

// Delete implements AttachmentService.
func (s *Service) Delete(ctx context.Context, req *api.AttachmentRequest) (*api.Attachment, error) {
	t, a, err := s.find(ctx, access.Edit, req)
	if err != nil {
		return nil, err
	}
	_, err = s.Cluster.Propose(ctx, t.command(&nodev1.Attach{Name: a.Name}))
	return public(a), err
}

// List implements AttachmentService.
func (s *Service) List(ctx context.Context, req *api.AttachmentRequest) (*api.AttachmentList, error) {
	t, err := s.target(ctx, access.View, req.Path)
	if err != nil {
		return nil, err
	}
	list := &api.AttachmentList{}
	for _, a := range t.tree.Attachments(t.object) {
		list.Attachments = append(list.Attachments, public(a))
	}
	return list, nil
}
