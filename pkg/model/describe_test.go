package model_test

import (
	"errors"
	"fmt"
	"testing"

	"penstock/pkg/model"
	nodev1 "penstock/proto/penstock/node/v1"
)

// vet says what becomes of a definition.
func (s *system) vet(sender string, id uint64, path string) string {
	item := &nodev1.Item{PrpId: model.ValueID(id), Path: path, Properties: "{}"}
	if errors.Is(s.VetItems(s.id(sender), []*nodev1.Item{item}), model.ErrDenied) {
		return "refused"
	} else if item.Properties == "" {
		return "by path"
	}
	return "taken"
}

func TestANodeSendsOnlyTheItemsAtAndBelowItsComponent(t *testing.T) {
	const mill = plant + "/Mill"
	s := newSite(t)
	s.do(change(put(other+"/level", "Item", ""), move(line, mill)))
	own, declared, foreign := s.id(mill)+model.IDStep, s.id(mill+"/pump/flow"), s.id(other+"/level")
	for _, c := range []struct {
		sender, path string
		id           uint64
		want         string
	}{
		{mill, mill + "/new", own, "taken"},
		{mill, line + "/new", own, "taken"},
		{mill, mill + "/pump/flow", declared, "taken"},
		{plant, mill + "/new", own, "taken"},
		{mill, mill + "2/new", own, "refused"},
		{mill, plant + "/new", own, "refused"},
		{mill, other + "/level", own, "refused"},
		{mill, "", own, "refused"},
		{mill, mill + "/new", foreign, "by path"},
		{mill, mill + "/new", s.id(other) + model.IDStep, "by path"},
		{mill, mill + "/new", s.id(plant) + model.IDStep, "by path"},
	} {
		equal(t, fmt.Sprint(c, s.vet(c.sender, c.id, c.path)), fmt.Sprint(c, c.want))
	}
	equal(t, errors.Is(s.VetItems(declared, []*nodev1.Item{{Path: mill + "/pump/flow/x"}}), model.ErrNotFound), true)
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
	equal(t, s.vet(line, s.id(line+"/pushed"), line+"/pushed"), "taken")
}
