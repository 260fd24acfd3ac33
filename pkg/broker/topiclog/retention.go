package topiclog

import (
	"cmp"
	"context"
	"math"
	"slices"
	"time"

	"penstock/pkg/journal"
	"penstock/pkg/wake"
	pb "penstock/proto/penstock/broker/v1"
	journalv1 "penstock/proto/penstock/journal/v1"
)

const (
	sweepDelay = 5 * time.Second
	// volatileKeep is for the messages of a volatile topic that had to be stored.
	volatileKeep = time.Minute
	// An empty topic is listed for this long, unless its place is needed.
	emptyKeep = 24 * time.Hour
	// A sweep takes effect in steps of so many messages or bytes read.
	stepCount, stepSize = 16 << 10, 8 << 20
)

// Review has the rules of retention looked at now, after they have changed.
func (l *Log) Review() { wake.Signal(l.review) }

func (l *Log) keepSweeping(ctx context.Context) {
	for tick := time.Tick(sweepDelay); ; {
		select {
		case <-ctx.Done():
			return
		case <-tick:
			l.disk.rest()
		case <-l.review:
		}
		if err := l.Sweep(ctx); err != nil && ctx.Err() == nil {
			l.options.Log.Error("cannot purge the broker's old messages", "error", err)
		}
	}
}

// verdict says which of a topic's messages go: those that are older than before or below cut, unless they are from hold on.
type verdict struct {
	name       string
	floor, end uint64
	before     int64
	cut, hold  uint64
}

func (v *verdict) takes(id uint64, time int64) bool {
	return id < min(v.hold, v.end) && (time < v.before || id < v.cut)
}

// Sweep purges what has outlived its retention. Run calls it every few seconds.
func (l *Log) Sweep(ctx context.Context) error {
	l.sweeping.Lock()
	defer l.sweeping.Unlock()
	defer l.release()
	err := l.purge(ctx, l.expired())
	for err == nil && l.limits.Load().DropOldest && l.crowded() {
		verdicts := l.oldest()
		if len(verdicts) == 0 {
			break
		}
		err = l.purge(ctx, verdicts)
	}
	return err
}

// Purge removes a filter's topics with their stored and retained messages, but for those that a consumer needs, and counts the stored ones.
func (l *Log) Purge(ctx context.Context, matching string) (purged uint64, err error) {
	if err := l.Flush(ctx); err != nil {
		return 0, err
	}
	l.sweeping.Lock()
	defer l.sweeping.Unlock()
	defer l.release()
	var verdicts []*verdict
	last := newStep()
	l.mu.Lock()
	before := l.totals.Purged
	l.eachTopic(matching, func(t *topic) bool {
		verdicts, last.purges[t.Name] = l.judge(verdicts, t, math.MinInt64, l.end), &pb.Purge{Topic: t.Name, Forget: l.end}
		return true
	})
	l.mu.Unlock()
	if err = l.purge(ctx, verdicts); err == nil {
		err = l.takeEffect(last)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.totals.Purged - before, err
}

// judge adds a topic's verdict, if it may take anything. It needs mu.
func (l *Log) judge(verdicts []*verdict, t *topic, before int64, cut uint64) []*verdict {
	v := verdict{name: t.Name, floor: t.Floor, end: t.Last + 1, before: before, cut: cut, hold: math.MaxUint64}
	if t.Messages == 0 || !v.takes(t.Floor, t.OldestNs) {
		return verdicts
	}
	if v.hold = l.hold(t.Name); v.hold <= t.Floor {
		return verdicts
	}
	return append(verdicts, new(v))
}

// ruleOf gives the rule that holds for a topic's stored messages, and notes a change of it.
// Nobody chose one that a restore brings back, so a longer one stays in force until the next change. It needs mu.
func (l *Log) ruleOf(t *topic) Retention {
	const forever = math.MaxInt64
	rule, tenure := l.options.Retention(t.Name), t.Tenure
	asked := cmp.Or(int64(rule.Keep), forever)
	if rule.Volatile {
		asked = 0
	}
	if tenure == nil && t.Messages == 0 {
		return rule
	} else if tenure.GetAskedNs() != asked || tenure.GetEra() != rule.Era {
		tenure = &pb.Tenure{AskedNs: asked, Era: rule.Era, KeepNs: asked}
		if t.Tenure.GetEra() != rule.Era {
			tenure.KeepNs = max(asked, t.Tenure.GetKeepNs())
		}
		l.notePurge(&pb.Purge{Topic: t.Name, Tenure: tenure})
	}
	switch tenure.GetKeepNs() {
	case asked:
		return rule
	case forever:
		return Retention{}
	}
	return Retention{Keep: time.Duration(tenure.KeepNs)}
}

// expired judges all topics by their rules, and forgets the empty ones that are of no more use.
func (l *Log) expired() (verdicts []*verdict) {
	now := l.Now()
	l.mu.Lock()
	defer l.mu.Unlock()
	crowded := l.roomFor("") != nil || l.nameBytes > maxNameBytes/2
	for _, t := range l.topics.Values() {
		rule, before, cut := l.ruleOf(t), int64(math.MinInt64), uint64(0)
		if rule.Volatile {
			if rule.Keep = volatileKeep; !t.volatile {
				cut = l.end
			}
		}
		if t.volatile = rule.Volatile; rule.Keep > 0 {
			before = now.UnixNano() - int64(rule.Keep)
		}
		l.trimGaps(t)
		verdicts = l.judge(verdicts, t, before, cut)
		inMemory := t.newest > t.Last && t.newest >= l.volatile.floor.Load()
		switch {
		case t.Messages > 0 || inMemory:
		case t.Retained == 0 && (crowded || now.Sub(time.Unix(0, t.LatestNs)) > emptyKeep):
			l.forget(t)
		case t.Retained != 0 && t.RetainedExpiresNs != 0 && t.RetainedExpiresNs < now.UnixNano():
			l.notePurge(&pb.Purge{Topic: t.Name, Forget: t.Retained + 1})
		}
	}
	return verdicts
}

// notePurge has a purge that takes no stored message committed. It needs mu.
func (l *Log) notePurge(p *pb.Purge) {
	l.pending.note.Purges = append(l.pending.note.Purges, p)
	l.enqueue()
}

// CountLost counts a message that a subscriber turns out to need after it is gone.
func (l *Log) CountLost() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.notePurge(&pb.Purge{Lost: 1})
}

