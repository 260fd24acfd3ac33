package main

import (
	"context"
	"encoding/binary"
	"fmt"
	"math"
	"os"
	"time"

	gopcua "github.com/gopcua/opcua"
	"github.com/gopcua/opcua/id"
	"github.com/gopcua/opcua/ua"

	"penstock/pkg/input/opcua/opcuatest"
)

func opcUaWorkload(l load) workload {
	return workload{
		"opcua", "OPC UA input, read by a script, from a server that replays the load", l, method{measure: throughput},
		[]side{{name: "Penstock", pushes: 1500, start: startOpcUaInput}, {name: "bare gopcua client", peer: true, pushes: 1500, start: startBareOpcUa}},
		[]target{{Figure: rate, Ratio: true}},
	}
}

// opcUaServer sends each push as one message, encoded beforehand, so that the client is the limit.
type opcUaServer struct {
	*opcuatest.Server
	pushes []encoded
}

// encoded is a DataChangeNotification.
type encoded []byte

func (e encoded) Encode() ([]byte, error) { return e, nil }

func startOpcUaServer(j *job) (*opcUaServer, error) {
	s := &opcUaServer{Server: &opcuatest.Server{Variables: j.names()}}
	stop, err := s.Start()
	if err == nil {
		j.atEnd(stop)
	}
	return s, err
}

// prepare waits for the client's handles, and encodes each value as a double with both its times.
func (s *opcUaServer) prepare(j *job) error {
	handles, deadline := make([]uint32, len(s.Variables)), time.Now().Add(patience)
	for i := 0; i < len(handles); {
		if handle, ok := s.Handle(s.Variables[i]); ok {
			handles[i], i = handle, i+1
		} else if time.Sleep(10 * time.Millisecond); time.Now().After(deadline) {
			return fmt.Errorf("the client did not subscribe to %s", s.Variables[i])
		}
	}
	const ticksPerMs, ticksAt1970 = 10_000, 116_444_736_000_000_000
	order := binary.LittleEndian
	for points := range j.pushes(j.total) {
		b := order.AppendUint32(nil, uint32(len(points)))
		for _, p := range points {
			b = append(order.AppendUint32(b, handles[p.item]), ua.DataValueValue|ua.DataValueSourceTimestamp|ua.DataValueServerTimestamp, byte(ua.TypeIDDouble))
			ticks := uint64(p.ms*ticksPerMs + ticksAt1970)
			b = order.AppendUint64(order.AppendUint64(order.AppendUint64(b, math.Float64bits(p.number)), ticks), ticks)
		}
		s.pushes = append(s.pushes, order.AppendUint32(b, 0)) // no diagnostics
	}
	return nil
}

func (s *opcUaServer) send(push int) error {
	data := &ua.ExtensionObject{
		TypeID: ua.NewFourByteExpandedNodeID(0, id.DataChangeNotification_Encoding_DefaultBinary), EncodingMask: ua.ExtensionObjectBinary, Value: s.pushes[push],
	}
	select {
	case s.Messages <- &ua.NotificationMessage{SequenceNumber: uint32(push + 1), NotificationData: []*ua.ExtensionObject{data}}:
		return nil
	case <-time.After(patience):
		return fmt.Errorf("the client did not ask for message %d", push+1)
	}
}

// opcUaPipe is server → connector → local core → script.
type opcUaPipe struct {
	*penstockPipe
	server *opcUaServer
}

func startOpcUaInput(j *job) (pipe, error) {
	server, err := startOpcUaServer(j)
	if err != nil {
		return nil, err
	}
	p, err := plant{script: "read"}.build(j, 5*patience)
	if err != nil {
		return nil, err
	}
	_, err = p.site.Ctl("create", "OpcUaInput", connectorPath+"/Plc", "endpoint="+server.Endpoint, "security_policy=None", `subtrees=[{"node": "`+opcuatest.Root+`"}]`)
	if err != nil {
		return nil, err
	}
	return opcUaPipe{p, server}, server.prepare(j)
}

func (p opcUaPipe) send(push int) error { return p.server.send(push) }

// bareOpcUa is the library's own subscription, which only adds up what it gets.
type bareOpcUa struct {
	*opcUaServer
	// marks has one for each message, and latest is the last that was taken from it.
	marks  chan mark
	latest mark
}

func startBareOpcUa(j *job) (pipe, error) {
	server, err := startOpcUaServer(j)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	j.atEnd(cancel)
	c, err := gopcua.NewClient(server.Endpoint, gopcua.AutoReconnect(false))
	if err == nil {
		err = c.Connect(ctx)
	}
	if err != nil {
		return nil, err
	}
	j.atEnd(func() { c.Close(ctx) })
	notifications := make(chan *gopcua.PublishNotificationData, 64)
	subscription, err := c.Subscribe(ctx, nil, notifications)
	if err != nil {
		return nil, err
	}
	var items []*ua.MonitoredItemCreateRequest
	for i, name := range server.Variables {
		items = append(items, gopcua.NewMonitoredItemCreateRequestWithDefaults(ua.NewStringNodeID(1, name), ua.AttributeIDValue, uint32(i)))
	}
	if _, err := subscription.Monitor(ctx, ua.TimestampsToReturnBoth, items...); err != nil {
		return nil, err
	}
	p := &bareOpcUa{opcUaServer: server, marks: make(chan mark, j.total)}
	go p.consume(ctx, notifications)
	return p, server.prepare(j)
}

func (p *bareOpcUa) consume(ctx context.Context, notifications <-chan *gopcua.PublishNotificationData) {
	var sum tally
	for {
		select {
		case <-ctx.Done():
			return
		case n := <-notifications:
			if change, ok := n.Value.(*ua.DataChangeNotification); ok {
				for _, item := range change.MonitoredItems {
					sum.add(item.Value.Value.Float(), item.Value.SourceTimestamp.UnixMilli())
				}
				p.marks <- mark{sum, time.Now()}
			}
		}
	}
}

func (p *bareOpcUa) await(points int) ([]mark, error) {
	for p.latest.Count < points {
		select {
		case p.latest = <-p.marks:
		case <-time.After(patience):
			return nil, errNoMark
		}
	}
	return []mark{p.latest}, nil
}

func (p *bareOpcUa) received() (tally, error) { return p.latest.tally, nil }

func (p *bareOpcUa) processes() map[string]int { return map[string]int{driver: os.Getpid()} }
