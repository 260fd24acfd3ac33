//go:build cgo

package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	ck "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"penstock/pkg/kind"
	"penstock/pkg/sink"
	"penstock/pkg/sink/internal/driver"
)

// transactional implements sink.Transactional on a driver with one connection.
// The driver closes that at any failure, and only Resume gives a new one the id.
// So the id is never taken back unasked, nor used with positions in doubt.
type transactional struct {
	*driver.Driver
	Transactions
	cluster cluster
	window  *atomic.Int64
	log     *slog.Logger
	fenced  time.Time // guarded by the driver's one turn
}

// session is a producer that may hold the transactional id.
type session struct {
	*producer
	resumed bool
}

// NewTransactional returns a sink that commits in transactions. It connects on
// the first Resume.
func NewTransactional(cfg kind.Kafka, ids Transactions, log *slog.Logger) (sink.Transactional, error) {
	if err := CheckTransactional(cfg, ids); err != nil {
		return nil, err
	}
	clusters, err := usable(cfg)
	if err != nil {
		return nil, err
	}
	c := clusters[0].with("transactional.id", ids.ID).
		with("enable.gapless.guarantee", "").     // a failure aborts the transaction instead
		with("message.timeout.ms", "").           // the transaction's timeout bounds it
		with("allow.auto.create.topics", "false") // the positions' topic would not be compacted
	c.positions = ids.Topic
	ids.HoldOff = cmp.Or(ids.HoldOff, 30*time.Second)
	t := &transactional{Transactions: ids, cluster: c, window: newWindow(), log: log}
	t.Driver = newDriver(c, 1, 0, log, func() (driver.Conn, error) {
		p, err := newProducer(c, t.window, log)
		return &session{producer: p}, err
	})
	return t, nil
}

// run does the work on the session, and notes a fencing.
func (t *transactional) run(ctx context.Context, b sink.Batch, work func(context.Context, *session, *driver.Job) error) error {
	return t.Do(ctx, b, func(conn driver.Conn, ctx context.Context, job *driver.Job) error {
		if left := t.HoldOff - time.Since(t.fenced); left > 0 {
			return fmt.Errorf("%w %s; this one leaves it alone for %v", sink.ErrFenced, t.ID, left.Round(time.Second))
		}
		s := conn.(*session)
		err := work(ctx, s, job)
		if err == nil {
			return nil
		}
		job.Reset() // or the driver might take it for done
		fencing := []ck.ErrorCode{ck.ErrFenced, ck.ErrProducerFenced, ck.ErrInvalidProducerEpoch}
		if is(err, fencing...) || is(s.client.GetFatalError(), fencing...) {
			t.fenced = time.Now()
			return fmt.Errorf("%w %s, or a transaction outlasted its timeout", sink.ErrFenced, t.ID)
		}
		return err
	}).Err
}

func (t *transactional) Resume(ctx context.Context) (positions map[string][]byte, err error) {
	err = t.run(ctx, sink.Batch{Messages: make([]sink.Message, 1)}, func(ctx context.Context, s *session, job *driver.Job) error {
		if s.resumed { // a client takes the id only once
			fresh, err := newProducer(t.cluster, t.window, t.log)
			if err != nil {
				return err
			}
			s.Close()
			*s = session{producer: fresh}
		}
		if err := s.meetPositions(ctx, job); err != nil {
			return err
		}
		if err := s.ask(ctx, job, s.client.InitTransactions); err != nil {
			return fmt.Errorf("take the transactional id %s: %w", t.ID, err)
		}
		job.Alive()
		if positions, err = s.readPositions(ctx, job, t.keyOf("")); err != nil {
			return fmt.Errorf("read the positions in topic %s: %w", t.Topic, err)
		}
		s.resumed = true
		job.Confirm(0)
		return nil
	})
	return positions, err
}

// keyOf keeps writers apart, since an id holds no space.
func (t *transactional) keyOf(position string) []byte { return []byte(t.ID + " " + position) }

