package model_test

import (
	"testing"

	"penstock/pkg/model"
	journalv1 "penstock/proto/penstock/journal/v1"
)

func TestAReplacedNodesFiguresStayInEverySliceUntilTheirStoreGoes(t *testing.T) {
	s := newSite(t)
	for i, count := range []uint64{5, 9, 7} {
		replace := s.issue(plant, string(rune('a'+i)))
		replace.GetIssueJoin().Revoke = true
		replace.GetIssueJoin().Vanished = map[uint64]*journalv1.Vanished{s.id(store): {Count: count}, 1: {Count: 1}}
		s.do(replace)
	}
	figures := follow(t, model.Empty(), s.Tree, s.id(other)).Get(plant).Node.Vanished
	equal(t, []any{len(figures), figures[s.id(store)].GetCount()}, []any{1, 9})
	s.do(change(remove(store, true)))
	equal(t, len(s.Get(plant).Node.Vanished), 0)
}
