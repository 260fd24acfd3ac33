package brokertest

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"sync"
	"time"

	v5 "github.com/eclipse/paho.golang/packets"

	"penstock/integration/history"
	"penstock/pkg/wake"
)

// Ordeal has a publisher and a subscriber for each version at QoS 1 and 2, which do as MQTT says through any fault.
// Every accepted message must arrive, in order, and at QoS 2 once.
type Ordeal struct {
	dial    func() (net.Conn, error)
	history *history.History
	pairs   []*pair
	stop    context.CancelFunc
	working sync.WaitGroup

	mu     sync.Mutex
	target int // of messages from each publisher
	fault  error
}

// pair is a publisher and a subscriber on a topic of their own.
type pair struct {
	*Ordeal
	topic        string
	version, qos byte
	more         chan struct{}

	offers   []*history.Offer
	taken    int             // messages that the broker has acknowledged
	finished int             // and of those, the ones whose exchange is complete
	holding  map[uint16]bool // the subscriber's QoS 2 ids
}

// StartOrdeal subscribes, which must succeed.
func StartOrdeal(dial func() (net.Conn, error)) (*Ordeal, error) {
	o := &Ordeal{dial: dial, history: history.New()}
	for _, kind := range [][2]byte{{4, 1}, {4, 2}, {5, 1}, {5, 2}} {
		p := &pair{Ordeal: o, topic: fmt.Sprintf("ordeal/%d/%d", kind[0], kind[1]), version: kind[0], qos: kind[1], more: make(chan struct{}, 1), holding: map[uint16]bool{}}
		err := p.visit(context.Background(), "to ", func(c *Client) error {
			_, err := c.Subscribe(v5.SubOptions{Topic: p.topic + "/#", QoS: p.qos})
			return err
		})
		if err != nil {
			return nil, err
		}
		o.pairs = append(o.pairs, p)
	}
	var ctx context.Context
	ctx, o.stop = context.WithCancel(context.Background())
	for _, p := range o.pairs {
		for role, work := range map[string]func(*Client) error{"from ": p.publish, "to ": p.receive} {
			o.working.Go(func() {
				for tick := time.Tick(20 * time.Millisecond); ctx.Err() == nil; <-tick {
					_ = p.visit(ctx, role, work) // faults are the point
				}
			})
		}
	}
	return o, nil
}

func (p *pair) visit(ctx context.Context, role string, work func(*Client) error) error {
	conn, err := p.dial()
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	c, ack, err := Connect(conn, Lasting(role+p.topic, p.version))
	if err != nil || ack.ReasonCode != 0 {
		return errors.Join(err, errors.New("not connected"))
	}
	return work(c)
}

// Publish has each publisher send so many more messages.
func (o *Ordeal) Publish(count int) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.target += count
	for _, p := range o.pairs {
		wake.Signal(p.more)
	}
}

// Accepted counts the messages that the broker has acknowledged.
func (o *Ordeal) Accepted() (count uint64) {
	for _, p := range o.pairs {
		count += o.history.Accepted(p.topic)
	}
	return count
}

func (o *Ordeal) goal() int {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.target
}

func (o *Ordeal) blame(format string, args ...any) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.fault = errors.Join(o.fault, fmt.Errorf(format, args...))
	return o.fault
}

// window is small, and so is the range of packet ids, so that an id that the broker failed to release is soon met again.
const window = 20

func packetID(message int) uint16 { return uint16(1 + message%window) }

func (p *pair) publish(c *Client) (err error) {
	for sent := p.finished; err == nil; {
		for goal := p.goal(); sent < min(goal, p.finished+window) && err == nil; sent++ {
			err = c.Send(p.packet(sent))
		}
		select {
		case <-p.more:
		case answer := <-c.In:
			err = errors.Join(err, p.answered(c, answer))
		}
	}
	return err
}

// packet gives what must be sent, or sent again, of a message.
func (p *pair) packet(message int) v5.Packet {
	if message < p.taken {
		return &v5.Pubrel{PacketID: packetID(message)}
	}
	again, point := message < len(p.offers), history.Point{Time: int64(message)}
	if message == 0 && !again {
		p.offers = append(p.offers, p.history.Offer(p.topic, []string{p.topic}, point))
	} else if !again {
		p.offers = append(p.offers, p.offers[message-1].Then(point))
	}
	return &v5.Publish{Topic: p.topic, QoS: p.qos, PacketID: packetID(message), Duplicate: again, Payload: strconv.AppendInt(nil, int64(message), 10)}
}

func (p *pair) answered(c *Client, answer v5.Packet) error {
	got, want := uint16(0), packetID(p.finished)
	switch a := answer.(type) {
	case *v5.Puback:
		p.offers[p.taken].Accept()
		got, p.taken, p.finished = a.PacketID, p.taken+1, p.finished+1
	case *v5.Pubcomp:
		got, p.finished = a.PacketID, p.finished+1
	case *v5.Pubrec:
		if a.PacketID != packetID(p.taken) { // a repeat on a timer
			return nil
		}
		p.offers[p.taken].Accept()
		p.taken++
		return c.Send(&v5.Pubrel{PacketID: a.PacketID})
	default:
		return net.ErrClosed
	}
	if got != want {
		return p.blame("%s: the answer to %d came in place of that to %d", p.topic, got, want)
	}
	return nil
}

func (p *pair) receive(c *Client) (err error) {
	for err == nil {
		switch m := (<-c.In).(type) {
		case *v5.Publish:
			number, _ := strconv.ParseInt(string(m.Payload), 10, 64)
			if !p.holding[m.PacketID] {
				p.history.Receive(p.topic, history.Receipt{Source: m.Topic, SafID: uint64(number), Point: history.Point{Time: number}})
			}
			if p.holding[m.PacketID] = m.QoS == 2; m.QoS == 2 {
				err = c.Send(&v5.Pubrec{PacketID: m.PacketID})
			} else {
				err = c.Send(&v5.Puback{PacketID: m.PacketID})
			}
		case *v5.Pubrel:
			delete(p.holding, m.PacketID)
			err = c.Send(&v5.Pubcomp{PacketID: m.PacketID})
		default:
			err = net.ErrClosed
		}
	}
	return err
}

// Finish waits for all messages to arrive, stops the clients, and checks the history.
func (o *Ordeal) Finish() (err error) {
	goal := uint64(o.goal())
	allow := map[byte]history.Allow{1: {Repeats: history.Any}}
	for _, p := range o.pairs {
		_, failure := o.history.AwaitDrain(p.topic, patience, func() (history.Ledger, error) {
			tally, err := o.history.CheckSoFar(p.topic, allow[p.qos])
			if err != nil { // it shows below
				tally.Distinct = goal
			}
			return history.Ledger{Accepted: goal, Delivered: tally.Distinct, Queued: goal - tally.Distinct}, nil
		})
		err = errors.Join(err, failure)
	}
	o.stop()
	o.working.Wait()
	for _, p := range o.pairs {
		err = errors.Join(err, o.history.Check(p.topic, history.Ledger{Accepted: goal, Delivered: goal}, allow[p.qos]))
	}
	return errors.Join(err, o.fault)
}
