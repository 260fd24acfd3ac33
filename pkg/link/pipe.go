package link

import (
	"context"

	pb "penstock/proto/penstock/node/v1"
)

// Join keeps a link between two routers of one process, until ctx ends.
func Join(ctx context.Context, parent, child *Router) {
	for ctx.Err() == nil {
		ctx, stop := context.WithCancel(ctx)
		up, down, served := make(chan *pb.Frame), make(chan *pb.Frame), make(chan struct{})
		go func() {
			defer close(served)
			defer stop()
			_ = parent.Serve(ctx, child.self, pipe{ctx, down, up}) // either end says only that it was stopped
		}()
		_ = child.ServeParent(ctx, pipe{ctx, up, down})
		stop()
		<-served
	}
}

type pipe struct {
	ctx     context.Context
	out, in chan *pb.Frame
}

func (p pipe) Send(frame *pb.Frame) error {
	select {
	case p.out <- frame:
		return nil
	case <-p.ctx.Done():
		return p.ctx.Err()
	}
}

func (p pipe) Recv() (*pb.Frame, error) {
	select {
	case frame := <-p.in:
		return frame, nil
	case <-p.ctx.Done():
		return nil, p.ctx.Err()
	}
}
