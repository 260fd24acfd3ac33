package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"google.golang.org/grpc"

	"penstock/integration/proxy"
	"penstock/integration/site"
	"penstock/pkg/client"
	api "penstock/proto/penstock/v1"
)

// plant says how a Penstock site differs from the plain one.
type plant struct {
	// script names a file in scripts/, for the buffer that the connector feeds. With none, it feeds a publisher.
	script string
	// flags go to the local core and the connector.
	flags []string
	// kafka or mqtt gives that store a sink.
	kafka, mqtt bool
	// format is the publisher's, or what the script has as FORMAT.
	format      *format
	exactlyOnce bool
	// copies adds a buffer that reads what the first one writes.
	copies bool
	// proxied counts the bytes between the connector and the core.
	proxied bool
	// roundTrip, if set, delays that link instead.
	roundTrip time.Duration
}

// penstockPipe is push → connector → local core → script.
type penstockPipe struct {
	ctx      context.Context
	site     *site.Site
	requests []*api.PushRequest
	stream   *client.Stream
	// core and connector ask those nodes.
	core, connector api.StatusServiceClient
	points          api.PointServiceClient
	// last is the buffer whose script leaves the marks.
	last  string
	marks []mark
	// out has no destination unless there is a sink.
	out       reader
	publishes bool
	proxy     *proxy.Proxy
	pids      map[string]int
	// source is the connector, and journalDir its journal.
	source     *site.Node
	journalDir string
}

func (s plant) start(j *job) (pipe, error) {
	requests := columns(j)
	p, err := s.build(j, 5*patience)
	if err == nil {
		p.requests = requests
	}
	return p, err
}

// build starts a site, whose calls fail after a time.
func (s plant) build(j *job, lifetime time.Duration) (_ *penstockPipe, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), lifetime)
	j.atEnd(cancel)
	p := &penstockPipe{ctx: ctx, last: bufferPath, out: reader{format: s.format}, publishes: s.script == ""}
	if s.copies {
		p.last = copiesPath
	}
	if s.kafka {
		p.out.destination, err = j.newTopic()
	} else if s.mqtt {
		p.out.destination, err = j.newMailbox()
	}
	if err != nil {
		return nil, err
	}
	if p.site, err = site.Start(j.bin, j.dir); err != nil {
		return nil, err
	}
	j.atEnd(p.site.Close)
	model, err := s.model(j.markFrom, p.out.destination)
	if err != nil {
		return nil, err
	}
	if err := p.site.Apply(model); err != nil {
		return nil, err
	}
	return p, p.join(j, s)
}

// join starts the local core and the connector, and connects to both.
func (p *penstockPipe) join(j *job, s plant) error {
	core, err := p.site.JoinCore(corePath, s.flags...)
	if err != nil {
		return err
	}
	flags := s.flags
	if s.proxied {
		if p.proxy, err = proxy.Start(core.Address); err != nil {
			return err
		}
		j.atEnd(p.proxy.Close)
		flags = append([]string{"--parent", p.proxy.Address()}, flags...)
	} else if s.roundTrip > 0 {
		address, err := j.startDelay(core.Address, s.roundTrip)
		if err != nil {
			return err
		}
		flags = append([]string{"--parent", address}, flags...)
	}
	connector, err := p.site.JoinConnector(connectorPath, flags...)
	if err != nil {
		return err
	}
	p.source, p.journalDir = connector, filepath.Join(connector.Data, "journal")
	p.pids = map[string]int{driver: os.Getpid(), "connector": connector.PID(), "core": core.PID(), "master": p.site.Master.PID()}

	toCore, err := j.dial(core)
	if err != nil {
		return err
	}
	p.core = api.NewStatusServiceClient(toCore)
	return p.dialConnector(j)
}

func (p *penstockPipe) dialConnector(j *job) error {
	toConnector, err := j.dial(p.source)
	if err != nil {
		return err
	}
	p.connector, p.points = api.NewStatusServiceClient(toConnector), api.NewPointServiceClient(toConnector)
	p.stream = client.NewStream(p.ctx, toConnector, client.StreamOptions{})
	return nil
}

// dial connects to a node until the job ends.
func (j *job) dial(node *site.Node) (grpc.ClientConnInterface, error) {
	c, err := node.Client()
	if err != nil {
		return nil, err
	}
	j.atEnd(func() { c.Close() })
	return c.Conn(), nil
}

func (p *penstockPipe) processes() map[string]int { return p.pids }

func (p *penstockPipe) send(push int) error {
	_, err := p.stream.Send(p.requests[push])
	return err
}

func (p *penstockPipe) accepted() error { return p.stream.Wait(p.ctx, p.stream.Sent()) }

// await may poll slowly, because the marks carry their own times. A publisher leaves none, so its time includes the last poll's delay.
func (p *penstockPipe) await(points int) (_ []mark, err error) {
	if err := p.accepted(); err != nil {
		return nil, err
	}
	for _, buffer := range []string{bufferPath, p.last} {
		if err := p.drained(buffer, uint64(points)); err != nil {
			return nil, fmt.Errorf("%s: %w", buffer, err)
		} else if p.publishes {
			return []mark{{at: time.Now()}}, nil
		}
	}
	p.marks, err = p.marksOf(p.last)
	return p.marks, err
}

func (p *penstockPipe) marksOf(buffer string) ([]mark, error) {
	logs, err := p.core.Logs(p.ctx, &api.LogsRequest{Path: buffer})
	if err != nil {
		return nil, err
	}
	marks := make([]mark, len(logs.Lines))
	for i, line := range logs.Lines {
		m := &marks[i]
		m.at = line.Time.AsTime()
		if _, err := fmt.Sscan(line.Message, &m.Count, &m.Values, &m.Times); err != nil {
			return nil, fmt.Errorf("the script logged %q: %w", line.Message, err)
		}
	}
	return marks, nil
}

// drained waits until a buffer's ledger shows the points, and no others, as delivered. Its patience starts anew with each advance.
func (p *penstockPipe) drained(buffer string, points uint64) error {
	var delivered uint64
	for deadline := time.Now().Add(patience); ; time.Sleep(25 * time.Millisecond) {
		status, err := p.status(p.core, buffer)
		switch ledger := status.GetLedger(); {
		case err != nil:
			return err
		case status.ScriptErrorCount > 0:
			return errors.New(status.LastError)
		case ledger.GetAccepted() == points && ledger.GetDelivered() == points:
			return nil
		case ledger.GetDelivered() > delivered:
			delivered, deadline = ledger.GetDelivered(), time.Now().Add(patience)
		case time.Now().After(deadline):
			return fmt.Errorf("sent %d points, but the status is %v", points, status)
		}
	}
}

func (p *penstockPipe) status(node api.StatusServiceClient, path string) (*api.ObjectStatus, error) {
	resp, err := node.Status(p.ctx, &api.StatusRequest{Path: path})
	if err != nil {
		return nil, err
	}
	if len(resp.Objects) != 1 {
		return nil, fmt.Errorf("the status of %s has %d objects", path, len(resp.Objects))
	}
	return resp.Objects[0], nil
}

func (p *penstockPipe) received() (tally, error) {
	if p.out.destination != nil {
		return p.out.received()
	}
	if len(p.marks) == 0 {
		return tally{}, errNoMark
	}
	return p.marks[len(p.marks)-1].tally, nil
}
