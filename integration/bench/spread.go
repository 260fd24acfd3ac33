package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path"
	"strings"
	"time"

	"penstock/integration/site"
	"penstock/pkg/client"
	api "penstock/proto/penstock/v1"
)

const (
	idleConnector = "idle connector % of a core"
	idleCore      = "idle core % of a core"
	idleMaster    = "idle master % of a core"
)

// spreadWorkloads carry the same points with ten times the connectors or stores, or five times the copies.
func spreadWorkloads(standard load) []workload {
	standard.quarters = true
	against := func(id, title string, pushes int, more, fewer spread, ratio float64) workload {
		sides := []side{{name: more.String(), pushes: pushes, start: more.start}, {name: fewer.String(), pushes: pushes, start: fewer.start}}
		return workload{id, title, standard, method{measure: throughput}, sides, []target{{Figure: rate, Ratio: true, AtLeast: ratio}}}
	}
	return []workload{
		against("connectors", "100 connectors into one buffer", 5000, spread{connectors: 100, buffers: 1}, spread{connectors: 10, buffers: 1}, 0.1),
		against("buffers", "50 buffers on one core, each with its share of every push", 5000, spread{connectors: 1, buffers: 50}, spread{connectors: 1, buffers: 5}, 0.1),
		against("stores", "a set of five stores, each of which reads every point", 3000, spread{1, 5, true}, spread{1, 1, true}, 0.2),
		{
			"idle", "no points, on a core with 10 connectors and 50 buffers", standard, method{measure: idle},
			[]side{{name: "Penstock", pushes: 10, start: spread{connectors: 10, buffers: 50}.start}},
			[]target{{Figure: idleConnector, AtMost: 1}, {Figure: idleCore, AtMost: 1}, {Figure: idleMaster, AtMost: 1}},
		},
	}
}

// spread is a local core whose connectors take turns with the pushes. Each has all the load's items.
type spread struct {
	connectors, buffers int
	// copies gives each buffer all points. Otherwise each has an equal share of the pumps.
	copies bool
}

func (s spread) String() string {
	if s.connectors > 1 {
		return fmt.Sprint(s.connectors, " connectors")
	}
	return fmt.Sprint(s.buffers, " to store in")
}

func nthConnector(i int) string { return fmt.Sprint(connectorPath, "-", i) }
func nthBuffer(i int) string    { return fmt.Sprint(bufferPath, "-", i) }

// share is how many of some points each buffer gets.
func (s spread) share(points int) int {
	if s.copies {
		return points
	}
	return points / s.buffers
}

func (s spread) model(j *job) (string, error) {
	objects, stores, sets := []object{{"path": corePath, "kind": "LocalCore"}}, []string{}, []object{}
	for i := range s.buffers {
		buffer, err := plant{}.buffer(nthBuffer(i), "read", s.share(j.markFrom))
		if err != nil {
			return "", err
		}
		objects, stores = append(objects, buffer), append(stores, nthBuffer(i))
		sets = append(sets, object{"name": fmt.Sprint("share", i), "stores": stores[i : i+1]})
	}
	objects[0]["data_store_sets"] = append(sets, object{"name": "all", "stores": stores})
	names := j.names()
	for i := range s.connectors {
		objects = append(objects, object{"path": nthConnector(i), "kind": "Connector", "archive": "all"})
		for pump := 0; !s.copies && s.buffers > 1 && pump < len(names)/measuresOfPump; pump++ {
			folder := path.Join(nthConnector(i), path.Dir(names[pump*measuresOfPump]))
			objects = append(objects, object{"path": folder, "kind": "Folder", "archive": fmt.Sprint("share", pump%s.buffers)})
		}
	}
	file, err := json.Marshal(object{"objects": objects})
	return string(file), err
}

// spreadPipe uses the plain pipe only to ask the core.
type spreadPipe struct {
	spread
	asker    penstockPipe
	requests []*api.PushRequest
	streams  []*client.Stream
	pids     map[string]int
	// tallies has each buffer's.
	tallies []tally
}

func (s spread) start(j *job) (pipe, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 5*patience)
	j.atEnd(cancel)
	system, err := site.Start(j.bin, j.dir)
	if err != nil {
		return nil, err
	}
	j.atEnd(system.Close)
	model, err := s.model(j)
	if err := cmp.Or(err, system.Apply(model)); err != nil {
		return nil, err
	}
	core, err := system.JoinCore(corePath)
	if err != nil {
		return nil, err
	}
	toCore, err := j.dial(core)
	if err != nil {
		return nil, err
	}
	p := &spreadPipe{
		spread: s, asker: penstockPipe{ctx: ctx, core: api.NewStatusServiceClient(toCore)}, requests: columnsFor(j, s.connectors),
		pids: map[string]int{driver: os.Getpid(), "core": core.PID(), "master": system.Master.PID()},
	}
	for i := range s.connectors {
		connector, err := system.JoinConnector(nthConnector(i))
		if err != nil {
			return nil, err
		}
		conn, err := j.dial(connector)
		if err != nil {
			return nil, err
		}
		p.streams = append(p.streams, client.NewStream(ctx, conn, client.StreamOptions{}))
		if i == 0 {
			p.pids["connector"] = connector.PID()
		}
	}
	return p, nil
}

// processes has only the first connector.
func (p *spreadPipe) processes() map[string]int { return p.pids }

func (p *spreadPipe) send(push int) error {
	_, err := p.streams[push%len(p.streams)].Send(p.requests[push])
	return err
}

// await gives the mark of the buffer that finished last, if they have left any.
func (p *spreadPipe) await(points int) (latest []mark, err error) {
	for _, stream := range p.streams {
		if err := stream.Wait(p.asker.ctx, stream.Sent()); err != nil {
			return nil, err
		}
	}
	p.tallies = nil
	for i := range p.buffers {
		if err := p.asker.drained(nthBuffer(i), uint64(p.share(points))); err != nil {
			return nil, fmt.Errorf("%s: %w", nthBuffer(i), err)
		}
		marks, err := p.asker.marksOf(nthBuffer(i))
		if err != nil {
			return nil, err
		}
		for _, m := range marks {
			if p.tallies = append(p.tallies, m.tally); latest == nil || m.at.After(latest[0].at) {
				latest = []mark{m}
			}
		}
	}
	return latest, nil
}

func (p *spreadPipe) received() (sum tally, err error) {
	if len(p.tallies) != p.buffers {
		return sum, errNoMark
	}
	for _, t := range p.tallies {
		if p.copies && t != p.tallies[0] {
			return sum, errors.New("the stores of a set got different points")
		}
		sum = tally{sum.Count + t.Count, sum.Values + t.Values, sum.Times + t.Times}
	}
	if p.copies {
		return p.tallies[0], nil
	}
	return sum, nil
}

// idle measures what the nodes use once every flow has carried points and all has settled.
func idle(j *job, p pipe) (figures, error) {
	const settle, span = 10 * time.Second, 20 * time.Second
	if _, err := j.flood(p, j.warm, j.total); err != nil {
		return nil, err
	}
	time.Sleep(settle)
	before := cpuTimes(p.processes())
	time.Sleep(span)
	after, result := cpuTimes(p.processes()), figures{}
	for _, figure := range []string{idleConnector, idleCore, idleMaster} {
		process := strings.Fields(figure)[1]
		result[figure] = 100 * (after[process] - before[process]) / span.Seconds()
	}
	return result, nil
}
