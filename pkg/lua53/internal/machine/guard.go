package machine

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"
)

// The reasons for which a call is ended. A script cannot catch them.
var (
	ErrTimeout = errors.New("timeout")
	ErrStack   = errors.New("stack overflow")
	ErrMemory  = errors.New("not enough memory")
)

const checkInterval = 10 * time.Millisecond

// guard watches the time. A timer raises a flag, which is all that running code has to look at.
type guard struct {
	timeout time.Duration
	due     atomic.Bool
	timer   *time.Timer

	ctx     context.Context // nil between calls
	started time.Time       // of this call, moved on by the time it has waited
	earlier time.Duration   // that earlier calls ran
	stopped error           // why this call must end
}

func (m *Machine) begin(ctx context.Context) {
	m.ctx, m.started, m.stopped = ctx, time.Now(), nil
	// Calls that all end before the timer fires must be surveyed too.
	m.due.Store(m.started.After(m.nextSurvey))
	if m.timer == nil {
		m.timer = time.AfterFunc(checkInterval, func() { m.due.Store(true) })
	} else {
		m.timer.Reset(checkInterval)
	}
}

func (m *Machine) end() {
	m.timer.Stop()
	m.ctx, m.earlier = nil, m.Clock()
}

// Clock gives the time for which the machine has run, without its waits.
func (m *Machine) Clock() time.Duration { return m.earlier + time.Since(m.started) }

// Wait runs f with the clock stopped.
func (m *Machine) Wait(f func(context.Context)) {
	if !m.Running() {
		f(context.Background())
		return
	}
	start := time.Now()
	defer func() { m.started = m.started.Add(time.Since(start)) }()
	f(m.ctx)
}

// Poll ends the call if it has passed a limit. Whatever can run for long must call it.
func (m *Machine) Poll() {
	if m.due.Load() {
		m.check()
	}
}

func (m *Machine) check() {
	now := time.Now()
	switch {
	case m.stopped != nil:
		m.stop(nil)
	case m.ctx.Err() != nil:
		m.stop(m.ctx.Err())
	case m.timeout > 0 && now.Sub(m.started) > m.timeout:
		m.stop(fmt.Errorf("%w: the call ran for more than %v", ErrTimeout, m.timeout))
	case now.After(m.nextSurvey):
		m.survey()
	}
	m.due.Store(false)
	m.timer.Reset(checkInterval)
}

// stop ends the call.
func (m *Machine) stop(reason error) {
	m.doom(reason)
	m.Throw(nil)
}

// doom keeps the first reason to end the call, with the line that was running.
func (m *Machine) doom(reason error) {
	if m.stopped != nil {
		return
	}
	where := ""
	for level := m.level - 1; level >= 0 && where == ""; level-- {
		where = position(m.threads[level])
	}
	m.stopped = fmt.Errorf("%s%w", where, reason)
	m.due.Store(true)
}
