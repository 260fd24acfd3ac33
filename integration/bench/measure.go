package main

import (
	"errors"
	"fmt"
	"math"
	"runtime"
	"slices"
	"time"
)

// patience bounds every wait.
const patience = time.Minute

// The names of figures.
const (
	rate         = "points/s"
	p50          = "p50 ms"
	p99          = "p99 ms"
	journalBytes = "journal bytes/point"
	wireBytes    = "wire bytes/point"
)

type figures map[string]float64

// pipe is a running system under test, with its pushes encoded and ready.
type pipe interface {
	// send sends a push, and does not wait for the answer.
	send(push int) error
	// await waits until this many points are accepted and consumed, and gives the latest marks.
	await(points int) ([]mark, error)
	// received is the tally of all that arrived.
	received() (tally, error)
	// processes gives their ids by name.
	processes() map[string]int
}

// mark is what the consumer had read at a moment.
type mark struct {
	tally
	at time.Time
}

// method is a way to measure a pipe that has warmed up.
type method struct {
	measure func(*job, pipe) (figures, error)
	// marksAll asks for a mark at each delivery, not just the last.
	marksAll bool
}

// side is one contender in a workload.
type side struct {
	name   string
	peer   bool
	pushes int
	start  func(*job) (pipe, error)
	// load, if set, replaces the workload's.
	load *load
	// shared, in place of start, gives the figures of a run that is not a pipe's, and that several workloads may share.
	shared func(*environment) (figures, error)
}

// newJob scales the pushes, and adds a warm-up, in which a whole scan creates the items.
func (env *environment) newJob(l load, pushes int) *job {
	pushes = max(1, int(float64(pushes)*env.scale))
	warm := max(pushes/10, l.items/l.perPush, 1)
	return &job{environment: env, load: l, warm: warm, total: warm + pushes}
}

// run measures a side once, on fresh processes, and checks what arrived.
func (s side) run(env *environment, w workload) (figures, error) {
	if s.shared != nil {
		return s.shared(env)
	}
	if s.load != nil {
		w.load = *s.load
	}
	j := env.newJob(w.load, s.pushes)
	if !w.method.marksAll {
		j.markFrom = j.total * j.perPush
	}
	defer j.cleanups.run()
	if err := j.makeDir(); err != nil {
		return nil, err
	}
	p, err := s.start(j)
	if err != nil {
		return nil, err
	}
	if _, err := j.flood(p, 0, j.warm); err != nil {
		return nil, fmt.Errorf("warm up: %w", err)
	}
	runtime.GC()

	before := cpuTimes(p.processes())
	result, err := w.method.measure(j, p)
	if err != nil {
		return nil, err
	}
	result.addUsage(p.processes(), before)

	got, err := p.received()
	if want := j.tally(j.total); err == nil && got != want {
		err = fmt.Errorf("sent %+v, but %+v arrived", want, got)
	}
	return result, err
}

// flood sends a range of pushes as fast as the pipe takes them, and waits for them to arrive.
func (j *job) flood(p pipe, from, to int) ([]mark, error) {
	for push := from; push < to; push++ {
		if err := p.send(push); err != nil {
			return nil, err
		}
	}
	return p.await(to * j.perPush)
}

func (j *job) measuredPoints() float64 { return float64((j.total - j.warm) * j.perPush) }

var errNoMark = errors.New("the consumer did not report the last point")

func throughput(j *job, p pipe) (figures, error) {
	start := time.Now()
	marks, err := j.flood(p, j.warm, j.total)
	if err != nil {
		return nil, err
	}
	if len(marks) == 0 {
		return nil, errNoMark
	}
	return figures{rate: j.measuredPoints() / marks[len(marks)-1].at.Sub(start).Seconds()}, nil
}

// latency sends a point each millisecond, and times it until the first mark that counts it.
func latency(j *job, p pipe) (figures, error) {
	// A buffer keeps this many log lines. Fetching them between rounds disturbs no point.
	const round = 1000
	var delays []float64
	for first := j.warm; first < j.total; first += round {
		sent := make([]time.Time, min(round, j.total-first))
		start := time.Now()
		for i := range sent {
			time.Sleep(time.Until(start.Add(time.Duration(i) * time.Millisecond)))
			sent[i] = time.Now()
			if err := p.send(first + i); err != nil {
				return nil, err
			}
		}
		time.Sleep(20 * time.Millisecond) // for the last points, since await polls
		marks, err := p.await(first + len(sent))
		if err != nil {
			return nil, err
		}
		for i, at := range sent {
			m := slices.IndexFunc(marks, func(m mark) bool { return m.Count > first+i })
			if m < 0 {
				return nil, errNoMark
			}
			delays = append(delays, marks[m].at.Sub(at).Seconds()*1000)
		}
	}
	return figures{p50: quantile(delays, 0.5), p99: quantile(delays, 0.99)}, nil
}

// quantile interpolates between the two nearest values.
func quantile(values []float64, q float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	whole, part := math.Modf(q * float64(len(sorted)-1))
	low, high := sorted[int(whole)], sorted[min(int(whole)+1, len(sorted)-1)]
	return low + part*(high-low)
}
