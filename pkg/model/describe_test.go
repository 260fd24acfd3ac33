package model_test

import (
	"errors"
	"fmt"
	"testing"

	"penstock/pkg/model"
	nodev1 "penstock/proto/penstock/node/v1"
)

func TestANodeSendsOnlyTheItemsAtAndBelowItsComponent(t *testing.T) {
	const mill = plant + "/Mill"
	s := newSite(t)
	s.do(change(put(other+"/level", "Item", ""), move(line, mill)))
	own, declared, foreign := s.id(mill)+model.IDStep, s.id(mill+"/pump/flow"), s.id(other+"/level")
	for _, c := range []struct {
		sender, path string
		id           uint64
		allowed      bool
	}{
		{mill, mill + "/new", own, true},
		{mill, line + "/new", own, true},
		{mill, mill + "/pump/flow", declared, true},
		{plant, mill + "/new", own, true},
		{mill, mill + "2/new", own, false},
		{mill, plant + "/new", own, false},
		{mill, other + "/level", own, false},
		{mill, "", own, false},
		{mill, mill + "/new", foreign, false},
		{mill, mill + "/new", s.id(other) + model.IDStep, false},
		{mill, mill + "/new", s.id(plant) + model.IDStep, false},
	} {
		err := s.CheckSender(s.id(c.sender), []*nodev1.Item{{PrpId: model.ValueID(c.id), Path: c.path}})
		equal(t, fmt.Sprint(c, err == nil, errors.Is(err, model.ErrDenied)), fmt.Sprint(c, c.allowed, !c.allowed))
	}
	equal(t, errors.Is(s.CheckSender(declared, []*nodev1.Item{{Path: mill + "/pump/flow/x"}}), model.ErrNotFound), true)
}

func TestAnUndoGivesNoComponentAnIDFromAnothersLease(t *testing.T) {
	s := newSite(t)
	s.do(s.register(line, "pushed"))
	was := s.id(line + "/pushed")
	s.do(change(remove(line+"/pushed", false)))
	undo := command(&nodev1.Change{Undo: s.Log()[0].Id})
	same := system{s.Tree, t}
	same.do(undo)
	equal(t, same.id(line+"/pushed"), was)

	s.do(change(move(line, plant+"/Mill"), put(line, "Connector", "")))
	s.do(undo)
	equal(t, s.CheckSender(s.id(line), []*nodev1.Item{{PrpId: model.ValueID(s.id(line + "/pushed")), Path: line + "/pushed"}}), nil)
}
