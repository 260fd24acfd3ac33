package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	natsStream  = "POINTS"
	natsSubject = "points"
)

// natsPipe is publish → edge server with a file stream → leaf node link → hub → consumer.
// As in Penstock, only the edge writes to disk.
type natsPipe struct {
	job      *job
	messages [][]byte
	decode   func([]byte, *tally) error
	edge     jetstream.JetStream
	pids     map[string]int
	// window is the messages in flight, on either leg: as many as pkg/client allows.
	window int

	mu      sync.Mutex
	tally   tally
	marks   []mark
	failure error
}

// natsSetup is how the edge syncs: after each message, or by default every two minutes.
type natsSetup struct{ syncAlways, packed bool }

func (s natsSetup) start(j *job) (pipe, error) {
	prepare, decode := jsonArrays, decoder(func(v float64) float64 { return v })
	if s.packed {
		prepare, decode = packedArrays, unpack
	} else if j.mixed {
		decode = decoder(mixedNumber)
	}
	p := &natsPipe{job: j, messages: prepare(j), decode: decode, pids: map[string]int{driver: os.Getpid()}}
	p.window = min(8192, 32<<20/len(p.messages[0]))
	leaf, err := j.reserveAddress()
	if err != nil {
		return nil, err
	}
	hub, pid, err := j.startNATS("hub", fmt.Sprintf("leafnodes {listen: %q}", leaf))
	if p.pids["hub"] = pid; err != nil {
		return nil, err
	}
	// Answering before the write is NATS's fastest mode with a file stream.
	syncing, persist := "", jetstream.AsyncPersistMode
	if s.syncAlways {
		syncing, persist = ", sync_interval: always", jetstream.DefaultPersistMode
	}
	edge, pid, err := j.startNATS("edge", fmt.Sprintf("jetstream {domain: edge, store_dir: %q%s}\nleafnodes {remotes: [{url: %q}]}",
		j.dir, syncing, "nats-leaf://"+leaf))
	if p.pids["edge"] = pid; err != nil {
		return nil, err
	}
	p.edge, err = jetstream.New(edge, jetstream.WithPublishAsyncMaxPending(p.window),
		jetstream.WithPublishAsyncErrHandler(p.refused))
	if err != nil {
		return nil, err
	}
	throughHub, err := jetstream.NewWithDomain(hub, "edge")
	if err != nil {
		return nil, err
	}
	return p, p.subscribe(throughHub, persist)
}

func (p *natsPipe) subscribe(js jetstream.JetStream, persist jetstream.PersistModeType) error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	// It fails until the leaf node has connected.
	err := retry(func() error {
		_, err := js.CreateStream(ctx, jetstream.StreamConfig{
			Name: natsStream, Subjects: []string{natsSubject}, Storage: jetstream.FileStorage, PersistMode: persist,
		})
		return err
	})
	if err != nil {
		return err
	}
	consumer, err := js.CreateConsumer(ctx, natsStream, jetstream.ConsumerConfig{
		Durable: "reader", AckPolicy: jetstream.AckAllPolicy, MaxAckPending: -1, AckWait: patience,
	})
	if err != nil {
		return err
	}
	consuming, err := consumer.Consume(func(m jetstream.Msg) {
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.failure == nil {
			p.failure = p.consume(m)
		}
	}, jetstream.PullMaxMessages(p.window))
	if err == nil {
		p.job.atEnd(consuming.Stop)
	}
	return err
}

// consume needs mu held.
func (p *natsPipe) consume(m jetstream.Msg) error {
	// An ack covers all before it, so single points need few.
	const pointsPerAck = 1000
	if err := p.decode(m.Data(), &p.tally); err != nil {
		return err
	}
	if p.tally.Count >= p.job.markFrom {
		p.marks = append(p.marks, mark{p.tally, time.Now()})
	} else if p.tally.Count%pointsPerAck != 0 {
		return nil
	}
	return m.Ack()
}

func (p *natsPipe) refused(_ jetstream.JetStream, _ *nats.Msg, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.failure = cmp.Or(p.failure, err)
}

func (p *natsPipe) processes() map[string]int { return p.pids }

func (p *natsPipe) send(push int) error {
	_, err := p.edge.PublishAsync(natsSubject, p.messages[push], jetstream.WithStallWait(patience))
	return err
}

func (p *natsPipe) await(points int) ([]mark, error) {
	for deadline := time.Now().Add(patience); ; time.Sleep(25 * time.Millisecond) {
		p.mu.Lock()
		count, marks, err := p.tally.Count, slices.Clip(p.marks), p.failure
		p.mu.Unlock()
		if err != nil || count >= points && p.edge.PublishAsyncPending() == 0 {
			return marks, err
		}
		if time.Now().After(deadline) {
			return nil, fmt.Errorf("sent %d points, but %d arrived", points, count)
		}
	}
}

func (p *natsPipe) received() (tally, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.tally, p.failure
}
