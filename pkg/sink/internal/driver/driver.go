// Package driver makes a sink.Sink out of a way to connect. It owns what every
// sink shares: taking turns, reconnection, the timeout and status.
//
// A Send has its connection to itself, and any failure closes that connection.
// So nothing of a failed Send lingers, and no Send's fault touches another's
// messages.
package driver

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v5"

	"penstock/pkg/sink"
	"penstock/pkg/sink/template"
)

// Conn is a connection to a broker, used by one goroutine at a time.
type Conn interface {
	// Send settles the job's unsettled messages in order. It returns promptly
	// when ctx ends.
	Send(ctx context.Context, job *Job) error
	// MaxPayload gives the largest payload that a message like the job's only
	// one could carry.
	MaxPayload(ctx context.Context, job *Job) (int, error)
	// Close drops whatever has not been sent.
	Close()
}

// Config describes a sink to New.
type Config struct {
	Name       string            // prefixes errors
	Topic, Key template.Template // for messages that have none
	Dial       func(context.Context) (Conn, error)
	MaxConns   int // how many Sends may run at once
	Timeout    time.Duration
	MaxIdle    time.Duration // how long an unused connection stays open; 0 means until Close
	Log        *slog.Logger
}

// Transient marks an error of Dial or Send that a new connection may cure. Any
// other error ends the Send at once.
func Transient(err error) error { return transient{err} }

type transient struct{ error }

func (t transient) Unwrap() error { return t.error }

// Driver implements sink.Sink.
type Driver struct {
	cfg      Config
	born     time.Time
	life     context.Context // ends at Close
	end      context.CancelFunc
	turns    chan struct{} // holds a token for each running Send
	progress atomic.Int64  // age of the driver when a message last settled
	trouble  atomic.Pointer[error]
	closing  sync.Once
	idle     pool
}

// New returns a sink that connects when it is first used.
func New(cfg Config) *Driver {
	d := &Driver{cfg: cfg, born: time.Now(), turns: make(chan struct{}, cfg.MaxConns)}
	d.life, d.end = context.WithCancel(context.Background())
	return d
}

// Send implements sink.Sink.
func (d *Driver) Send(ctx context.Context, b sink.Batch) sink.Result {
	if len(b.Messages) == 0 {
		return sink.Result{}
	}
	if b.Cluster == sink.Failover {
		return sink.Result{Err: d.named(sink.ErrClusterChanged)}
	}
	return d.Do(ctx, b, Conn.Send)
}

// Target implements sink.Sink.
func (d *Driver) Target(ctx context.Context, m sink.Message) (sink.Target, error) {
	if m.Topic == "" {
		return sink.Target{}, d.named(errors.New("the message names no topic"))
	}
	target := sink.Target{Cluster: sink.Primary}
	job := newJob(d, sink.Batch{Messages: []sink.Message{m}})
	job.inquiry = true
	err := d.perform(ctx, job, func(conn Conn, ctx context.Context, job *Job) (err error) {
		if target.MaxPayload, err = conn.MaxPayload(ctx, job); err == nil {
			job.settle(0)
		}
		return err
	}).Err
	target.MaxPayload = max(0, target.MaxPayload)
	return target, err
}

// Work settles a job on a connection, as Conn.Send does.
type Work func(Conn, context.Context, *Job) error

// Do is Send with other work in place of Conn.Send. The batch is not empty.
func (d *Driver) Do(ctx context.Context, b sink.Batch, work Work) sink.Result {
	return d.perform(ctx, newJob(d, b), work)
}

func (d *Driver) perform(ctx context.Context, job *Job, work Work) sink.Result {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(d.life, func() { cancel(sink.ErrClosed) })()
	defer job.watch(ctx, cancel)()

	select {
	case d.turns <- struct{}{}:
		defer func() { <-d.turns }()
		job.start()
		return job.result(d.run(ctx, job, work))
	case <-ctx.Done():
		return job.result(context.Cause(ctx))
	}
}

// run tries the job on one connection after another until it is over.
func (d *Driver) run(ctx context.Context, job *Job, work Work) error {
	if d.life.Err() != nil {
		return sink.ErrClosed
	}
	delay := backoff.ExponentialBackOff{
		InitialInterval: 10 * time.Millisecond, MaxInterval: time.Second,
		Multiplier: 2, RandomizationFactor: 0.2,
	}
	for ctx.Err() == nil {
		before := job.prefix()
		err := d.attempt(ctx, job, work)
		if job.prefix() == len(job.Messages) {
			if !job.inquiry {
				d.clearTrouble() // even if only rejections settled it
			}
			return nil
		}
		if ctx.Err() != nil {
			break
		}
		job.Waiting(err)
		if !errors.As(err, new(transient)) {
			return err
		}
		if job.prefix() > before {
			delay.Reset()
		}
		select {
		case <-time.After(delay.NextBackOff()):
		case <-ctx.Done():
		}
	}
	return context.Cause(ctx)
}

func (d *Driver) attempt(ctx context.Context, job *Job, work Work) error {
	conn, err := d.take(ctx)
	if err != nil {
		return err
	}
	err = work(conn, ctx, job)
	if err == nil && job.prefix() < len(job.Messages) {
		err = Transient(errors.New("the connection dropped messages without saying why"))
	}
	if err != nil {
		conn.Close()
		return err
	}
	d.idle.put(conn, d.cfg.MaxIdle)
	return nil
}

// take returns the connection used last, or a new one if all are busy.
func (d *Driver) take(ctx context.Context) (Conn, error) {
	if conn := d.idle.take(); conn != nil {
		return conn, nil
	}
	return d.cfg.Dial(ctx)
}

// Trouble implements sink.Sink.
func (d *Driver) Trouble() error {
	if err := d.trouble.Load(); err != nil {
		return d.named(*err)
	}
	return nil
}

// setTrouble logs only the start and end of a bad spell, not every retry.
func (d *Driver) setTrouble(err error) {
	if d.trouble.Swap(&err) == nil {
		d.cfg.Log.Warn("sink is in trouble", "sink", d.cfg.Name, "error", err)
	}
}

func (d *Driver) clearTrouble() {
	if d.trouble.Load() != nil && d.trouble.Swap(nil) != nil {
		d.cfg.Log.Info("sink recovered", "sink", d.cfg.Name)
	}
}

// Close implements sink.Sink.
func (d *Driver) Close() error {
	d.closing.Do(func() {
		d.end()
		for range d.cfg.MaxConns { // holding every turn means that no Send runs
			d.turns <- struct{}{}
		}
		d.idle.close()
	})
	return nil
}

func (d *Driver) named(err error) error { return fmt.Errorf("%s: %w", d.cfg.Name, err) }

func (d *Driver) age() int64 { return int64(time.Since(d.born)) }
