package main

import (
	"slices"

	api "penstock/proto/penstock/v1"
)

// columns prepares a job's requests as a client.Writer would make them.
func columns(j *job) []*api.PushRequest {
	requests := make([]*api.PushRequest, 0, j.total)
	names := j.names()
	var times []int64
	var types []api.Type
	for points := range j.pushes(j.total) {
		c := &api.Columns{Items: make([]uint32, len(points)), Values: &api.Values{Doubles: make([]float64, 0, len(points))}}
		// Each name goes with its item's first point.
		fresh := min(len(points), len(names))
		c.Names, names = names[:fresh], names[fresh:]
		times, types = times[:0], types[:0]
		for i, p := range points {
			c.Items[i] = uint32(p.item)
			times, types = append(times, p.ms*1e6), append(types, p.appendValue(c.Values))
		}
		c.TimesNs, c.Values.Types = shared(times), shared(types)
		requests = append(requests, &api.PushRequest{Columns: c})
	}
	return requests
}

func (p point) appendValue(to *api.Values) api.Type {
	switch p.typ {
	case intValue:
		to.Ints = append(to.Ints, int64(p.number))
		return api.Type_TYPE_INT64
	case boolValue:
		to.Ints = append(to.Ints, int64(p.number))
		return api.Type_TYPE_BOOL
	case stringValue:
		to.Strings = append(to.Strings, p.text)
		return api.Type_TYPE_STRING
	default:
		to.Doubles = append(to.Doubles, p.number)
		return api.Type_TYPE_FLOAT64
	}
}

// shared copies a column, as a single entry if all are equal.
func shared[T comparable](column []T) []T {
	if slices.Equal(column[1:], column[:len(column)-1]) {
		column = column[:1]
	}
	return slices.Clone(column)
}
