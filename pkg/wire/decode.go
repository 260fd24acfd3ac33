// Package wire translates between the public API's messages and vqt. It is
// where a push is validated: what it lets through is well formed.
package wire

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"penstock/pkg/vqt"
	penstockv1 "penstock/proto/penstock/v1"
)

// Limits of one request. On the wire a point or an element may take a single
// byte, so the size of the message does not bound what it becomes.
const (
	MaxPoints = 1 << 20
	// MaxData is for all of its string, bytes and array values, as vqt.MaxValueSize counts them.
	MaxData = 64 << 20
)

var errTooMuchData = fmt.Errorf("the request's values take more than the limit of %d MiB, with 8 bytes for each element of an array: split it", MaxData>>20)

// Decode appends a request's points, in either form, to a batch, whose Items
// then index names.List. Points with no time get now. The limits are for the
// whole batch. If it fails, the batch and the names are as they were.
func Decode(req *penstockv1.PushRequest, now int64, into *vqt.Batch, names *Names) error {
	batchBefore, namesBefore := *into, *names
	count := into.Len() + len(req.GetPoints()) + len(req.GetColumns().GetItems())
	var err error
	switch columns := req.GetColumns(); {
	case len(req.GetPoints()) > 0 && columns != nil:
		err = errors.New("a request holds points or columns, not both")
	case count > MaxPoints:
		err = fmt.Errorf("the request holds %d points, and the limit is %d: split it", count, MaxPoints)
	case columns != nil:
		err = decodeColumns(columns, now, into, names)
	default:
		err = decodeRows(req.GetPoints(), now, into, names)
	}
	if err != nil {
		*into = batchBefore
		names.restore(namesBefore)
	}
	return err
}

func dataSize(b *vqt.Batch) (size int) {
	for _, data := range b.Data {
		size += len(data)
	}
	return size
}

func pointError(i int, item string, err error) error {
	return fmt.Errorf("point %d (item %.200q): %w", i+1, item, err)
}

func decodeRows(rows []*penstockv1.Point, now int64, into *vqt.Batch, names *Names) error {
	data := dataSize(into)
	for i, row := range rows {
		p, err := FromPoint(row)
		if err == nil {
			p.Item, err = names.intern(row.GetItem())
		}
		if err != nil {
			return pointError(i, row.GetItem(), err)
		}
		if data += len(p.Value.Data); data > MaxData {
			return errTooMuchData
		}
		if row.TimeNs == nil {
			p.Time = now
		}
		into.Append(p)
	}
	return nil
}

func decodeColumns(c *penstockv1.Columns, now int64, into *vqt.Batch, names *Names) error {
	names.List, names.declared = slices.Grow(names.List, len(c.Names)), slices.Grow(names.declared, len(c.Names))
	for i, name := range c.Names {
		if err := names.declare(name); err != nil {
			return fmt.Errorf("name %d: %w", i+1, err)
		}
	}
	n, types := len(c.Items), c.GetValues().GetTypes()
	if err := errors.Join(
		checkLength("times_ns", len(c.TimesNs), n),
		checkLength("qualities", len(c.Qualities), n),
		checkLength("types", len(types), n),
	); err != nil {
		return err
	}

	items, declared := vqt.Lengthen(&into.Items, n), names.declared
	for i, index := range c.Items {
		if uint(index) >= uint(len(declared)) {
			return fmt.Errorf("point %d: item index %d is beyond the %d names sent on this stream", i+1, index, len(declared))
		}
		items[i] = uint64(declared[index])
	}
	spread(vqt.Lengthen(&into.Times, n), c.TimesNs, now)
	spread(vqt.Lengthen(&into.Qualities, n), c.Qualities, vqt.Good)

	values := newCursor(c.Values)
	shared := penstockv1.Type_TYPE_FLOAT64
	if len(types) == 1 {
		shared = types[0]
	}
	if len(types) <= 1 && shared == penstockv1.Type_TYPE_FLOAT64 && len(values.doubles) >= n {
		spread(vqt.Lengthen(&into.Types, n), nil, vqt.Float64)
		bits := vqt.Lengthen(&into.Bits, n)
		for i, f := range values.doubles[:n] {
			bits[i] = math.Float64bits(f)
		}
		values.doubles = values.doubles[n:]
		return values.finish()
	}
	data := dataSize(into)
	for i := range n {
		if len(types) > 1 {
			shared = types[i]
		}
		v, err := values.next(shared)
		if err != nil {
			return pointError(i, names.List[items[i]], err)
		}
		if data += len(v.Data); data > MaxData {
			return errTooMuchData
		}
		into.AppendValue(v)
	}
	return values.finish()
}

func checkLength(column string, length, points int) error {
	if length > 1 && length != points {
		return fmt.Errorf("%s has %d entries for %d points: give one for each, one for all, or none", column, length, points)
	}
	return nil
}

// spread fills a column from one entry for each, one for all, or none.
func spread[T any](column, given []T, otherwise T) {
	if len(given) == len(column) {
		copy(column, given)
		return
	}
	if len(given) == 1 {
		otherwise = given[0]
	}
	for i := range column {
		column[i] = otherwise
	}
}

// FromPoint reads a point in row form. Its Item is left 0, as is its Time if
// the row has none.
func FromPoint(row *penstockv1.Point) (vqt.Point, error) {
	var v vqt.Value
	var err error
	switch field := row.GetValue().(type) {
	case *penstockv1.Point_DoubleValue:
		v = vqt.FloatValue(field.DoubleValue)
	case *penstockv1.Point_IntValue:
		v = vqt.IntValue(field.IntValue)
	case *penstockv1.Point_UintValue:
		v = vqt.UintValue(field.UintValue)
	case *penstockv1.Point_BoolValue:
		v = vqt.BoolValue(field.BoolValue)
	case *penstockv1.Point_StringValue:
		v, err = stringValue(field.StringValue)
	case *penstockv1.Point_BytesValue:
		v, err = bytesValue(field.BytesValue)
	case *penstockv1.Point_ArrayValue:
		v, err = arrayValue(field.ArrayValue)
	}
	if err == nil {
		v, err = narrow(v, row.GetType())
	}
	if err != nil {
		return vqt.Point{}, err
	}
	return vqt.Point{Value: v, Quality: row.GetQuality(), Time: row.GetTimeNs()}, nil
}

// narrow applies a row's type to its value.
func narrow(v vqt.Value, t penstockv1.Type) (vqt.Value, error) {
	switch {
	case t == penstockv1.Type_TYPE_UNSPECIFIED:
		return v, nil
	case t != penstockv1.Type_TYPE_ARRAY:
		to, err := scalarType(t)
		if err != nil {
			return v, err
		}
		return v.Convert(to)
	case v.Type != vqt.Null && !v.Type.IsArray():
		return v, fmt.Errorf("a value of type %s cannot become an array", v.Type)
	}
	return v, nil
}
