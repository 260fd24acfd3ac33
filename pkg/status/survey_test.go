package status_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"penstock/pkg/model"
	"penstock/pkg/status"
	journalpb "penstock/proto/penstock/journal/v1"
	nodev1 "penstock/proto/penstock/node/v1"
	api "penstock/proto/penstock/v1"
)

// fleet has cores of 13 connectors, which each have one point queued for their core's two buffers.
type fleet struct {
	t       *testing.T
	tree    *model.Tree
	figures map[uint64]*nodev1.InspectResponse // of the nodes in reach
	asked   atomic.Int64
}

func corePath(n int) string { return fmt.Sprintf("%s/Plant%d", model.MasterPath, n) }

func newFleet(t *testing.T, cores int) *fleet {
	f := &fleet{t: t, tree: model.Empty(), figures: map[uint64]*nodev1.InspectResponse{}}
	f.do(&nodev1.Command{Body: &nodev1.Command_Found{Found: &nodev1.Found{Address: "127.0.0.1:1", Key: []byte("master")}}})
	var edits []*api.Edit
	put := func(path, kind string, properties map[string]any) {
		text, _ := json.Marshal(properties)
		edits = append(edits, &api.Edit{Operation: api.Operation_OPERATION_PUT, Path: path, Kind: kind, Properties: string(text)})
	}
	for n := range cores {
		core := corePath(n)
		put(core, "LocalCore", map[string]any{"data_store_sets": []any{map[string]any{"name": "site", "stores": []string{core + "/A", core + "/B"}}}})
		put(core+"/A", "Buffer", map[string]any{})
		put(core+"/B", "Buffer", map[string]any{})
		for line := range 13 {
			put(fmt.Sprintf("%s/Line%d", core, line), "Connector", map[string]any{"archive": "site"})
		}
	}
	f.do(&nodev1.Command{Body: &nodev1.Command_Change{Change: &nodev1.Change{Edits: edits}}})
	for _, c := range f.tree.Components()[1:] {
		secret := []byte(c.Path)
		f.do(&nodev1.Command{Body: &nodev1.Command_IssueJoin{IssueJoin: &nodev1.IssueJoin{Component: c.ID, TokenHash: secret, Expires: timestamppb.Now()}}})
		f.do(&nodev1.Command{Body: &nodev1.Command_Join{Join: &nodev1.Join{Component: c.ID, TokenHash: secret, Key: secret, Address: "127.0.0.1:1"}}})
	}
	for _, c := range append(f.tree.Nodes(), f.tree.ByID(model.MasterID)) {
		f.figures[c.ID] = &nodev1.InspectResponse{Flows: map[uint64]*api.FlowStatus{}, Reports: map[uint64]*nodev1.Reports{}}
	}
	for _, c := range f.tree.Components() {
		if c.Kind == "Connector" {
			f.queue(c, f.tree.Get(model.Dir(c.Path)+"/A"))
			f.queue(c, f.tree.Get(model.Dir(c.Path)+"/B"))
		}
	}
	return f
}

func (f *fleet) do(command *nodev1.Command) {
	var err error
	if f.tree, _, err = model.Apply(f.tree, command); err != nil {
		f.t.Fatal(err)
	}
}

func (f *fleet) queue(source, store *model.Object) {
	f.figures[source.ID].Flows[store.ID] = &api.FlowStatus{Ledger: &api.Ledger{Accepted: 1, Queued: 1}}
	reports := f.figures[f.tree.Owner(store.Path).ID].Reports
	if reports[store.ID] == nil {
		reports[store.ID] = &nodev1.Reports{BySource: map[uint64]*nodev1.Report{}}
	}
	cursor := &journalpb.Cursor{Accepted: 1, Spans: []*journalpb.Span{{End: 1, Progress: &journalpb.Progress{}}}}
	reports[store.ID].BySource[source.ID] = &nodev1.Report{Node: status.NodeOf(source), Cursor: cursor}
}

type peer struct {
	grpc.ClientConnInterface
	fleet *fleet
	id    uint64
}

func (p peer) Invoke(_ context.Context, _ string, _, reply any, _ ...grpc.CallOption) error {
	p.fleet.asked.Add(1)
	if p.fleet.figures[p.id] == nil {
		return errors.New("out of reach")
	}
	proto.Merge(reply.(proto.Message), p.fleet.figures[p.id])
	return nil
}

