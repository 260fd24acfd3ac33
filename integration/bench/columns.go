package main

import (
	"slices"

	api "penstock/proto/penstock/v1"
)

// columns prepares a job's requests.
func columns(j *job) []*api.PushRequest { return columnsFor(j, 1) }

// columnsFor prepares them for streams that take turns.
func columnsFor(j *job, streams int) []*api.PushRequest {
	requests := make([]*api.PushRequest, 0, j.total)
	encoders := slices.Repeat([]encoder{{names: j.names()}}, streams)
	for points := range j.pushes(j.total) {
		requests = append(requests, encoders[len(requests)%streams].request(points))
	}
	return requests
}

// encoder makes the requests of one stream as a client.Writer would.
type encoder struct {
	// names has those that the stream has yet to send.
	names []string
	times []int64
	types []api.Type
}

func (e *encoder) request(points []point) *api.PushRequest {
	c := &api.Columns{Items: make([]uint32, len(points)), Values: &api.Values{Doubles: make([]float64, 0, len(points))}}
	// Each name goes with its item's first point.
	fresh := min(len(points), len(e.names))
	c.Names, e.names = e.names[:fresh], e.names[fresh:]
	e.times, e.types = e.times[:0], e.types[:0]
	for i, p := range points {
		c.Items[i] = uint32(p.item)
		e.times, e.types = append(e.times, p.ms*1e6+p.ns), append(e.types, p.appendValue(c.Values))
	}
	c.TimesNs, c.Values.Types = shared(e.times), shared(e.types)
	return &api.PushRequest{Columns: c}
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
	case arrayValue:
		to.Arrays = append(to.Arrays, &api.Values{Types: []api.Type{api.Type_TYPE_FLOAT64}, Doubles: p.array})
		return api.Type_TYPE_ARRAY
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