// crowded reports whether the journal will be nearly full even once its waste is gone.
func (l *Log) crowded() bool {
	usage := l.journal.Usage()
	return usage.Bytes-usage.Waste > usage.MaxSize/4*3
}

// oldest judges to go what may of the first segment that has any such.
func (l *Log) oldest() (verdicts []*verdict) {
	l.mu.Lock()
	defer l.mu.Unlock()
	first := l.end
	for _, t := range l.topics.Values() {
		if rule := l.ruleOf(t); rule.Keep > 0 || rule.Volatile {
			verdicts = l.judge(verdicts, t, math.MinInt64, l.end)
		}
	}
	for _, v := range verdicts {
		first = min(first, v.floor)
	}
	_, end := l.journal.Extent(cursor, first-1)
	for _, v := range verdicts {
		v.cut = max(first, end) + 1
	}
	return slices.DeleteFunc(verdicts, func(v *verdict) bool { return v.floor >= v.cut })
}

// step is a part of a purge that takes effect at once.
type step struct {
	purges      map[string]*pb.Purge
	victims     []*Message
	waste       map[uint64]int64
	segment     span // the positions of the last victim's
	count, size int  // of what was read
}

func newStep() *step { return &step{purges: map[string]*pb.Purge{}, waste: map[uint64]int64{}} }

// raise sets a topic's floor.
func (s *step) raise(v *verdict, floor uint64, time int64) *pb.Purge {
	p := s.purges[v.name]
	if p == nil {
		p = &pb.Purge{Topic: v.name}
		s.purges[v.name] = p
	}
	p.Floor, p.OldestNs = max(p.Floor, min(floor, v.end)), time
	return p
}

// purge carries out verdicts in one walk, which skips the parts of the log that none is about.
func (l *Log) purge(ctx context.Context, waiting []*verdict) error {
	slices.SortFunc(waiting, func(a, b *verdict) int { return cmp.Compare(a.floor, b.floor) })
	open, s := map[string]*verdict{}, newStep()
	var id uint64
	var latest int64
	for len(open)+len(waiting) > 0 {
		if len(open) == 0 {
			id = waiting[0].floor
		}
		end := id + fetchCount
		for ; len(waiting) > 0 && waiting[0].floor < end; waiting = waiting[1:] {
			open[waiting[0].name] = waiting[0]
		}
		for m, err := range l.scan(ctx, id, end) {
			if err != nil {
				return err
			}
			switch v := open[m.Topic]; {
			case v == nil:
			case v.takes(m.ID, m.Time):
				l.condemn(s, v, m)
			default:
				s.raise(v, m.ID, m.Time)
				delete(open, m.Topic)
			}
			if latest, s.count, s.size = m.Time, s.count+1, s.size+int(m.size); s.size > stepSize {
				end = m.ID + 1
				break
			}
		}
		id = end
		for name, v := range open {
			if id > v.floor && !v.takes(id, latest) {
				s.raise(v, id, latest)
				delete(open, name)
			}
		}
		if s.count > stepCount || s.size > stepSize {
			if err := l.takeEffect(s); err != nil {
				return err
			}
			s = newStep()
		}
	}
	return l.takeEffect(s)
}

func (l *Log) condemn(s *step, v *verdict, m *Message) {
	p := s.raise(v, m.ID+1, m.Time)
	p.Messages, p.Bytes, s.victims = p.Messages+1, p.Bytes+uint64(len(m.Payload)), append(s.victims, m)
	if m.ID > s.segment.end {
		s.segment.first, s.segment.end = l.journal.Extent(cursor, m.ID-1)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if m.ID != m.topic.Retained {
		s.waste[s.segment.first] += int64(m.size)
	}
}

// takeEffect counts what subscribers lose by a step, and commits it.
func (l *Log) takeEffect(s *step) error {
	if len(s.purges) == 0 {
		return nil
	}
	l.purging.Lock()
	defer l.purging.Unlock()
	l.countMissed(s.victims, func(m *Message) { s.purges[m.Topic].Lost++ })
	l.mu.Lock()
	note := l.pending.note
	for _, p := range s.purges {
		note.Purges = append(note.Purges, p)
	}
	note.Waste = s.waste // no other step can be in this commit
	receipt := l.enqueue()
	l.mu.Unlock()
	<-receipt.done
	return receipt.err
}

// release lets the journal delete the segments before the first message that is kept, without reading them.
func (l *Log) release() {
	l.mu.Lock()
	first := l.written
	l.topics.Scan(func(_ string, t *topic) bool {
		if t.Messages > 0 {
			first = min(first, t.Floor)
		}
		first = min(first, cmp.Or(t.Retained, first))
		return true
	})
	l.mu.Unlock()
	if first <= max(1, l.released) {
		return
	}
	ack := l.journal.Acked(cursor)
	for epoch := range ack.Epochs {
		ack.Epochs[epoch] = &journalv1.Progress{Done: journal.Ranges{0, first - 1}}
	}
	l.released = first
	l.journal.Acknowledge(cursor, ack)
}
