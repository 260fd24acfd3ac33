package script

import (
	"context"
	"errors"
	"slices"

	lua "github.com/yuin/gopher-lua"

	"penstock/pkg/vqt"
	"penstock/pkg/wire"
	api "penstock/proto/penstock/v1"
)

// Historian is the part of a Host that reads archives.
type Historian interface {
	// RawHistory gives one page, in columns. The span's path is absolute.
	RawHistory(context.Context, *api.RawRequest) (*api.RawResponse, error)
}

// The most that one call of getrawhistory gives.
const (
	maxHistoryPoints = 1_000_000
	maxHistorySize   = 64 << 20
)

func (in *Instance) getRawHistory(l *lua.LState) int {
	path, o, _ := in.checkTarget(l)
	if o != nil {
		l.RaiseError("only an item's value has a history, and %s is a property", describe(l.Get(1)))
	}
	path, err := in.absolute(path)
	check(l, err)
	from, fromErr := fromMilliseconds(l.Get(3), 0)
	to, toErr := fromMilliseconds(l.Get(4), 0)
	check(l, errors.Join(fromErr, toErr))
	limit, limited := maxHistoryPoints, l.Get(5) != lua.LNil
	if limited {
		limit = int(min(checkInteger(l, 5, "the most points", 1, 1<<53), maxHistoryPoints))
	}
	req := &api.RawRequest{Span: &api.Span{Path: path, FromNs: &from, ToNs: &to}, Bounds: lua.LVAsBool(l.Get(2)), Columns: true}
	var points []vqt.Point
	var more bool
	in.wait(l, func(ctx context.Context) (err error) {
		points, more, err = in.fetchHistory(ctx, req, limit)
		return err
	})
	if more && !limited {
		l.RaiseError("the span has more than %d points or %d MiB: shorten it, or give max and look at the second result", maxHistoryPoints, maxHistorySize>>20)
	}
	return push(l, in.resultSet(l, points), lua.LBool(more))
}

func (in *Instance) fetchHistory(ctx context.Context, req *api.RawRequest, limit int) (points []vqt.Point, more bool, err error) {
	for size := 0; ; {
		req.Limit = uint32(limit - len(points))
		page, err := in.config.Host.RawHistory(ctx, req)
		if err != nil {
			return nil, false, err
		}
		some, err := wire.FromPage(page.Columns)
		if err != nil {
			return nil, false, err
		}
		points = slices.Grow(points, some.Len())
		for p := range some.All() {
			if size += p.Size(); len(points) == limit || size > maxHistorySize {
				return points, true, nil
			}
			points = append(points, p)
		}
		if req.Page = page.NextPage; req.Page == "" || len(points) == limit {
			return points, req.Page != "", nil
		}
	}
}

// resultSet gives a function that starts a loop over t, v, q and the nanoseconds. The points are
// in a table of the script's, so that its memory limit counts them.
func (in *Instance) resultSet(l *lua.LState, points []vqt.Point) *lua.LFunction {
	const fields = 4
	end := fields * len(points)
	rows := l.CreateTable(end, 0)
	for i, p := range points {
		ms, ns := splitTime(p.Time)
		for j, v := range [fields]lua.LValue{in.vm.Int(ms), ToLua(in.vm, p.Value), in.vm.Uint(uint64(p.Quality)), in.vm.Int(ns)} {
			rows.RawSetInt(fields*i+j+1, v)
		}
	}
	return l.NewClosure(func(l *lua.LState) int {
		at := 0
		return push(l, l.NewClosure(func(l *lua.LState) int {
			if at == end {
				return push(l, lua.LNil)
			}
			at += fields
			return push(l, rows.RawGetInt(at-3), rows.RawGetInt(at-2), rows.RawGetInt(at-1), rows.RawGetInt(at))
		}, rows))
	}, rows)
}
