// Package simulator is a source of made-up measurements.
package simulator

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"penstock/pkg/actor"
	"penstock/pkg/input"
	"penstock/pkg/kind"
	"penstock/pkg/model"
	"penstock/pkg/push"
	"penstock/pkg/vqt"
	api "penstock/proto/penstock/v1"
)

// Simulator is an actor that writes to items below its own object.
type Simulator struct {
	router *push.Router
	log    *slog.Logger
	plant  *plant // goes on from one Run to the next
	gaps   input.Gaps
	status atomic.Pointer[api.ObjectStatus]
}

// New makes a simulator that starts at its first scan.
func New(router *push.Router, log *slog.Logger) *Simulator {
	s := &Simulator{router: router, log: log}
	s.status.Store(&api.ObjectStatus{State: actor.Good})
	return s
}

// Run scans until ctx ends or the scans are done.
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
	var sent vqt.Batch
	write := func(scans *vqt.Batch) error {
		sent.Reset()
		sent.Extend(scans)
		receipt, err := stream.Send(push.Request{Points: &sent, Names: s.plant.names, Under: object.Path})
		if err == nil {
			err = receipt.Wait(context.WithoutCancel(ctx))
		}
		if err == nil {
			s.status.Store(&api.ObjectStatus{State: actor.Good, LastExecutionTime: timestamppb.Now()})
			return nil
		}
		stream.Close()
		stream = s.router.NewStream(ctx, inPlace)
		s.status.Store(&api.ObjectStatus{State: actor.Bad, LastError: err.Error(), LastExecutionTime: s.status.Load().LastExecutionTime})
		return err
	}
	(&scanner{spec: spec, plant: s.plant, write: write, gaps: &s.gaps, log: s.log.With("source", object.Path)}).run(ctx)
}

// Rest implements actor.Actor.
func (s *Simulator) Rest() {}

// Status implements actor.Actor.
func (s *Simulator) Status() *api.ObjectStatus {
	status := proto.CloneOf(s.status.Load())
	status.Warnings = s.gaps.Warnings()
	return status
}
