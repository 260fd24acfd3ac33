package driver_test

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"penstock/pkg/sink"
	"penstock/pkg/sink/internal/driver"
	"penstock/pkg/sink/internal/sinktest"
)

const timeout = 30 * time.Second

type conn func(context.Context, *driver.Job) error

func (c conn) Send(ctx context.Context, job *driver.Job) error    { return c(ctx, job) }
func (conn) MaxPayload(context.Context, *driver.Job) (int, error) { return 0, nil }
func (conn) Close()                                               {}

func open(t *testing.T, c conn) sink.Sink {
	d := driver.New(driver.Config{
		Name: "test", MaxConns: 1, Timeout: timeout, Log: slog.New(slog.DiscardHandler),
		Dial: func(context.Context) (driver.Conn, error) { return c, nil },
	})
	t.Cleanup(func() { d.Close() })
	return d
}

func TestProgressPostponesTheTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := open(t, func(ctx context.Context, job *driver.Job) error {
			for i := range job.Messages {
				select {
				case <-time.After(timeout / 3):
					job.Confirm(i)
				case <-ctx.Done():
					return ctx.Err()
				}
			}
			return nil
		})
		var senders sync.WaitGroup
		for range 2 { // one waits for its turn for longer than the timeout
			senders.Go(func() {
				if r := s.Send(t.Context(), sinktest.Numbered(0, 10)); r.Settled != 10 || r.Err != nil {
					t.Errorf("got %+v, want all settled", r)
				}
			})
		}
		senders.Wait()
	})
}

func TestTimeoutReportsThePrefixAndTheCause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cause := errors.New("cable cut")
		s := open(t, func(_ context.Context, job *driver.Job) error {
			if job.Next(0) == 0 {
				job.Reject(1, "inside the prefix")
				job.Confirm(0)
				job.Reject(3, "beyond it")
				job.Confirm(4)
			}
			return driver.Transient(cause)
		})
		start := time.Now()
		r := s.Send(t.Context(), sinktest.Numbered(0, 5))
		want := []sink.Rejection{{Index: 1, Reason: "inside the prefix"}}
		if r.Settled != 2 || !slices.Equal(r.Rejected, want) || !errors.Is(r.Err, cause) {
			t.Errorf("got %+v", r)
		}
		if took := time.Since(start); took != timeout {
			t.Errorf("failed after %v, want %v", took, timeout)
		}
	})
}

func TestRetrySendsOnlyWhatIsUnsettled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var sent []int
		s := open(t, func(_ context.Context, job *driver.Job) error {
			sent = append(sent, job.Next(0))
			job.Confirm(job.Next(0))
			return nil // which the driver must not take for success
		})
		sinktest.Deliver(t, s, sinktest.Numbered(0, 3))
		if !slices.Equal(sent, []int{0, 1, 2}) {
			t.Errorf("sent %v", sent)
		}
	})
}

type counted struct {
	conn
	open *atomic.Int64
}

func (c counted) Close() { c.open.Add(-1) }

func TestAnUnusedConnectionIsClosedAndTheNextSendMakesAnother(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var dials, open atomic.Int64
		d := driver.New(driver.Config{
			Name: "test", MaxConns: 1, Timeout: timeout, MaxIdle: time.Minute, Log: slog.New(slog.DiscardHandler),
			Dial: func(context.Context) (driver.Conn, error) {
				dials.Add(1)
				open.Add(1)
				return counted{func(_ context.Context, job *driver.Job) error { job.Confirm(0); return nil }, &open}, nil
			},
		})
		for i, step := range []struct {
			pause       time.Duration
			dials, open int64
		}{{50 * time.Second, 1, 1}, {50 * time.Second, 1, 1}, {61 * time.Second, 1, 0}, {0, 2, 1}} {
			sinktest.Deliver(t, d, sinktest.Numbered(i, i+1))
			<-time.After(step.pause)
			if dials.Load() != step.dials || open.Load() != step.open {
				t.Errorf("after send %d, %d of %d connections are open", i, open.Load(), dials.Load())
			}
		}
		if err := d.Close(); err != nil || open.Load() != 0 {
			t.Errorf("%d are open after Close: %v", open.Load(), err)
		}
	})
}
