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
	settled time.Time       // up to which it is known what was a wait
	earlier time.Duration   // that earlier calls ran
	stopped error           // why this call must end
}

func (m *Machine) begin(ctx context.Context) {
	m.ctx, m.started, m.stopped = ctx, time.Now(), nil
	m.settled = m.started
	// Calls that all end before the timer fires must be surveyed too, but an idle script must stay cheap.
	m.due.Store(m.started.After(m.nextSurvey) && m.earlier >= m.worked)
	if m.timer == nil {
		m.timer = time.AfterFunc(checkInterval, func() { m.due.Store(true) })
	} else {
		m.timer.Reset(checkInterval)
	}
}

func (m *Machine) end() {
	m.timer.Stop()
	if m.ctx, m.earlier = nil, m.Clock(); m.stopped != nil { // the stacks may be full
		m.Shrink()
	}
}

// Clock gives the time for which the machine has run, without its waits.
func (m *Machine) Clock() time.Duration {
	m.settled = time.Now()
	return m.earlier + m.settled.Sub(m.started)
}

// Wait runs f with the clock stopped.
func (m *Machine) Wait(f func(context.Context)) {
	if !m.Running() {
		f(context.Background())
		return
	}
	m.settled = time.Now()
	defer m.excuse()
	f(m.ctx)
}

// Ask is Wait, during a call, for an f that seldom blocks and takes less time than reading the clock
// would. The timer samples it instead: an interval counts as a wait if it ends inside f.
func (m *Machine) Ask(f func(context.Context)) {
	m.Poll()
	if f(m.ctx); m.due.Load() {
		m.excuse()
	}
}

// excuse counts the time that is not yet settled as a wait.
func (m *Machine) excuse() {
	now := time.Now()
	m.started, m.settled = m.started.Add(now.Sub(m.settled)), now
}

// Poll ends the call if it has passed a limit. Whatever can run for long must call it.
func (m *Machine) Poll() {
	if m.due.Load() {
		m.check()
	}
}

func (m *Machine) check() {
	now := time.Now()
	m.settled = now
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