func (f *fleet) surveyor() *status.Surveyor {
	return status.NewSurveyor(func(id uint64) grpc.ClientConnInterface { return peer{fleet: f, id: id} },
		func(uint64) time.Time { return time.Unix(1772352000, 0) })
}

func TestALargeFleetIsSurveyedQuicklyAndOneObjectAsksFewNodes(t *testing.T) {
	f := newFleet(t, 100)
	surveyor, start, queued := f.surveyor(), time.Now(), uint64(0)
	survey := surveyor.Survey(t.Context(), f.tree)
	for _, o := range append(f.tree.Components(), f.tree.Actors()...) {
		queued += survey.Of(o).Ledger.Queued
	}
	if took := time.Since(start); queued != 2*2600 || took > 20*time.Second {
		t.Errorf("counted %d points in %v", queued, took)
	}
	t.Log("the whole fleet took", time.Since(start))
	for path, want := range map[string]int64{corePath(7) + "/A": 14, corePath(7) + "/Line3": 4} {
		f.asked.Store(0)
		if surveyor.SurveyFor(t.Context(), f.tree, f.tree.Get(path)); f.asked.Load() > want {
			t.Errorf("%s asked %d nodes", path, f.asked.Load())
		}
	}
}

func TestOneObjectsSurveySaysWhatTheWholeDoes(t *testing.T) {
	f := newFleet(t, 3)
	stray, store := f.tree.Get(corePath(0)+"/Line0"), f.tree.Get(corePath(1)+"/A")
	for what, change := range map[string]func(){
		"a backlog from an earlier set": func() { f.queue(stray, store) },
		"a source out of reach":         func() { delete(f.figures, f.tree.Get(corePath(1)+"/Line1").ID) },
		"a host out of reach":           func() { f.queue(stray, f.tree.Get(corePath(2)+"/A")); delete(f.figures, f.tree.Get(corePath(2)).ID) },
	} {
		objects := append(f.tree.Components(), f.tree.Actors()...)
		surveyors := make([]*status.Surveyor, len(objects))
		for i := range surveyors {
			surveyors[i] = f.surveyor()
			surveyors[i].Survey(t.Context(), f.tree)
		}
		change()
		for i, o := range objects {
			got := surveyors[i].SurveyFor(t.Context(), f.tree, o).Of(o)
			if want := surveyors[i].Survey(t.Context(), f.tree).Of(o); !proto.Equal(got, want) {
				t.Errorf("with %s:\n got %v\nwant %v", what, got, want)
			}
		}
	}
}

func TestANodeOutOfReachHasNoForecast(t *testing.T) {
	f := newFleet(t, 1)
	line, surveyor := f.tree.Get(corePath(0)+"/Line0"), f.surveyor()
	f.figures[line.ID].Journal = &api.JournalStatus{Bytes: 7, TimeUntilFull: durationpb.New(time.Minute)}
	surveyor.Survey(t.Context(), f.tree)
	delete(f.figures, line.ID)
	got := surveyor.SurveyFor(t.Context(), f.tree, line).Of(line)
	if got.Journal.Bytes != 7 || got.Journal.TimeUntilFull != nil || !strings.HasPrefix(got.Warnings[0], line.Path+" is out of reach since 2026-03-01T08:00:00Z") {
		t.Errorf("got %v", got)
	}
}

func TestAnInputWarnsUntilItIsConnected(t *testing.T) {
	f := newFleet(t, 1)
	line := f.tree.Get(corePath(0) + "/Line0")
	f.do(&nodev1.Command{Body: &nodev1.Command_Change{Change: &nodev1.Change{Edits: []*api.Edit{{
		Operation: api.Operation_OPERATION_PUT, Path: line.Path + "/In", Kind: "KafkaInput", Properties: `{"bootstrap_servers": "127.0.0.1:1", "topic": "t"}`,
	}}}}})
	input := f.tree.Get(line.Path + "/In")
	warnings := func() string {
		return fmt.Sprint(f.surveyor().SurveyFor(t.Context(), f.tree, input).Of(input).Warnings)
	}
	before := warnings()
	f.figures[line.ID].Actors = map[uint64]*api.ObjectStatus{input.ID: {State: "good", Input: &api.InputStatus{Connected: true}}}
	if after := warnings(); before != "[it is connecting]" || after != "[]" {
		t.Errorf("got %s, then %s", before, after)
	}
}
