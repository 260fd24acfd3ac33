// Package simulator is a source of made-up measurements.
package simulator

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"penstock/pkg/actor"
	"penstock/pkg/kind"
	"penstock/pkg/model"
	"penstock/pkg/push"
	"penstock/pkg/vqt"
	api "penstock/proto/penstock/v1"
)

// retryDelay spaces the tries of a scan that was refused.
const retryDelay = time.Second

// Simulator is an actor that writes to items below its own object.
type Simulator struct {
	router *push.Router
	plant  *plant // goes on from one Run to the next
	status atomic.Pointer[api.ObjectStatus]
}

// New makes a simulator that starts at its first scan.
func New(router *push.Router) *Simulator {
	s := &Simulator{router: router}
	s.status.Store(&api.ObjectStatus{State: actor.Good})
	return s
}

// Run scans until ctx ends or the scans are done. A refused scan is tried again, so the values have no gap.
func (s *Simulator) Run(ctx context.Context, object *model.Object) {
	spec := object.Spec.(*kind.Simulator)
	if !s.plant.fits(spec) {
		s.plant = newPlant(spec)
	}
	// A move takes effect just before it ends this Run, and no scan may create items at the old path.
	inPlace := func(string, uint64) error {
		if now := s.router.Model.Tree().Get(object.Path); now == nil || now.ID != object.ID {
			return errors.New("the simulator has moved")
		}
		return nil
	}
	stream := s.router.NewStream(ctx, inPlace)
	defer func() { stream.Close() }()
	ticker := time.NewTicker(spec.Interval)
	defer ticker.Stop()
	var scan, sent vqt.Batch
	for ctx.Err() == nil && (spec.Scans == 0 || s.plant.scans < spec.Scans) {
		if scan.Len() == 0 {
			s.plant.scan(&scan, time.Now().UnixNano())
		}
		sent.Reset()
		sent.Extend(&scan)
		receipt, err := stream.Send(push.Request{Points: &sent, Names: s.plant.names, Under: object.Path})
		if err == nil {
			err = receipt.Wait(context.WithoutCancel(ctx))
		}
		next := ticker.C
		if err == nil {
			scan.Reset()
			s.plant.scans++
			s.status.Store(&api.ObjectStatus{State: actor.Good, LastExecutionTime: timestamppb.Now()})
		} else {
			stream.Close()
			stream, next = s.router.NewStream(ctx, inPlace), time.After(retryDelay)
			s.status.Store(&api.ObjectStatus{State: actor.Bad, LastError: err.Error(), LastExecutionTime: s.Status().LastExecutionTime})
		}
		select {
		case <-ctx.Done():
		case <-next:
		}
	}
}

// Rest implements actor.Actor.
func (s *Simulator) Rest() {}

// Status implements actor.Actor.
func (s *Simulator) Status() *api.ObjectStatus { return proto.CloneOf(s.status.Load()) }