func (t *transactional) Commit(ctx context.Context, b sink.Batch, p sink.Position, setAside func([]sink.Rejection) error) error {
	record := sink.Message{Topic: t.Topic, Key: t.keyOf(p.Key)}
	if len(p.Value) > 0 { // otherwise a tombstone
		record.Payload = p.Value
	}
	last := len(b.Messages)
	b.Messages = append(b.Messages, record)
	return t.run(ctx, b, func(ctx context.Context, s *session, job *driver.Job) error {
		if !s.resumed {
			return sink.ErrNotResumed
		}
		for i := range last {
			if job.TopicOf(i) == t.Topic {
				job.Reject(i, "invalid topic: it holds the positions")
			}
		}
		return s.transact(ctx, job, func() error {
			switch rejected := job.Rejected(); {
			case len(rejected) == 0:
				return nil
			case rejected[len(rejected)-1].Index == last:
				return errors.New("the position is refused: " + rejected[len(rejected)-1].Reason)
			default:
				return setAside(rejected)
			}
		})
	})
}

// transact commits the job's messages if approve agrees, and otherwise aborts.
func (s *session) transact(ctx context.Context, job *driver.Job, approve func() error) error {
	err := s.stageAll(ctx, job)
	if err == nil {
		err = approve()
	}
	if err == nil {
		job.Alive()
		if err = s.ask(ctx, job, s.client.CommitTransaction); err == nil {
			return nil
		}
		err = fmt.Errorf("commit: %w", err)
	}
	// Consumers wait behind an open transaction. If this fails too, the next
	// Resume or the transaction's timeout ends it.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*grace)
	defer cancel()
	_ = s.abort(ctx, job)
	return err
}

// stageAll begins anew until a transaction holds every message that can be taken.
// A refused record batch spoils one; the next goes without the culprit, or in
// smaller batches. It also leaves a gap in the partition's sequence, which the
// client mends only by aborting once more after the broker has met it.
func (s *session) stageAll(ctx context.Context, job *driver.Job) error {
	for mended := false; ; {
		err := s.stage(ctx, job)
		gap := is(err, ck.ErrOutOfOrderSequenceNumber)
		if curable := tooLarge(err) || gap && !mended; !curable {
			return err
		}
		if err := s.abort(ctx, job); err != nil {
			return err
		}
		if mended = gap; !gap {
			if err := s.rejectOversized(ctx, job); err != nil {
				return err
			}
		}
	}
}

// stage begins a transaction, and has the broker confirm the job's messages in it.
func (s *session) stage(ctx context.Context, job *driver.Job) error {
	if err := s.client.BeginTransaction(); err != nil {
		return err
	}
	err := s.Send(ctx, job)
	if err == nil && job.Next(0) < len(job.Messages) {
		err = errors.New("the client dropped messages")
	}
	if err == nil || tooLarge(err) {
		return err
	}
	// Messages that a spoilt transaction purged do not say why, but this does.
	if why, ok := errors.AsType[ck.Error](s.client.BeginTransaction()); ok && why.TxnRequiresAbort() && !tooLarge(why) {
		if is(why, ck.ErrTopicAuthorizationFailed) {
			return fmt.Errorf("topic %s or a later message's: permission denied: %w", job.TopicOf(min(job.Next(0), len(job.Messages)-1)), why)
		}
		return why
	}
	return err
}

func (s *session) abort(ctx context.Context, job *driver.Job) error {
	if err := s.ask(ctx, job, s.client.AbortTransaction); err != nil {
		return fmt.Errorf("abort: %w", err)
	}
	for s.flying > 0 { // none may be taken for the next transaction's
		select {
		case event := <-s.client.reports:
			_, _ = s.landed(job, event) // aborted either way
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	job.Rewind()
	job.Alive()
	return nil
}

// rejectOversized spares each message that is plainly too large a transaction
// of its own. Of a compressed one, only the broker can tell.
func (s *session) rejectOversized(ctx context.Context, job *driver.Job) (err error) {
	if cmp.Or(s.cfg.Compression, "none") != "none" {
		return nil
	}
	limits := map[string]int{} // not the cached ones, which may have been raised since
	for i := job.Next(0); i < len(job.Messages); i = job.Next(i + 1) {
		topic := job.TopicOf(i)
		if s.topics[topic] == nil {
			continue
		}
		if limits[topic] == 0 {
			if limits[topic], err = s.limit(ctx, job, topic); err != nil {
				return err
			}
		}
		if size := len(job.Messages[i].Payload); size > limits[topic] {
			job.Reject(i, fmt.Sprintf("too large: %d bytes exceed the limit of %d", size, limits[topic]))
		}
	}
	return nil
}
