//go:build cgo

package integration_test

import (
	"errors"
	"fmt"
	"path"
	"strings"
	"testing"
	"time"

	"penstock/integration/history"
	"penstock/integration/service"
	"penstock/integration/site"
	"penstock/integration/witness"
	"penstock/pkg/client"
)

// Two sites, of which the first reaches the master through a relay.
const (
	dmz    = site.MasterPath + "/DMZ"
	works  = dmz + "/Works"
	press  = works + "/Press"
	depot  = site.MasterPath + "/Depot"
	scales = depot + "/Scales"
)

// fleet has a buffer named ToMQTT on each of some hosts, under the history checker.
type fleet struct {
	*watched
	nodes map[string]*site.Node
}

func on(host string) string { return host + "/ToMQTT" }

// startFleet sends the points of each source to the buffers on its hosts, and starts the components, parents first.
func startFleet(t *testing.T, hosts map[string][]string, components ...string) *fleet {
	t.Helper()
	broker, outlets := service.StartMosquitto(t), map[string]outlet{}
	var sets []string
	for source, list := range hosts {
		var stores []string
		for _, host := range list {
			if stores = append(stores, on(host)); outlets[host].path == "" {
				outlets[host] = mqttOutlet(host, broker, path.Base(host))
			}
		}
		sets = append(sets, fmt.Sprintf("{name: %s, stores: [%s]}", path.Base(source), strings.Join(stores, ", ")))
	}
	archive := func(source string) string {
		if hosts[source] == nil {
			return "none"
		}
		return path.Base(source)
	}
	text := fmt.Sprintf("objects:\n- {path: %s, kind: Core, archive: %s, data_store_sets: [%s]}\n", site.MasterPath, archive(site.MasterPath), strings.Join(sets, ", "))
	kinds := map[string]string{dmz: "LocalCore", works: "LocalCore", depot: "LocalCore", press: "Connector", scales: "Connector"}
	for _, c := range components {
		text += fmt.Sprintf("- {path: %s, kind: %s, archive: %s}\n", c, kinds[c], archive(c))
	}
	var watched []outlet
	for _, out := range outlets {
		watched = append(watched, out)
		text += fmt.Sprintf("- {path: %s, kind: Buffer, script: %q, processing: {retry_latency: 200ms}, sink: %s}\n", out.path, witness.Script, out.sink)
	}
	f := &fleet{startMaster(t).watch(watched...), map[string]*site.Node{}}
	must(t, f.Apply(text))
	f.inBulk()
	f.nodes[site.MasterPath] = f.Master
	for _, c := range components {
		join := f.JoinCore
		if kinds[c] == "Connector" {
			join = f.JoinConnector
		}
		node, err := join(c)
		must(t, err)
		f.nodes[c] = node
	}
	return f
}

func (f *fleet) dial(n *site.Node) *client.Client {
	f.t.Helper()
	c, err := n.Client()
	must(f.t, err)
	f.t.Cleanup(func() { c.Close() })
	return c
}

func (f *fleet) push(to witness.Target, points []client.Point) {
	f.t.Helper()
	must(f.t, f.Push(f.t.Context(), f.dial(f.nodes[to.Source]), to, points...))
}

// ask repeats a command until its output has all the parts.
func (f *fleet) ask(n *site.Node, args []string, parts ...string) {
	f.t.Helper()
	waitFor(f.t, strings.Join(args, " "), func() error {
		out, err := n.Ctl(args...)
		for _, part := range parts {
			if !strings.Contains(strings.Join(strings.Fields(out), " "), part) {
				return errors.Join(err, fmt.Errorf("%q is missing from:\n%s", part, out))
			}
		}
		return err
	})
}

func (f *fleet) awaitArrivals(store string, count uint64) {
	f.t.Helper()
	waitFor(f.t, "points at "+store, func() error {
		if got := f.SoFar(store, history.Allow{}).Distinct; got < count {
			return fmt.Errorf("%d of %d have come", got, count)
		}
		return nil
	})
}

func TestPointsGoInEveryDirectionThroughARelay(t *testing.T) {
	t.Parallel()
	hosts := map[string][]string{press: {site.MasterPath, scales}, site.MasterPath: {works}, scales: {press}}
	f := startFleet(t, hosts, dmz, works, press, depot, scales)
	var loads []*witness.Load
	for source, list := range hosts {
		to := witness.Target{Source: source}
		for _, host := range list {
			to.Stores = append(to.Stores, on(host))
		}
		loads = append(loads, f.StartLoad(f.dial(f.nodes[source]), to, 2))
	}
	for _, store := range f.target.Stores {
		f.awaitArrivals(store, 100)
	}
	f.nodes[dmz].Kill()
	f.ask(f.Master, []string{"status"}, dmz+" LocalCore offline", press+" Connector offline", scales+" Connector good")
	must(t, f.nodes[dmz].Start())
	for _, load := range loads {
		awaitMore(t, load, 200)
		load.Stop()
	}
	for _, store := range f.target.Stores {
		f.Verify(store, history.Allow{})
	}
	if status, err := f.Status(dmz); err != nil || status.Ledger != (site.Ledger{}) {
		t.Errorf("the relay took points into its own journal: %+v, %v", status, err)
	}
	f.ask(f.nodes[scales], []string{"read", press + "/temperature"}, "temperature")
}

