package flow_test

import (
	"errors"
	"slices"
	"testing"
	"testing/synctest"

	"penstock/pkg/flow"
	"penstock/pkg/journal"
	"penstock/pkg/vqt"
	pb "penstock/proto/penstock/node/v1"
)

type guard struct {
	verdict error
	causes  []string
}

func (g *guard) Check(uint64, []*pb.Item) error   { return g.verdict }
func (g *guard) Refused(_, _ uint64, cause error) { g.causes = append(g.causes, cause.Error()) }

func TestRefusedPointsWaitInTheirJournalForALaterGuard(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, strict := newSite(t), &guard{verdict: errors.New("not its own")}
		s.attach(store, wide)
		s.push(5, vqt.IntValue(1), store)
		s.settle()
		s.receiver.SetGuard(strict)
		s.push(5, vqt.IntValue(1), store)
		times := s.drain(store, flow.Outcome{})
		if len(times) != 5 || !slices.Equal(strict.causes, []string{"not its own"}) {
			t.Fatalf("%v came, and the refusals are %q", times, strict.causes)
		}
		if got := s.receiver.Refusals(); !slices.Equal(got, []flow.Refusal{{Source: connector, Store: store, Cause: strict.verdict}}) {
			t.Fatalf("the receiver lists %v", got)
		}
		if s.receiver.SetGuard(&guard{}); len(s.receiver.Refusals()) > 0 {
			t.Fatal("the refusal outlasts its guard")
		}
		s.wantAll(append(times, s.drain(store, flow.Outcome{})...))
		s.wantLedger(store, journal.Ledger{Accepted: 10, Delivered: 10})
	})
}

func TestAPointWithoutADefinitionIsRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, g := newSite(t), &guard{}
		s.receiver.SetGuard(g)
		s.attach(store, wide)
		s.push(5, vqt.IntValue(1), store)
		for synctest.Wait(); len(s.frames) > 0; synctest.Wait() {
			if data := s.frames[0].GetFlow().GetData(); data != nil {
				data.Items = nil
			}
			s.carry(1)
		}
		if times := s.drain(store, flow.Outcome{}); len(times) > 0 || !slices.Equal(g.causes, []string{"it has not defined the item with prp_id 4294967297"}) {
			t.Fatalf("%v came, and the refusals are %q", times, g.causes)
		}
	})
}

// registry is a catalog whose one item the model lists late.
type registry struct {
	catalog
	listed    uint64
	described int
}

func (r *registry) Listed() uint64 { return r.listed }

func (r *registry) Describe(prpID, safID uint64) *pb.Item {
	definition := r.catalog.Describe(prpID, safID)
	if r.described++; prpID < r.listed {
		definition.Properties = "{}"
	}
	return definition
}

func TestAnItemIsDefinedAgainOnceWhenTheModelListsIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, r := newSite(t), &registry{}
		s.source.Catalog = r
		s.attach(store, wide)
		for _, r.listed = range []uint64{0, item - 1, item + 1, 2 * item} {
			s.push(1, vqt.IntValue(1), store)
			s.settle()
		}
		var d flow.Delivery
		if s.check(s.flows[store].Peek(&d, 10)); d.Items[item].Properties != "{}" || r.described != 2 {
			t.Fatalf("the store has %v after %d definitions", d.Items[item], r.described)
		}
	})
}
