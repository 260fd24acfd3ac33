package decode

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"penstock/pkg/kind"
	"penstock/pkg/pointfile"
	"penstock/pkg/schema"
	"penstock/pkg/vqt"
)

// members is the format in which a message's members become child items.
type members struct {
	time, quality, id, value field
	clock                    clock
}

func newMembers(format *kind.MembersFormat) (m *members, err error) {
	if format == nil {
		return new(members), nil
	}
	m = &members{time: memberField(format.Time), quality: memberField(format.Quality), id: memberField(format.ID), value: memberField(format.Value)}
	var zone *time.Location
	if format.TimeZone != "" {
		if zone, err = pointfile.ParseZone(format.TimeZone); err != nil {
			return nil, schema.Faultf("members.time_zone", "%w", err)
		}
	}
	if m.time == nil && (format.TimeType != kind.TypeAuto || zone != nil) {
		return nil, schema.Faultf("members.time", "name the member that time_type and time_zone are for")
	}
	if m.clock, err = newClock(format.TimeType, format.TimeFormat, zone); err != nil {
		return nil, schema.Faultf("members.time_format", "%w", err)
	}
	return m, nil
}

func (m *members) emit(d *Decoder) error {
	if !d.value.is(0, list) || m.time == nil && m.id == nil && m.value == nil {
		return m.record(d, 0)
	}
	return d.eachRecord(0, m.record)
}

func (m *members) record(d *Decoder, root int) (err error) {
	t := &d.value
	at, good, id, value := t.find(root, m.time), t.find(root, m.quality), t.find(root, m.id), t.find(root, m.value)
	p := vqt.Point{Time: d.now}
	if m.time != nil {
		if p.Time, err = readField(t, at, m.time, func(v vqt.Value) (int64, error) { return m.clock.read(v, d.now) }); err != nil {
			return err
		}
	}
	if t.given(good) {
		if p.Quality, err = readField(t, good, m.quality, quality); err != nil {
			return err
		}
	}
	if m.id != nil {
		if d.path, err = readField(t, id, m.id, func(v vqt.Value) ([]byte, error) { return appendNamed(append(d.path, '/'), v), nil }); err != nil {
			return err
		}
	}
	switch {
	case m.value == nil:
		value = root
	case value == absent && p.Quality != vqt.Good:
		return d.add(p)
	case value == absent:
		return missing(m.value)
	}
	return d.addMembers(value, p, []int{at, good, id})
}

func missing(f field) error { return fmt.Errorf("the member %.64q is missing", strings.Join(f, "/")) }

// readField reads a member that must be one value.
func readField[T any](t *tree, i int, f field, read func(vqt.Value) (T, error)) (result T, err error) {
	if !t.given(i) {
		return result, missing(f)
	}
	if !t.is(i, leaf) {
		return result, fmt.Errorf("the member %.64q is not a single value", strings.Join(f, "/"))
	}
	if result, err = read(t.nodes[i].value); err != nil {
		err = fmt.Errorf("the member %.64q: %w", strings.Join(f, "/"), err)
	}
	return result, err
}

// addMembers gives a point like p for each value at or below a node. The elements of a list that is no array are named from 0.
func (d *Decoder) addMembers(i int, p vqt.Point, skipped []int) (err error) {
	t := &d.value
	if !t.is(i, object) {
		if p.Value, err = t.value(i); err == nil {
			return d.add(p)
		}
	}
	parent, index := len(d.path), int64(0)
	for child := range t.children(i) {
		if slices.Contains(skipped, child) {
			continue
		}
		if d.path = append(d.path[:parent], '/'); t.is(i, object) {
			d.path = appendName(d.path, t.nodes[child].key)
		} else {
			d.path = strconv.AppendInt(d.path, index, 10)
			index++
		}
		if err := d.addMembers(child, p, skipped); err != nil {
			return err
		}
	}
	return nil
}
