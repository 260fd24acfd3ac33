package api

import (
	"context"

	"penstock/pkg/access"
	pb "penstock/proto/penstock/v1"
)

// attachmentRelay passes calls on to the master, which checks their callers.
type attachmentRelay struct {
	pb.UnimplementedAttachmentServiceServer
	master pb.AttachmentServiceClient
}

func (s attachmentRelay) Put(ctx context.Context, req *pb.AttachmentRequest) (*pb.Attachment, error) {
	return s.master.Put(access.OnBehalf(ctx), req)
}

func (s attachmentRelay) Get(ctx context.Context, req *pb.AttachmentRequest) (*pb.Attachment, error) {
	return s.master.Get(access.OnBehalf(ctx), req)
}

func (s attachmentRelay) Delete(ctx context.Context, req *pb.AttachmentRequest) (*pb.Attachment, error) {
	return s.master.Delete(access.OnBehalf(ctx), req)
}

func (s attachmentRelay) List(ctx context.Context, req *pb.AttachmentRequest) (*pb.AttachmentList, error) {
	return s.master.List(access.OnBehalf(ctx), req)
}
