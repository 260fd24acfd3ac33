//go:build cgo

package kafka

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	ck "github.com/confluentinc/confluent-kafka-go/v2/kafka"
)

// client is a librdkafka producer whose events are always drained.
type client struct {
	*ck.Producer
	admin     *ck.AdminClient
	allDown   atomic.Bool // every known broker has failed at some time
	lastError atomic.Pointer[ck.Error]
	// reports has room for all that may be in flight, so that draining never blocks.
	reports  chan ck.Event
	draining sync.WaitGroup
	logs     *logRelay
}

func newClient(to cluster, log *slog.Logger) (*client, error) {
	// The defaults copy every message back and allocate 24 MB of channels.
	own := ck.ConfigMap{"go.delivery.report.fields": "none", "go.events.channel.size": 1024, "go.produce.channel.size": 0}
	logs := to.relayLogs(own, log)
	p, err := connect(to, ck.NewProducer, own)
	if err != nil {
		logs.close()
		return nil, err
	}
	admin, _ := ck.NewAdminClientFromProducer(p) // fails only on a closed producer
	c := &client{Producer: p, admin: admin, reports: make(chan ck.Event, maxWindow), logs: logs}
	c.draining.Go(c.drain)
	return c, nil
}

func (c *client) drain() {
	for event := range c.Events() {
		switch e := event.(type) {
		case *ck.Message:
			c.reports <- e
		case ck.Error:
			c.note(e)
		}
	}
}

// note keeps the most telling recent error.
func (c *client) note(err ck.Error) {
	if err.Code() == ck.ErrAllBrokersDown {
		c.allDown.Store(true)
	}
	last := c.lastError.Load()
	if last != nil && (last.IsFatal() || err.Code() == ck.ErrAllBrokersDown) {
		return
	}
	c.lastError.Store(&err)
}

// close discards whatever is queued, and does not flush.
func (c *client) close() {
	c.Close()
	c.draining.Wait()
	c.logs.close()
}

// errNotYet makes persist try again.
var errNotYet = errors.New("the broker is not ready")

// persist repeats a request until it has an answer, or fault gives a reason not
// to. Each try is short, since most cannot be interrupted and so delay Close.
func persist(ctx context.Context, fault func() error, request func(context.Context) error) error {
	for wait := 250 * time.Millisecond; ctx.Err() == nil; wait = min(2*wait, 3*time.Second) {
		try, cancel := context.WithTimeout(ctx, wait)
		err := request(try)
		cancel()
		if !unanswered(err) {
			return err
		}
		if err := fault(); err != nil {
			return err
		}
		select {
		case <-time.After(pollInterval):
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

func unanswered(err error) bool {
	if e, ok := errors.AsType[ck.Error](err); ok {
		return !e.TxnRequiresAbort() && (e.IsRetriable() || e.IsTimeout()) ||
			is(e, ck.ErrTransport, ck.ErrAllBrokersDown, ck.ErrDestroyBroker, ck.ErrRequestTimedOut, ck.ErrLeaderNotAvailable, ck.ErrNotLeaderForPartition, ck.ErrNotController,
				ck.ErrWaitCoord, ck.ErrCoordinatorNotAvailable, ck.ErrCoordinatorLoadInProgress, ck.ErrNotCoordinator)
	}
	return errors.Is(err, errNotYet) || errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled)
}

// metadata asks about one topic, or about none if it is nil. The context must have a deadline.
func (c *client) metadata(ctx context.Context, topic *string) (*ck.Metadata, error) {
	return c.GetMetadata(topic, false, timeLeft(ctx))
}

// timeLeft gives the milliseconds until a context's deadline.
func timeLeft(ctx context.Context) int {
	deadline, _ := ctx.Deadline()
	return max(1, int(time.Until(deadline).Milliseconds()))
}

// failure turns the library's "no error" value into nil.
func failure(err ck.Error) error {
	if err.Code() == ck.ErrNoError {
		return nil
	}
	return err
}

func is(err error, codes ...ck.ErrorCode) bool {
	e, ok := errors.AsType[ck.Error](err)
	return ok && slices.Contains(codes, e.Code())
}
