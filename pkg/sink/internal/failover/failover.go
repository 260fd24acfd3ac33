// Package failover joins two sinks into one that uses the second while the
// first is out. A Send moves on only with what the other cluster has not
// settled, and only once that one holds nothing of it, so order is kept.
package failover

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"penstock/pkg/sink"
)

// Config describes a pair of sinks to New.
type Config struct {
	Primary, Failover sink.Sink
	// Outage reports whether an error is the cluster's, and not one topic's.
	Outage func(error) bool
	// Probe tries the primary, every Interval while it is not in use. With no
	// Interval, only a failure of the other leads back to it.
	Probe    func(context.Context) error
	Interval time.Duration
	Log      *slog.Logger
}

type pair struct {
	cfg      Config
	stop     context.CancelFunc
	returner sync.WaitGroup

	mu     sync.Mutex
	active sink.Cluster
	tried  bool                   // the active one, since it became so; until then its Trouble is stale
	down   map[sink.Cluster]error // outages since a message last settled
}

// New returns a sink that owns both of cfg's.
func New(cfg Config) sink.Sink {
	ctx, stop := context.WithCancel(context.Background())
	p := &pair{cfg: cfg, stop: stop, active: sink.Primary, down: map[sink.Cluster]error{}}
	if cfg.Interval > 0 {
		p.returner.Go(func() { p.watchPrimary(ctx) })
	}
	return p
}

func (p *pair) Send(ctx context.Context, b sink.Batch) (total sink.Result) {
	if len(b.Messages) == 0 {
		return total
	}
	total.Err = p.use(ctx, b.Cluster, func(_ sink.Cluster, s sink.Sink) error {
		r := s.Send(ctx, sink.Batch{Messages: b.Messages[total.Settled:], Key: b.Key})
		for _, rejection := range r.Rejected {
			rejection.Index += total.Settled
			total.Rejected = append(total.Rejected, rejection)
		}
		total.Settled += r.Settled
		if r.Err == nil || r.Settled > 0 {
			p.forgetOutages()
		}
		return r.Err
	})
	return total
}

func (p *pair) Target(ctx context.Context, m sink.Message) (target sink.Target, err error) {
	err = p.use(ctx, sink.AnyCluster, func(c sink.Cluster, s sink.Sink) (err error) {
		target, err = s.Target(ctx, m)
		target.Cluster = c
		return err
	})
	return target, err
}

// use calls try on the active cluster, and after an outage on the other.
func (p *pair) use(ctx context.Context, only sink.Cluster, try func(sink.Cluster, sink.Sink) error) (err error) {
	for range 2 {
		c := p.take()
		if only != sink.AnyCluster && only != c {
			return errors.Join(sink.ErrClusterChanged, err)
		}
		err = try(c, p.sink(c))
		if err == nil || ctx.Err() != nil || errors.Is(err, sink.ErrClosed) {
			return err
		}
		if !p.cfg.Outage(err) {
			p.forgetOutages()
			return err
		}
		if both := p.leave(c, err); both != nil {
			if only != sink.AnyCluster {
				return both // not ErrClusterChanged, after which a caller would not pause
			}
			err = both
		}
	}
	return err
}

func (p *pair) sink(c sink.Cluster) sink.Sink {
	if c == sink.Failover {
		return p.cfg.Failover
	}
	return p.cfg.Primary
}

func (p *pair) take() sink.Cluster {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.tried = true
	return p.active
}

func (p *pair) forgetOutages() {
	p.mu.Lock()
	defer p.mu.Unlock()
	clear(p.down)
}

// leave makes the other cluster the active one. It returns an error if both are out.
func (p *pair) leave(c sink.Cluster, why error) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.active == c {
		p.active, p.tried = sink.Primary+sink.Failover-c, false
		if len(p.down) == 0 {
			p.cfg.Log.Warn("sink is changing to its other cluster", "error", why)
		}
	}
	p.down[c] = why
	return p.bothDown()
}

// bothDown needs the lock.
func (p *pair) bothDown() error {
	if len(p.down) < 2 {
		return nil
	}
	return fmt.Errorf("both clusters failed: %w; %w", p.down[sink.Primary], p.down[sink.Failover])
}

func (p *pair) watchPrimary(ctx context.Context) {
	for {
		select {
		case <-time.After(p.cfg.Interval):
		case <-ctx.Done():
			return
		}
		p.mu.Lock()
		away := p.active == sink.Failover
		p.mu.Unlock()
		if away && p.cfg.Probe(ctx) == nil {
			p.mu.Lock()
			p.active, p.tried = sink.Primary, false
			delete(p.down, sink.Primary)
			p.mu.Unlock()
			p.cfg.Log.Info("sink returned to its first cluster")
		}
	}
}

func (p *pair) Trouble() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := p.bothDown(); err != nil || !p.tried {
		return err
	}
	return p.sink(p.active).Trouble()
}

func (p *pair) Close() error {
	p.stop()
	defer p.returner.Wait()
	return errors.Join(p.cfg.Primary.Close(), p.cfg.Failover.Close())
}
