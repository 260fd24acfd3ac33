//go:build cgo && unix

package integration_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"penstock/integration/history"
	"penstock/integration/service"
	"penstock/integration/site"
	"penstock/integration/witness"
)

const (
	simulatorPath = site.MasterPath + "/Simulator"
	feederPath    = site.MasterPath + "/Feeder"
)

// replicated is a master of several nodes that runs a buffer and a simulator, with a connector below it.
type replicated struct {
	*plant
	*witness.Witness
	out     outlet
	members []*site.Node
	// away has the members that are stopped or paused.
	away  map[*site.Node]bool
	loads map[*site.Node]*witness.Load
	// These are the terms and the repeats that have been accounted for.
	terms   int
	repeats uint64
	// late counts the journals that have yet to repeat their window, as they were away when the leader changed.
	late  int
	allow history.Allow
}

func startReplicated(t *testing.T, size int) *replicated {
	t.Helper()
	r := &replicated{
		plant: startMaster(t), Witness: witness.New(t), out: mqttOutlet(site.MasterPath, service.StartMosquitto(t), "plant"),
		away: map[*site.Node]bool{}, loads: map[*site.Node]*witness.Load{}, allow: history.Allow{Repeats: history.Any, Window: window},
	}
	// Order holds for each journal, so each load has a folder that stands for its source.
	script := strings.Replace(witness.Script, "source, iter.epoch", `syslib.getobject(prp_id):path():match("(.*)/"), iter.epoch`, 1)
	must(t, r.Apply(fmt.Sprintf(`objects:
  - {path: %s, kind: Core, archive: central, data_store_sets: [{name: central, stores: [%s]}]}
  - path: %[2]s
    kind: Buffer
    archive: none
    script: %q
    custom: {properties: {lines: "100"}}
    limits: {max_items: %d}
    processing: {retry_latency: 200ms}
    sink: %s
  - {path: %s, kind: Simulator, archive: none, items: 1, interval: 50ms}
  - {path: %s, kind: Connector, archive: central}`, site.MasterPath, r.out.path, script, window, r.out.sink, simulatorPath, feederPath)))
	r.Watch(r.out.path, witness.Store{Messages: r.out.read, Ledger: r.ledger})
	r.members = []*site.Node{r.Master}
	for range size - 1 {
		r.addMember(r.Master)
	}
	var err error
	r.connector, err = r.JoinConnector(feederPath, "--join", r.ctl("token", feederPath))
	must(t, err)
	r.terms = r.countTerms()
	return r
}

// addMember has a node join through another, and waits until it votes.
func (r *replicated) addMember(through *site.Node) *site.Node {
	r.t.Helper()
	n, err := r.JoinCore(site.MasterPath, "--join", r.ctl("token", site.MasterPath), "--parent", through.Address)
	must(r.t, err)
	r.members = append(r.members, n)
	r.awaitMember("a new voter", func(m memberStatus) bool { return m.Address == n.Address && m.Voter })
	return n
}

func (r *replicated) present() []*site.Node {
	return slices.DeleteFunc(slices.Clone(r.members), func(n *site.Node) bool { return r.away[n] })
}

// ctl tries again, since a busy machine may cause an election at any time.
func (r *replicated) ctl(args ...string) (output string) {
	r.t.Helper()
	waitFor(r.t, fmt.Sprint("ctl ", args), func() (err error) {
		output, err = r.present()[0].Ctl(args...)
		return err
	})
	return strings.TrimSpace(output)
}

type memberStatus struct {
	Address       string
	Leader, Voter bool
}

func (r *replicated) list() (list []memberStatus) {
	r.t.Helper()
	must(r.t, json.Unmarshal([]byte(r.ctl("cluster", "-o", "json")), &list))
	return list
}

// awaitMember gives a member that is present and meets a condition.
func (r *replicated) awaitMember(what string, met func(memberStatus) bool) (found *site.Node) {
	r.t.Helper()
	waitFor(r.t, what, func() error {
		list := r.list()
		for _, found = range r.present() {
			if slices.ContainsFunc(list, func(m memberStatus) bool { return m.Address == found.Address && met(m) }) {
				return nil
			}
		}
		return fmt.Errorf("the nodes are %+v", list)
	})
	return found
}

func (r *replicated) leader() *site.Node {
	r.t.Helper()
	return r.awaitMember("a leader", func(m memberStatus) bool { return m.Leader })
}

func (r *replicated) followers() []*site.Node {
	r.t.Helper()
	leader := r.leader()
	return slices.DeleteFunc(r.present(), func(n *site.Node) bool { return n == leader })
}