func TestUrgentPointsAndCallsPassABacklogOnACappedLink(t *testing.T) {
	t.Parallel()
	const limit, backlog = 10_000, 600
	f := startFleet(t, map[string][]string{press: {site.MasterPath}, works: {dmz}, site.MasterPath: {press}}, dmz, works, press)
	up, down := witness.Target{Source: press, Stores: []string{on(site.MasterPath)}}, witness.Target{Source: site.MasterPath, Stores: []string{on(press)}}
	urgent := witness.Target{Source: works, Stores: []string{on(dmz)}}
	link := f.startProxy(f.nodes[dmz])
	f.stop(f.nodes[works])
	f.nodes[works].Flags = []string{"--parent", link.Address()}
	must(t, f.nodes[works].Start())
	f.await(press, "the link", func(s site.Status) bool { return s.State == "good" })
	f.must(f.Ctl("set", on(dmz), "priority=10"))
	f.must(f.Ctl("set", works, fmt.Sprint("link.max_bandwidth=", limit)))

	start, before := time.Now(), link.Bytes()
	for n := 0; n < backlog; n += 20 { // 5 minutes' worth each way
		f.push(up, witness.Noise(n, n+20, 5000))
		f.push(down, witness.Noise(backlog+n, backlog+n+20, 5000))
	}
	for n := range 3 {
		pushed := time.Now()
		f.push(urgent, witness.Readings(n, n+1))
		f.awaitArrivals(on(dmz), uint64(n+1))
		t.Log("an urgent point took", time.Since(pushed))
	}
	f.await(press, "the backlog", func(s site.Status) bool { return s.Ledger.Queued > backlog/2 })
	if carried, took := link.Bytes()-before, time.Since(start); float64(carried) > 2*limit*(1.1*took.Seconds()+1) {
		t.Errorf("the link carried %d bytes in %v", carried, took)
	}
	f.must(f.Ctl("set", works, "link.max_bandwidth="))
	for _, store := range f.target.Stores {
		f.Verify(store, history.Allow{})
	}
}

func TestASiteRunsAloneAndCatchesUp(t *testing.T) {
	t.Parallel()
	f := startFleet(t, map[string][]string{press: {works, press, site.MasterPath}}, dmz, works, press)
	core, connector := f.nodes[works], f.nodes[press]
	to := witness.Target{Source: press, Stores: []string{on(works), on(press), on(site.MasterPath)}}
	f.must(f.Ctl("set", press, "journal.max_size=256KiB"))
	f.push(to, witness.Readings(0, 10))
	f.Verify(on(site.MasterPath), history.Allow{})

	// Each side creates an item that the other cannot know of.
	f.nodes[dmz].Kill()
	f.must(f.Ctl("create", "Item", press+"/noise", "description=from-the-master"))
	f.stop(f.Master)
	f.stop(core)
	f.stop(connector)
	must(t, connector.Start())
	must(t, core.Start())
	c, pushed := f.dial(connector), 10
	f.ask(core, []string{"status"}, press+" Connector good")
	tail, err := f.dial(core).Tail(t.Context(), site.MasterPath)
	must(t, err)
	for ; err == nil; pushed++ {
		err = f.Push(t.Context(), c, to, witness.Noise(pushed, pushed+1, 8000)...)
	}
	wantText(t, err.Error(), "the journal is full")
	tailed := map[string]bool{}
	for p, err := range tail {
		if absent, ok := errors.AsType[*client.AbsentError](err); ok {
			p.Item, err = absent.Node, nil
		}
		must(t, err)
		if tailed[p.Item] = true; len(tailed) == 3 {
			break
		}
	}
	if !tailed[press+"/noise"] || !tailed[dmz] || !tailed[site.MasterPath] {
		t.Errorf("the tail named %v", tailed)
	}
	for _, n := range []*site.Node{core, connector} {
		_, err = n.Ctl("set", press, "journal.max_size=1GiB")
		wantText(t, fmt.Sprint(err), "cannot be edited until the master is back")
	}
	f.stop(connector)
	connector.Flags = []string{"--journal-max-size", "1GiB"}
	must(t, connector.Start())
	f.push(to, witness.Noise(pushed, pushed+50, 8000))
	f.push(to, witness.Readings(5000, 5001))
	for _, store := range []string{on(works), on(press)} {
		f.awaitArrivals(store, f.Accepted(store))
	}
	for _, n := range []*site.Node{core, connector} {
		f.ask(n, []string{"status"}, site.MasterPath+" Core offline", works+" LocalCore good", press+" Connector good", on(works)+" Buffer good", on(press)+" Buffer good")
		f.ask(n, []string{"status", press}, "of 1.0 GiB")
		f.ask(n, []string{"read", press + "/temperature"}, fmt.Sprint(witness.Readings(5000, 5001)[0].Value))
		f.ask(n, []string{"read", press + "/noise"}, "noise")
	}

	must(t, f.Master.Start())
	must(t, f.nodes[dmz].Start())
	f.ask(connector, []string{"set", press, "description=back"})
	f.push(to, witness.Noise(6000, 6001, 10))
	for _, store := range to.Stores {
		f.Verify(store, history.Allow{})
	}
	f.ask(f.Master, []string{"get", press + "/noise"}, "from-the-master")
	f.ask(f.Master, []string{"read", press + "/noise"}, witness.Noise(6000, 6001, 10)[0].Value.(string))
}
