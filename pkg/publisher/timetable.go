package publisher

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"penstock/pkg/kind"
	"penstock/pkg/pointfile"
	"penstock/pkg/vqt"
	"penstock/pkg/wake"
)

// agenda is the components whose points are due. Each is published by itself, so that one out of reach holds up no other.
type agenda struct {
	mu    sync.Mutex
	due   map[uint64]bool
	woken chan struct{}
}

func newAgenda() *agenda { return &agenda{due: map[uint64]bool{}, woken: make(chan struct{}, 1)} }

func (a *agenda) add(components ...uint64) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, id := range components {
		a.due[id] = true
	}
	wake.Signal(a.woken)
}

// take leaves those that are busy for later.
func (a *agenda) take(busy map[uint64]bool) []uint64 {
	a.mu.Lock()
	defer a.mu.Unlock()
	taken := slices.DeleteFunc(slices.Collect(maps.Keys(a.due)), func(id uint64) bool { return busy[id] })
	for _, id := range taken {
		delete(a.due, id)
	}
	return taken
}

// keepTime calls for each publish, until ctx ends.
func (r *run) keepTime(ctx context.Context) {
	switch s := r.spec.Schedule; {
	case s.Interval > 0:
		every(ctx, s.Interval, s.OnStartup, r.callForPublish)
	case s.TimeOfDay != "":
		clock, _ := s.Clock() // Check has read both
		zone, _ := pointfile.ParseZone(s.TimeZone)
		daily(ctx, clock, zone, r.callForPublish)
	default:
		var last reading
		r.setSilentTrigger(s.TriggerTag)
		defer r.setSilentTrigger("")
		for now := range r.watch(ctx, s.TriggerTag) {
			if r.setSilentTrigger(""); !now.initial && triggers(s.TriggerOn, last, now) {
				r.callForPublish()
			}
			last = now
		}
	}
}

func (r *run) callForPublish() {
	tree := r.Router.Model.Tree()
	sources := r.Receiver.Sources(r.ID)
	var due []uint64
	for _, node := range tree.Nodes() {
		if id := node.ComponentID(); node.Joined() && (slices.Contains(sources, node.ID) || tree.CanAddress(id, r.ID)) {
			due = append(due, id)
		}
	}
	r.agenda.add(due...)
}

func triggers(on string, last, now reading) bool {
	if now.Value.Type != vqt.Bool {
		same, err := last.Value.Convert(now.Value.Type)
		return now.isSet() && (err != nil || same != now.Value)
	}
	return now.isSet() != last.isSet() && (now.isSet() && on != kind.TrueToFalse || !now.isSet() && on != kind.FalseToTrue)
}

func every(ctx context.Context, interval time.Duration, atOnce bool, do func()) {
	if atOnce {
		do()
	}
	for tick := time.Tick(interval); ; {
		select {
		case <-ctx.Done():
			return
		case <-tick:
			do()
		}
	}
}

// daily looks at the clock each minute, since it may be set meanwhile.
func daily(ctx context.Context, clock time.Duration, zone *time.Location, do func()) {
	for now := time.Now(); ; {
		next := nextDaily(now, clock, zone)
		if !wake.After(ctx, min(time.Until(next), time.Minute)) {
			return
		}
		if now = time.Now(); !now.Before(next) {
			do()
		}
	}
}

// nextDaily gives the first publish after now. Each date has one: when the zone's clocks first show the time, or skip it.
func nextDaily(now time.Time, clock time.Duration, zone *time.Location) time.Time {
	const day = 24 * time.Hour
	offset := func(t time.Time) time.Duration {
		_, seconds := t.In(zone).Zone()
		return time.Duration(seconds) * time.Second
	}
	for wall := now.Add(offset(now)).Truncate(day).Add(clock); ; wall = wall.Add(day) {
		before, after := offset(wall.Add(-day)), offset(wall.Add(day))
		at := wall.Add(-before)
		if offset(at) != before { // it lies behind a change
			if at = wall.Add(-after); offset(at) != after {
				_, at = at.In(zone).ZoneBounds()
			}
		}
		if at.After(now) {
			return at
		}
	}
}
