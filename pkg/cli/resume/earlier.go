package resume

import (
	"errors"
	"os"
	"slices"

	"penstock/pkg/pointfile"
	"penstock/pkg/vqt"
)

// Ask ends a session, and gives for each name the last batch that its owner stored.
type Ask func(session string, names []string) (batches []uint64, err error)

// Untimed says what a point with no time is when an accepted one has its item, value and
// quality. Nothing in it tells whether it is the same reading or a new one.
type Untimed int

// The ways to take such a point.
const (
	UntimedNew Untimed = iota
	UntimedSame
	UntimedFails
)

// ErrUntimed is the cause under UntimedFails.
var ErrUntimed = errors.New("the point has no time, and a push that failed had one like it accepted")

// Earlier is the pushes that failed. It unpacks only those of their requests that the new
// points may be in, so its memory stays small while a file is in order of time or of items.
type Earlier struct {
	ask     Ask
	untimed Untimed
	pushes  []*failed
	codec   vqt.Codec
	kept    vqt.Batch
}

// failed is one such push.
type failed struct {
	path, session string
	entries       []entry
	// answered is how many requests the record says were accepted. The owners have the last word, since one may have been
	// wiped, restored or replaced. Only for a push under another login, which they do not tell of, is the record trusted.
	answered uint64
	trusted  bool
	// items has the index of each name in the record, and ours that of each of the new push's names, or -1.
	items map[string]int
	ours  []int
	// batches has the last request that was stored, for each item asked about.
	batches map[uint64]uint64
	// places finds the points of the unpacked entries that are not matched yet.
	places map[vqt.Point][]place
	// matched has a mark for each point of each unpacked entry.
	matched        [][]bool
	used, disowned bool
}

type place struct{ entry, point int32 }

func newFailed(path, session, login string, entries []entry) *failed {
	f := &failed{
		path: path, session: session, entries: entries, matched: make([][]bool, len(entries)),
		items: map[string]int{}, batches: map[uint64]uint64{}, places: map[vqt.Point][]place{},
	}
	for _, e := range entries {
		f.answered = max(f.answered, e.Answered)
		for _, name := range e.Names {
			f.items[name] = len(f.items)
		}
	}
	f.trusted = len(entries) > 0 && entries[0].Login != login
	return f
}

// Without gives a part less the points that were accepted. Each accepted point stands for one
// new one, so a file may repeat a row. The result is valid until the next call.
func (e *Earlier) Without(p Part) (Part, error) {
	if len(e.pushes) == 0 {
		return p, nil
	}
	times := p.Points.Times
	if e.untimed != UntimedNew {
		times = p.times()
	}
	var near []*failed
	for _, f := range e.pushes {
		if err := f.prepare(p, times, e); err != nil {
			return p, err
		} else if len(f.places) > 0 {
			near = append(near, f)
		}
	}
	if near == nil {
		return p, nil
	}
	e.kept.Reset()
	rest := Part{Points: &e.kept, Names: p.Names, Origins: pointfile.Origins{Sheet: p.Sheet}}
	for i, line := range p.Lines {
		point := p.Points.At(i)
		point.Time = times[i]
		switch accepted := slices.ContainsFunc(near, func(f *failed) bool { return f.match(point) }); {
		case !accepted:
			e.kept.Append(p.Points.At(i))
			rest.Lines, rest.Untimed = append(rest.Lines, line), append(rest.Untimed, p.Untimed[i])
		case p.Untimed[i] && e.untimed == UntimedFails:
			return p, &pointfile.LineError{Sheet: p.Sheet, Line: line, Err: ErrUntimed}
		}
	}
	return rest, nil
}

// prepare unpacks the entries that may hold a part's points, and asks about their items.
func (f *failed) prepare(p Part, times []int64, e *Earlier) error {
	for _, name := range p.Names[len(f.ours):] {
		item, known := f.items[name]
		if !known {
			item = -1
		}
		f.ours = append(f.ours, item)
	}
	var shared []uint64
	for _, item := range p.Points.Items {
		if f.ours[item] >= 0 {
			shared = append(shared, uint64(f.ours[item]))
		}
	}
	wanted, near := extentOf(shared, times), false
	for i, entry := range f.entries {
		if entry.Batch > 0 && entry.Extent.overlaps(wanted) {
			near = true
			f.unpack(i, &e.codec)
		}
	}
	if !near {
		return nil
	}
	var names []string
	for _, item := range p.Points.Items {
		if _, asked := f.batches[uint64(f.ours[item])]; f.ours[item] >= 0 && !asked {
			names, f.batches[uint64(f.ours[item])] = append(names, p.Names[item]), 0
		}
	}
	if names == nil {
		return nil
	}
	batches, err := e.ask(f.session, names)
	for i, batch := range batches {
		f.batches[uint64(f.items[names[i]])] = batch
	}
	return err
}

func (f *failed) points(entry int, codec *vqt.Codec) *vqt.Batch {
	var points vqt.Batch
	if codec.Decode(f.entries[entry].Points, &points) != nil {
		points.Reset() // they are pushed again
	}
	return &points
}

func (f *failed) unpack(entry int, codec *vqt.Codec) {
	if f.matched[entry] != nil {
		return
	}
	points := f.points(entry, codec)
	f.matched[entry] = make([]bool, points.Len())
	for i := range points.Len() {
		p := points.At(i)
		f.places[p] = append(f.places[p], place{int32(entry), int32(i)})
	}
}

// match uses up an accepted point that equals one of the new push.
func (f *failed) match(p vqt.Point) (accepted bool) {
	if f.ours[p.Item] < 0 {
		return false
	}
	p.Item = uint64(f.ours[p.Item])
	places := f.places[p]
	for ; len(places) > 0 && !accepted; places = places[1:] {
		at := places[0]
		f.matched[at.entry][at.point] = true
		batch := f.entries[at.entry].Batch
		accepted = batch <= f.batches[p.Item] || f.trusted && batch <= f.answered
		f.used, f.disowned = true, f.disowned || !accepted && batch <= f.answered
	}
	if len(places) > 0 {
		f.places[p] = places
	} else {
		delete(f.places, p)
	}
	return accepted
}

// Disowned reports whether points that a failed push had accepted were kept in, since their owner did not confirm them.
func (e *Earlier) Disowned() bool {
	return slices.ContainsFunc(e.pushes, func(f *failed) bool { return f.disowned })
}

// Done takes the points that were matched from the records, once the new push is whole.
// The rest stay, since the file that they came from may yet be mended.
func (e *Earlier) Done() (err error) {
	for _, f := range e.pushes {
		if f.used {
			err = errors.Join(err, f.shrink(&e.codec))
		}
	}
	return err
}

func (f *failed) shrink(codec *vqt.Codec) error {
	empty := true
	for i := range f.entries {
		entry := &f.entries[i]
		if f.matched[i] != nil && !slices.Contains(f.matched[i], false) {
			entry.Batch, entry.Points = 0, nil
		} else if slices.Contains(f.matched[i], true) {
			var rest vqt.Batch
			points := f.points(i, codec)
			for j, matched := range f.matched[i] {
				if !matched {
					rest.Append(points.At(j))
				}
			}
			entry.Points = codec.Encode(&rest)
		}
		empty = empty && entry.Batch == 0
	}
	if empty {
		return os.Remove(f.path)
	}
	return writeRecord(f.path, f.entries)
}
