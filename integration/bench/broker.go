package main

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"hash/crc32"
	"net"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/eclipse/paho.mqtt.golang/packets"

	"penstock/integration/service"
	"penstock/integration/site"
	"penstock/pkg/broker/packet"
)

// brokerWindow is how many messages the publishers together may have unanswered.
const brokerWindow = 1000

// crowd is the clients of a broker. Each publisher has a topic, and each subscriber gets all.
type crowd struct{ publishers, subscribers int }

func brokerWorkloads(single load) []workload {
	beside := func(id, title string, c crowd, ours, theirs int, atLeast float64) workload {
		// Mosquitto drops what it cannot queue, and which window suits it depends on the load.
		mosquitto := func(name, window string) side {
			return side{name: name, peer: true, pushes: theirs, start: c.onMosquitto("max_queued_messages 0", "max_inflight_messages "+window)}
		}
		sides := []side{{name: "Penstock", pushes: ours, start: c.onPenstock}, mosquitto("Mosquitto, 20 out", "20"), mosquitto("Mosquitto, no window", "0")}
		return workload{id, title, single, method{measure: throughput}, sides, []target{{Figure: rate, Ratio: true, AtLeast: atLeast}}}
	}
	return []workload{
		beside("8", "our broker at QoS 1, one message a point, to one subscriber", crowd{1, 1}, 1_000_000, 120_000, 2),
		beside("8-clients", "8 from 5,000 clients, each with its own topic", crowd{5000, 1}, 100_000, 60_000, 0),
		beside("8-fanout", "8 to 100 subscribers, each of which gets every point", crowd{1, 100}, 60_000, 2000, 0),
	}
}

func (c crowd) onPenstock(j *job) (pipe, error) {
	address, claim, err := site.ReserveAddress()
	if err != nil {
		return nil, err
	}
	j.atEnd(func() { claim.Close() })
	s, err := site.Start(j.bin, j.dir)
	if err != nil {
		return nil, err
	}
	j.atEnd(s.Close)
	if err := s.Apply(fmt.Sprintf("objects: [{path: /System/Core/Broker, kind: Broker, listen: %q, allow_anonymous: true}]", address)); err != nil {
		return nil, err
	}
	return c.connect(j, address, s.Master.PID())
}

func (c crowd) onMosquitto(settings ...string) func(*job) (pipe, error) {
	return func(j *job) (_ pipe, err error) {
		defer catch(&err)
		// Go has raised its own limit on open files, and passes that on only once it is set.
		var files syscall.Rlimit
		if err := errors.Join(syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files), syscall.Setrlimit(syscall.RLIMIT_NOFILE, &files)); err != nil {
			return nil, err
		}
		address, pid := service.StartBareMosquitto(host{root: j.dir, cleanups: &j.cleanups}, settings...)
		return c.connect(j, address, pid)
	}
}

// rawClient speaks MQTT 3.1.1 with as little work as it can.
type rawClient struct {
	net.Conn
	reader *packet.Reader
	topic  string
	lastID uint16
	out    []byte
	// A subscriber has a sum of all that it got. The first keeps the payloads too.
	sum      uint64
	payloads *[]byte
}

// brokerPipe is publishers → broker → subscribers.
type brokerPipe struct {
	pid                     int
	messages                [][]byte
	publishers, subscribers []*rawClient
	kept                    []byte
	sent, credit            int

	mu                  sync.Mutex
	answered, delivered int
	latest              time.Time
	failure             error
	changed             chan struct{}
}

func (c crowd) connect(j *job, address string, pid int) (pipe, error) {
	p := &brokerPipe{pid: pid, messages: jsonArrays(j), changed: make(chan struct{}, 1)}
	p.kept = make([]byte, 0, len(p.messages)*(len(p.messages[0])+16))
	for i := range c.subscribers + c.publishers {
		client, err := dialRaw(j, address, fmt.Sprint("client", i), i < c.subscribers)
		if err != nil {
			return nil, fmt.Errorf("client %d: %w", i, err)
		}
		if i == 0 {
			client.payloads = &p.kept
		}
		if i < c.subscribers {
			p.subscribers = append(p.subscribers, client)
		} else {
			p.publishers = append(p.publishers, client)
		}
		go p.listen(client)
	}
	return p, nil
}

