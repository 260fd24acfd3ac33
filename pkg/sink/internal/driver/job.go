package driver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"penstock/pkg/sink"
)

// patience is how long a silent broker goes unmentioned in Trouble.
const patience = 2 * time.Second

// Job is one Send's batch and what has become of each message. It outlives
// connections, so a new one repeats nothing that an old one settled.
type Job struct {
	sink.Batch
	driver   *Driver
	topic    string // for messages that name none
	key      []byte
	inquiry  bool // it sends nothing, so its success says nothing of trouble
	settled  []bool
	first    int // every message before it is settled
	rejected []sink.Rejection

	// The watchdog reads these.
	running  atomic.Bool
	progress atomic.Int64 // the driver's age at the last sign of life
}

func newJob(d *Driver, b sink.Batch) *Job {
	j := &Job{Batch: b, driver: d, settled: make([]bool, len(b.Messages))}
	source := string(b.Key)
	j.topic, j.key = d.cfg.Topic.Expand(source, source), b.Key
	if key := d.cfg.Key.Expand(source, source); key != "" {
		j.key = []byte(key)
	}
	j.progress.Store(d.age())
	return j
}

// ErrNoTopic is the error for a message whose TopicOf is empty.
var ErrNoTopic = errors.New("the message names no topic, and the sink has none")

// TopicOf returns message i's own topic, or else the configured one.
func (j *Job) TopicOf(i int) string { return cmp.Or(j.Messages[i].Topic, j.topic) }

// KeyOf returns message i's own key, or else the configured one or the batch's.
func (j *Job) KeyOf(i int) []byte {
	if key := j.Messages[i].Key; key != nil {
		return key
	}
	return j.key
}

// Next returns the first unsettled index from i on, or len(j.Messages).
func (j *Job) Next(i int) int {
	for i < len(j.settled) && j.settled[i] {
		i++
	}
	return i
}

// Confirm records that the broker has message i.
func (j *Job) Confirm(i int) {
	j.settle(i)
	j.driver.clearTrouble()
}

// Reject records that message i can never be taken.
func (j *Job) Reject(i int, reason string) {
	j.settle(i)
	j.rejected = append(j.rejected, sink.Rejection{Index: i, Topic: j.TopicOf(i), Reason: reason})
}

// Rejected returns the rejections so far, in order of Index.
func (j *Job) Rejected() []sink.Rejection {
	slices.SortFunc(j.rejected, func(a, b sink.Rejection) int { return a.Index - b.Index })
	return j.rejected
}

// Reset takes back every confirmation and rejection.
func (j *Job) Reset() {
	j.rejected = nil
	j.Rewind()
}

// Rewind takes back every confirmation, as an aborted transaction does.
func (j *Job) Rewind() {
	clear(j.settled)
	j.first = 0
	for _, r := range j.rejected {
		j.settled[r.Index] = true
	}
}

// Waiting publishes why the job is not advancing.
func (j *Job) Waiting(why error) { j.driver.setTrouble(why) }

func (j *Job) settle(i int) {
	j.settled[i] = true
	j.Alive()
}

// Alive restarts the timeout, for progress that settles no message.
func (j *Job) Alive() {
	now := j.driver.age()
	j.progress.Store(now)
	j.driver.progress.Store(now)
}

func (j *Job) prefix() int {
	j.first = j.Next(j.first)
	return j.first
}

func (j *Job) result(err error) sink.Result {
	r := sink.Result{Settled: j.prefix()}
	// A rejection beyond the prefix is found again when the rest is resent.
	r.Rejected = slices.DeleteFunc(j.Rejected(), func(x sink.Rejection) bool { return x.Index >= r.Settled })
	if err != nil {
		r.Err = j.driver.named(err)
	}
	return r
}

// start marks the end of the wait for a turn.
func (j *Job) start() {
	j.progress.Store(j.lastProgress())
	j.running.Store(true)
}

// lastProgress counts the progress of the Sends ahead as a waiting job's own.
func (j *Job) lastProgress() int64 {
	if j.running.Load() {
		return j.progress.Load()
	}
	return max(j.progress.Load(), j.driver.progress.Load())
}

// watch cancels the job when it stalls for the timeout. The function that it
// returns stops the watchdog and waits for it.
func (j *Job) watch(ctx context.Context, cancel context.CancelCauseFunc) (stop func()) {
	done := make(chan struct{})
	timer := time.AfterFunc(min(patience, j.driver.cfg.Timeout), func() {
		defer close(done)
		if err := j.awaitStall(ctx); err != nil {
			cancel(err)
		}
	})
	return func() {
		if !timer.Stop() {
			cancel(nil)
			<-done
		}
	}
}

// awaitStall returns the job's timeout error, or nil if ctx ends first.
func (j *Job) awaitStall(ctx context.Context) error {
	d, timeout := j.driver, j.driver.cfg.Timeout
	for {
		quiet := time.Duration(d.age() - j.lastProgress())
		why := errors.New("the broker is not answering")
		if known := d.trouble.Load(); known != nil {
			why = *known
		} else if quiet >= min(patience, timeout) {
			d.setTrouble(why)
		}
		if quiet >= timeout {
			return fmt.Errorf("nothing was confirmed for %v: %w", timeout, why)
		}
		select {
		case <-time.After(min(patience-quiet%patience, timeout-quiet)):
		case <-ctx.Done():
			return nil
		}
	}
}