func (r *replicated) kill(n *site.Node) {
	n.Kill()
	r.away[n] = true
}

func (r *replicated) start(n *site.Node) {
	r.t.Helper()
	must(r.t, n.Start())
	r.away[n] = false
}

func (r *replicated) pause(n *site.Node) {
	r.t.Helper()
	must(r.t, n.Pause())
	r.away[n] = true
}

func (r *replicated) resume(n *site.Node) {
	r.t.Helper()
	must(r.t, n.Resume())
	r.away[n] = false
}

// source is the folder of a node's load.
func (r *replicated) source(n *site.Node) string {
	if n == r.connector {
		return feederPath
	}
	return fmt.Sprint(site.MasterPath, "/Load", slices.Index(r.members, n))
}

// load pushes to each node's own journal.
func (r *replicated) load(nodes ...*site.Node) {
	r.t.Helper()
	for _, n := range nodes {
		c, err := n.Client()
		must(r.t, err)
		r.t.Cleanup(func() { c.Close() })
		r.loads[n] = r.StartLoad(c, witness.Target{Source: r.source(n), Stores: []string{r.out.path}}, 1)
	}
	r.flowing()
}

// arrived counts the points at the broker by source. The script's own count, in iter.state, must agree with it.
func (r *replicated) arrived() map[string]int {
	r.t.Helper()
	counts, ranks := map[string]int{}, map[history.Receipt]int{}
	for _, message := range r.out.read() {
		lines, err := witness.Parse(message)
		must(r.t, err)
		for _, line := range lines {
			if ranks[line.Receipt] == 0 {
				counts[line.Source]++
				ranks[line.Receipt] = counts[line.Source]
			}
			if int(line.Rank) != ranks[line.Receipt] {
				r.t.Fatalf("%+v is point %d from its source, and iter.state says %d", line.Receipt, ranks[line.Receipt], line.Rank)
			}
		}
	}
	return counts
}

// flowing waits until the simulator has scanned again, and the broker has new points from every node that is present.
func (r *replicated) flowing() {
	r.t.Helper()
	start, due := time.Now(), map[string]int{}
	for n, load := range r.loads {
		if !r.away[n] {
			due[r.source(n)] = load.Sent()
		}
	}
	waitFor(r.t, "delivery to go on", func() error {
		got := r.arrived()
		for source, sent := range due {
			if got[source] <= sent {
				return fmt.Errorf("%v have arrived, and more than %v are due", got, due)
			}
		}
		return nil
	})
	waitFor(r.t, "a scan", func() error {
		var status struct {
			Scanned time.Time `json:"last_execution_time"`
		}
		if err := json.Unmarshal([]byte(r.ctl("status", simulatorPath, "-o", "json")), &status); err != nil || status.Scanned.After(start) {
			return err
		}
		return errors.New("the simulator stands still")
	})
}

func (r *replicated) countTerms() (terms int) {
	for _, n := range r.members {
		terms += strings.Count(n.Log(), `msg="leading the master"`)
	}
	return terms
}

// account checks the history after so many handovers, which may repeat nothing. Any other
// change of leader, whether the test or a busy machine caused it, may repeat a window from each source.
func (r *replicated) account(handovers int) {
	r.t.Helper()
	var tally history.Tally
	terms := 0
	for ; terms != r.countTerms(); tally = r.SoFar(r.out.path, r.allow) {
		terms = r.countTerms()
		r.flowing()
	}
	elections := max(terms-r.terms-handovers, 0)
	r.t.Logf("%d handovers and %d elections repeated %d points", handovers, elections, tally.Repeats-r.repeats)
	if tally.Repeats > r.repeats+uint64((elections*len(r.loads)+r.late)*window) {
		r.t.Error("that is too many")
	}
	r.terms, r.repeats, r.late = terms, tally.Repeats, 0
	for n := range r.loads {
		if r.away[n] && elections > 0 {
			r.late++
		}
	}
}

func (r *replicated) ledger() (history.Ledger, error) {
	status, err := r.present()[0].Status(r.out.path)
	if err == nil && (status.Stale || status.State != "good") {
		err = fmt.Errorf("the status is %+v", status)
	}
	return status.Ledger, err
}

// finish ends the loads, and checks that every point has arrived.
func (r *replicated) finish() {
	r.t.Helper()
	r.account(0)
	for _, load := range r.loads {
		load.Stop()
	}
	r.t.Logf("%+v", r.Verify(r.out.path, r.allow))
	r.arrived()
}
