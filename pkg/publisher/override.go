package publisher

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"penstock/pkg/kind"
	"penstock/pkg/payload"
	"penstock/pkg/vqt"
)

// overridden is OPC UA's Good_LocalOverride: the quality is good, and its code tells that the value was not measured.
const overridden = 0x00960000

// lastValue is what an override knows of an item.
type lastValue struct {
	// value is that of the last point that was not bad, if known.
	value vqt.Value
	time  int64
	known bool
	// since is the time of the first bad point after it, if bad.
	since int64
	bad   bool
}

func (l lastValue) after(p vqt.Point) lastValue {
	if !isBad(p.Quality) {
		return lastValue{value: p.Value, time: p.Time, known: true}
	}
	if !l.bad {
		l.since, l.bad = p.Time, true
	}
	return l
}

func isBad(quality uint32) bool { return quality&vqt.Bad != 0 }

// lastValues are by prp_id.
type lastValues map[uint64]lastValue

// override applies the settings of bad_quality. Points may be offered again, so it learns only from those that are done with.
type override struct {
	kind.BadQuality
	substitute  vqt.Value
	held, trial lastValues
	result      vqt.Batch
}

func newOverride(settings kind.BadQuality, held lastValues) *override {
	substitute, _ := substituteOf(settings) // Check has read it
	return &override{BadQuality: settings, substitute: substitute, held: held, trial: lastValues{}}
}

func substituteOf(settings kind.BadQuality) (vqt.Value, error) {
	switch value := settings.Value.(type) {
	case nil:
		return vqt.IntValue(0), nil
	case bool:
		return vqt.BoolValue(value), nil
	case string:
		return vqt.StringValue(value), nil
	case json.Number:
		if n, err := value.Int64(); err == nil {
			return vqt.IntValue(n), nil
		}
		f, err := value.Float64()
		if err != nil || !strings.ContainsAny(value.String(), ".eE") {
			return vqt.Value{}, fmt.Errorf("%.40s fits neither an int64 nor a float64 exactly", value)
		}
		return vqt.FloatValue(f), nil
	}
	return vqt.Value{}, errors.New("it must be a number, a boolean or text")
}

// apply gives the points as they are to be published, until its next call, and sets to nil the items of those that are not.
// A value is held as of its point's time, or of now if that is later.
func (o *override) apply(points *vqt.Batch, items []*payload.Item, now int64) *vqt.Batch {
	if o.Override == kind.NoOverride || !slices.ContainsFunc(points.Qualities, isBad) {
		return points
	}
	clear(o.trial)
	o.result.Reset()
	for i, item := range items {
		p := points.At(i)
		last, tried := o.trial[p.Item]
		if o.Holds() {
			if !tried {
				last = o.held[p.Item]
			}
			last = last.after(p)
			o.trial[p.Item] = last
		}
		switch {
		case item == nil || !isBad(p.Quality):
		case o.Override == kind.DoNotSend:
			items[i] = nil
		case last.known && last.time <= p.Time && max(p.Time, now)-last.since < int64(o.HoldTime):
			p.Value, p.Quality = last.value, overridden
		case o.Override != kind.HoldLastValue:
			p.Value, p.Quality = o.substituteFor(item, p.Value.Type, last.value.Type), overridden
		}
		o.result.Append(p)
	}
	return &o.result
}

// substituteFor gives the value in the first of the item's types that holds it exactly, so that a float's 0 is a float.
func (o *override) substituteFor(item *payload.Item, types ...vqt.Type) vqt.Value {
	if item.Spec != nil {
		types = slices.Insert(types, 0, item.Spec.Type)
	}
	for _, t := range types {
		if value, err := o.substitute.Convert(t); t != vqt.Null && err == nil {
			return value
		}
	}
	return o.substitute
}

func (o *override) learn(points *vqt.Batch) {
	for i := 0; o.Holds() && i < points.Len(); i++ {
		p := points.At(i)
		p.Value.Data = strings.Clone(p.Value.Data) // or it would pin its block
		o.held[p.Item] = o.held[p.Item].after(p)
	}
}
