package script

import (
	"context"

	lua "github.com/yuin/gopher-lua"

	"penstock/pkg/vqt"
)

// checkTarget reads the first argument of getvalue and setvalue. It gives an
// item's path, or else an object and the names that lead to one of its properties.
func (in *Instance) checkTarget(l *lua.LState) (path string, o *object, names []string) {
	path = in.checkPath(l)
	if l.Get(1).Type() != lua.LTString {
		return path, nil, nil
	}
	if o, names = in.cutProperty(l, path); o != nil && len(names) == 1 && names[0] == itemValue {
		return o.Path, nil, nil
	}
	return path, o, names
}

func (in *Instance) getValue(l *lua.LState) int {
	path, o, names := in.checkTarget(l)
	if o != nil {
		return push(l, in.nestedProperty(l, o, names), lua.LNumber(vqt.Good), in.vm.Int(in.config.Now().UnixMilli()))
	}
	path, err := in.absolute(path)
	check(l, err)
	var p vqt.Point
	var ok bool
	in.ask(l, func(ctx context.Context) (err error) {
		p, ok, err = in.config.Host.GetValue(ctx, path)
		return err
	})
	if !ok {
		return push(l, lua.LNil, lua.LNumber(vqt.Bad), lua.LNil)
	}
	ms, _ := splitTime(p.Time)
	return push(l, ToLua(in.vm, p.Value), in.vm.Uint(uint64(p.Quality)), in.vm.Int(ms))
}

func (in *Instance) setValue(l *lua.LState) int {
	path, o, names := in.checkTarget(l)
	if o != nil {
		in.assign(l, o, names, l.CheckAny(2))
		return push(l, in.commit(l, o))
	}
	p := in.checkPoint(l)
	in.ask(l, func(ctx context.Context) error { return in.config.Host.SetValue(ctx, path, p) })
	return push(l, lua.LTrue)
}

// checkPoint reads setvalue's v, q, t, d and ns.
func (in *Instance) checkPoint(l *lua.LState) (p vqt.Point) {
	var err error
	v := l.CheckAny(2)
	p.Value, err = fromLua(v, checkType(l, 5, v))
	check(l, err)
	if len(p.Value.Data) > vqt.MaxValueSize {
		check(l, errValueSize)
	}
	if l.Get(3) != lua.LNil {
		p.Quality = checkQuality(l, 3)
	}
	if l.Get(4) == lua.LNil {
		p.Time = in.config.Now().UnixNano()
		return p
	}
	var ns int64
	if l.Get(6) != lua.LNil {
		ns = checkInteger(l, 6, "the nanoseconds", 0, nsPerMS-1)
	}
	p.Time, err = fromMilliseconds(l.Get(4), ns)
	check(l, err)
	return p
}

// checkType gives the type that an argument names, or failing that v's own.
func checkType(l *lua.LState, arg int, v lua.LValue) vqt.Type {
	if l.Get(arg) == lua.LNil {
		return naturalType(v)
	}
	t, ok := typeOf(checkInteger(l, arg, "a type code", 0, 2*codeArray))
	if !ok {
		l.RaiseError("%s is not a code of syslib.model.codes.VariantTypes", describe(l.Get(arg)))
	}
	return t
}
