//go:build cgo && unix

package integration_test

import (
	"fmt"
	"testing"
	"time"

	"penstock/integration/history"
	"penstock/integration/site"
	"penstock/integration/witness"
	"penstock/pkg/wire"
	api "penstock/proto/penstock/v1"
)

func TestArchivesOutlastKillsOfEveryNode(t *testing.T) {
	t.Parallel()
	const production, local = site.MasterPath + "/Production", feederPath + "/History"
	r := &replicated{plant: startMaster(t), Witness: witness.New(t), away: map[*site.Node]bool{}}
	// The least memory makes the archives flush and merge all the while.
	must(t, r.Apply(fmt.Sprintf(`objects:
  - {path: %s, kind: Core, memory_budget: 1MiB, data_store_sets: [{name: both, stores: [%s, %s]}]}
  - {path: %[3]s, kind: Archive}
  - {path: %s, kind: Connector, archive: both, memory_budget: 1MiB}`, site.MasterPath, production, local, feederPath)))
	var err error
	r.connector, err = r.JoinConnector(feederPath)
	must(t, err)
	load := r.StartLoad(r.client(), witness.Target{Source: feederPath, Stores: []string{production, local}}, 100)
	ledger := func(path string) (history.Ledger, error) {
		status, err := r.connector.Status(path)
		return status.Ledger, err
	}
	archived := func() {
		t.Helper()
		goal := uint64(load.Sent() + 15_000)
		waitFor(t, "more points to be archived", func() error {
			l, err := ledger(production)
			if err == nil && l.Delivered < goal {
				err = fmt.Errorf("the ledger is %+v", l)
			}
			return err
		})
	}
	archived()
	r.Master.Kill()
	must(t, r.Master.Start())
	r.members = []*site.Node{r.Master}
	r.addMember(r.Master)
	r.addMember(r.Master)

	for _, victim := range []func() *site.Node{r.leader, func() *site.Node { return r.followers()[0] }, r.leader} {
		archived()
		n := victim()
		r.kill(n)
		r.connector.Kill()
		must(t, r.connector.Start())
		archived()
		r.start(n)
	}
	frozen := r.leader()
	r.pause(frozen)
	archived()
	r.resume(frozen)
	for _, n := range r.members {
		n.Kill()
	}
	for _, n := range r.members {
		must(t, n.Start())
	}
	load.Stop()

	// History has no saf_ids, but the load's times rise, so its own order stands in for them.
	reader := api.NewHistoryServiceClient(r.client().Conn())
	for _, path := range []string{production, local} {
		drained, err := r.AwaitDrain(path, time.Minute, func() (history.Ledger, error) { return ledger(path) })
		must(t, err)
		req, id := &api.RawRequest{Span: &api.Span{Path: "temperature", Archive: path}}, uint64(0)
		for more := true; more; more = req.Page != "" {
			var page *api.RawResponse
			waitFor(t, "a page of history", func() (err error) { page, err = reader.Raw(t.Context(), req); return err })
			for _, row := range page.Points {
				p, err := wire.FromPoint(row)
				must(t, err)
				id++
				r.Receive(path, history.Receipt{Source: feederPath, SafID: id, Point: history.Point{Item: "temperature", Value: p.Value, Quality: p.Quality, Time: p.Time}})
			}
			req.Page = page.NextPage
		}
		must(t, r.Check(path, drained, history.Allow{}))
	}
}
