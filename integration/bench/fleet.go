package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"penstock/integration/site"
	api "penstock/proto/penstock/v1"
)

// The figures of the fleet.
const (
	applySeconds    = "s from ctl apply until in effect on all nodes"
	editSeconds     = "s from ctl set until in effect on all nodes"
	failoverSeconds = "s from SIGKILL of the leader until ctl set succeeds"
	healedSeconds   = "s from SIGKILL of the leader until an edit is in effect on all others"
	statusSeconds   = "s for ctl status of the fleet"
	idleLoad        = "% of a core for all nodes when idle"
)

const (
	fleetConnectors   = 200
	connectorsPerCore = 20
	itemsPerConnector = 5000
	masterNodes       = 3
)

// fleet is a master of several nodes, with local cores and their connectors.
type fleet struct {
	*site.Site
	job                        *job
	members, cores, connectors []*site.Node
	edits                      int
	figures                    figures
}

func measureFleet(env *environment) (_ figures, err error) {
	f := &fleet{job: &job{environment: env}, figures: figures{}}
	defer f.job.cleanups.run()
	if err := f.job.makeDir(); err != nil {
		return nil, err
	}
	if f.Site, err = site.Start(env.bin, f.job.dir); err != nil {
		return nil, err
	}
	f.job.atEnd(f.Close)
	for _, step := range []func() error{f.joinMembers, f.joinSites, f.apply, f.idle, f.editAndAsk, f.failOver, f.check} {
		if err := step(); err != nil {
			return nil, err
		}
	}
	return f.figures, nil
}

// paths gives the connectors, each after its core.
func (f *fleet) paths(yield func(path string, isCore bool) bool) {
	for i := range max(1, int(fleetConnectors*f.job.scale)) {
		core := fmt.Sprintf("%s/Plant%d", site.MasterPath, i/connectorsPerCore+1)
		if i%connectorsPerCore == 0 && !yield(core, true) || !yield(fmt.Sprintf("%s/Connector%d", core, i+1), false) {
			return
		}
	}
}

// model gives the model file, with so many items for each connector.
func (f *fleet) model(items int) string {
	var file strings.Builder
	file.WriteString("objects:\n")
	names := load{items: items}.names()
	for path, isCore := range f.paths {
		if isCore {
			fmt.Fprintf(&file, "  - path: %s\n    kind: LocalCore\n", path)
			continue
		}
		fmt.Fprintf(&file, "  - path: %s\n    kind: Connector\n", path)
		for i, name := range names {
			fmt.Fprintf(&file, "  - path: %s/%s\n    kind: Item\n    units: %s\n", path, name, []string{"bar", "m3/h", "degC", "rpm", "A"}[i%5])
		}
	}
	return file.String()
}

func (f *fleet) joinMembers() error {
	for f.members = []*site.Node{f.Master}; len(f.members) < masterNodes; {
		n, err := f.JoinCore(site.MasterPath)
		if err != nil {
			return err
		}
		f.members = append(f.members, n)
	}
	_, err := f.leader()
	return err
}

// leader waits until all members vote.
func (f *fleet) leader() (leader int, err error) {
	err = retry(func() error {
		out, err := f.Ctl("cluster", "-o", "json")
		if err != nil {
			return err
		}
		var list []struct {
			Address       string
			Leader, Voter bool
		}
		err = json.Unmarshal([]byte(out), &list)
		leader = -1
		for _, m := range list {
			if !m.Voter {
				err = fmt.Errorf("%s has no vote", m.Address)
			} else if m.Leader {
				leader = slices.IndexFunc(f.members, func(n *site.Node) bool { return n.Address == m.Address })
			}
		}
		if err == nil && leader < 0 {
			err = errors.New("the master has no leader")
		}
		return err
	})
	return leader, err
}

func (f *fleet) joinSites() error {
	if err := f.Apply(f.model(0)); err != nil {
		return err
	}
	for path, isCore := range f.paths {
		join, list := f.JoinConnector, &f.connectors
		if isCore {
			join, list = f.JoinCore, &f.cores
		}
		n, err := join(path)
		if err != nil {
			return err
		}
		*list = append(*list, n)
	}
	return f.editEverywhere(0)
}