func dialRaw(j *job, address, id string, subscribes bool) (*rawClient, error) {
	conn, err := net.Dial("tcp", address)
	for deadline := time.Now().Add(patience); err != nil && time.Now().Before(deadline); conn, err = net.Dial("tcp", address) {
		time.Sleep(20 * time.Millisecond)
	}
	if err != nil {
		return nil, err
	}
	j.atEnd(func() { conn.Close() })
	ask := func(request packets.ControlPacket) (packets.ControlPacket, error) {
		if err := errors.Join(conn.SetDeadline(time.Now().Add(patience)), request.Write(conn)); err != nil {
			return nil, err
		}
		answer, err := packets.ReadPacket(conn)
		return answer, errors.Join(err, conn.SetDeadline(time.Time{}))
	}
	answer, err := ask(&packets.ConnectPacket{
		FixedHeader: packets.FixedHeader{MessageType: packets.Connect}, ProtocolName: "MQTT", ProtocolVersion: 4, CleanSession: true, Keepalive: 600, ClientIdentifier: id,
	})
	if ack, ok := answer.(*packets.ConnackPacket); !ok || ack.ReturnCode != 0 {
		return nil, errors.Join(fmt.Errorf("the answer to CONNECT is %v", answer), err)
	}
	if subscribes {
		answer, err = ask(&packets.SubscribePacket{
			FixedHeader: packets.FixedHeader{MessageType: packets.Subscribe, Qos: 1}, MessageID: 1, Topics: []string{mqttTopic + "/#"}, Qoss: []byte{1},
		})
		if ack, ok := answer.(*packets.SubackPacket); !ok || string(ack.ReturnCodes) != "\x01" {
			return nil, errors.Join(fmt.Errorf("the answer to SUBSCRIBE is %v", answer), err)
		}
	}
	return &rawClient{Conn: conn, reader: packet.NewReader(conn, 1<<20), topic: mqttTopic + "/" + id}, err
}

// listen counts and answers what the broker sends, a read at a time.
func (p *brokerPipe) listen(c *rawClient) {
	var message packet.Publish
	var acks []byte
	for err := error(nil); err == nil; {
		answered, delivered := 0, 0
		for acks, err = acks[:0], c.reader.Fill(); err == nil; {
			var f packet.Frame
			var whole bool
			if f, whole, err = c.reader.Next(); !whole {
				break
			} else if f.Type == packets.Puback {
				answered++
			} else if err = message.Decode(packet.V311, f); f.Type != packets.Publish || message.QoS != 1 {
				err = fmt.Errorf("the broker sent a packet of type %d with the flags %d", f.Type, f.Flags)
			} else {
				delivered, c.sum = delivered+1, c.sum+uint64(crc32.ChecksumIEEE(message.Payload))
				if acks = (packet.Ack{Type: packets.Puback, ID: message.ID}).Append(acks, packet.V311); c.payloads != nil {
					*c.payloads = append(append(*c.payloads, message.Payload...), '\n')
				}
			}
		}
		if err == nil && len(acks) > 0 {
			_, err = c.Write(acks)
		}
		p.mu.Lock()
		p.answered, p.delivered, p.latest, p.failure = p.answered+answered, p.delivered+delivered, time.Now(), cmp.Or(p.failure, err)
		p.mu.Unlock()
		select {
		case p.changed <- struct{}{}:
		default:
		}
	}
}

func (p *brokerPipe) processes() map[string]int {
	return map[string]int{driver: os.Getpid(), "broker": p.pid}
}

func (p *brokerPipe) send(push int) error {
	if p.credit == 0 {
		if err := p.until(func() bool { p.credit = brokerWindow - p.sent + p.answered; return p.credit > 0 }); err != nil {
			return err
		}
	}
	c := p.publishers[push%len(p.publishers)]
	c.lastID, p.sent, p.credit = c.lastID%65535+1, p.sent+1, p.credit-1
	c.out = (&packet.Publish{Topic: c.topic, Payload: p.messages[push], QoS: 1, ID: c.lastID}).Append(c.out, packet.V311)
	if len(p.publishers) > 1 || len(c.out) > 32<<10 {
		return c.flush()
	}
	return nil
}

func (c *rawClient) flush() (err error) {
	if len(c.out) > 0 {
		_, err = c.Write(c.out)
		c.out = c.out[:0]
	}
	return err
}

// until sends what is gathered, and waits for the counts to meet a condition.
func (p *brokerPipe) until(met func() bool) error {
	for err := p.publishers[0].flush(); ; {
		p.mu.Lock()
		done, err, answered, delivered := met(), cmp.Or(err, p.failure), p.answered, p.delivered
		p.mu.Unlock()
		if done || err != nil {
			return err
		}
		select {
		case <-p.changed:
		case <-time.After(patience):
			return fmt.Errorf("of %d messages, %d were answered and %d copies delivered", p.sent, answered, delivered)
		}
	}
}

func (p *brokerPipe) await(points int) ([]mark, error) {
	var last time.Time
	err := p.until(func() bool { last = p.latest; return p.answered >= points && p.delivered >= points*len(p.subscribers) })
	return []mark{{at: last}}, err
}

func (p *brokerPipe) received() (sum tally, err error) {
	for i, c := range p.subscribers {
		if c.sum != p.subscribers[0].sum {
			return sum, fmt.Errorf("subscriber %d got other messages than the first", i)
		}
	}
	arrived := bytes.Split(bytes.TrimSuffix(p.kept, []byte("\n")), []byte("\n"))
	if len(p.publishers) > 1 { // whose messages have no order among them, though a tally needs one
		rank := map[string]int{}
		for i, message := range p.messages {
			rank[string(message)] = i
		}
		slices.SortFunc(arrived, func(a, b []byte) int { return rank[string(a)] - rank[string(b)] })
	}
	add := decoder(func(v float64) float64 { return v })
	for _, message := range arrived {
		err = cmp.Or(err, add(message, &sum))
	}
	return sum, err
}