// change runs ctl, and counts the nodes that it says do not have the change in effect.
func (f *fleet) change(args ...string) (behind int, err error) {
	var notes strings.Builder
	cmd := site.Command(f.job.bin, "ctl", append([]string{"--context", f.ContextFile}, args...)...)
	cmd.Stderr = &notes
	if _, err := site.Output(cmd); err != nil {
		return 0, fmt.Errorf("%w%s", err, &notes)
	}
	if notes.Len() == 0 {
		return 0, nil
	}
	_, nodes, ok := strings.Cut(notes.String(), "out of reach: ")
	if !ok {
		return 0, fmt.Errorf("ctl %s said: %s", args[0], &notes)
	}
	return strings.Count(nodes, ", ") + 1, nil
}

// edit changes the master's own object, which is in every node's slice.
func (f *fleet) edit() (behind int, err error) {
	f.edits++
	return f.change("set", site.MasterPath, fmt.Sprintf("description=edit %d", f.edits))
}

// editEverywhere edits until a change is in effect on all nodes but the dead.
func (f *fleet) editEverywhere(dead int) error {
	return retry(func() error {
		behind, err := f.edit()
		if err == nil && behind != dead {
			err = fmt.Errorf("an edit is not in effect on %d nodes", behind)
		}
		return err
	})
}

func (f *fleet) apply() error {
	file := filepath.Join(f.job.dir, "model.yaml")
	if err := os.WriteFile(file, []byte(f.model(itemsPerConnector)), 0o600); err != nil {
		return err
	}
	start := time.Now()
	behind, err := f.change("apply", "-f", file)
	if behind > 0 { // ctl does not wait for slow nodes, but the clock does
		err = f.editEverywhere(0)
	}
	f.figures[applySeconds] = time.Since(start).Seconds()
	return err
}

// usage sums the CPU time of each kind of node since its start, and takes the highest peak of memory.
func (f *fleet) usage() (total float64) {
	for name, nodes := range map[string][]*site.Node{"master": f.members, "core": f.cores, "connector": f.connectors} {
		sum := 0.0
		for _, n := range nodes {
			f.figures.addUsage(map[string]int{name: n.PID()}, nil)
			sum += f.figures[name+cpuSeconds]
		}
		if sum > 0 {
			f.figures[name+cpuSeconds], total = sum, total+sum
		}
	}
	return total
}

func (f *fleet) idle() error {
	const settling, watched = 10 * time.Second, 10 * time.Second
	time.Sleep(settling) // for the collectors of garbage
	before := f.usage()
	time.Sleep(watched)
	if before > 0 {
		f.figures[idleLoad] = 100 * (f.usage() - before) / watched.Seconds()
	}
	return nil
}

func (f *fleet) editAndAsk() error {
	return errors.Join(
		f.timeRepeatedly(editSeconds, func() error { return f.editEverywhere(0) }),
		f.timeRepeatedly(statusSeconds, func() error { _, err := f.Ctl("status"); return err }),
	)
}

// timeRepeatedly records the median.
func (f *fleet) timeRepeatedly(figure string, work func() error) error {
	times := make([]float64, 5)
	for i := range times {
		start := time.Now()
		if err := work(); err != nil {
			return err
		}
		times[i] = time.Since(start).Seconds()
	}
	f.figures[figure] = quantile(times, 0.5)
	return nil
}

func (f *fleet) failOver() error {
	leader, err := f.leader()
	if err != nil {
		return err
	}
	f.usage()
	start := time.Now()
	f.members[leader].Kill()
	var behind int
	err = retry(func() (err error) { behind, err = f.edit(); return err })
	if f.figures[failoverSeconds] = time.Since(start).Seconds(); err == nil && behind != 1 {
		err = f.editEverywhere(1)
	}
	f.figures[healedSeconds] = time.Since(start).Seconds()
	return err
}

// check counts the items of each connector. With the master gone, it lists them from its own slice.
func (f *fleet) check() error {
	for _, n := range f.members {
		n.Kill()
	}
	for _, n := range f.connectors {
		if count, err := countItems(n); err != nil {
			return fmt.Errorf("list %s: %w", n.Path, err)
		} else if count != itemsPerConnector {
			return fmt.Errorf("%s has %d items, not %d", n.Path, count, itemsPerConnector)
		}
	}
	return nil
}

func countItems(n *site.Node) (count int, err error) {
	c, err := n.Client()
	if err != nil {
		return 0, err
	}
	defer c.Close()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	list, err := api.NewModelServiceClient(c.Conn()).List(ctx, &api.ListRequest{Path: n.Path, Recursive: true})
	for err == nil {
		var chunk *api.ListResponse
		chunk, err = list.Recv()
		for _, o := range chunk.GetObjects() {
			if o.Kind == "Item" {
				count++
			}
		}
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return count, err
}
