package script

import (
	"context"

	lua "github.com/yuin/gopher-lua"

	"penstock/pkg/kind"
	"penstock/pkg/lua53"
	"penstock/pkg/model"
)

// object is an entry of the model in a script's hands. Scripts keep objects
// between calls, so it is looked up again whenever the model may have changed.
type object struct {
	*model.Object
	generation uint64      // the instance's, when Object was looked up
	custom     *lua.LTable // as the script has edited it; nil until it reads it
}

func (in *Instance) wrap(o *model.Object) lua.LValue {
	if o == nil {
		return lua.LNil
	}
	return &lua.LUserData{Value: &object{Object: o, generation: in.generation}, Metatable: in.objects}
}

// refresh leaves a removed object as it last was.
func (in *Instance) refresh(l *lua.LState, o *object) *object {
	if o.generation == in.generation {
		return o
	}
	if latest := in.byID(l, o.ID); latest != nil {
		if latest.Properties != o.Properties {
			o.custom = nil
		}
		o.Object = latest
	}
	o.generation = in.generation
	return o
}

func (in *Instance) byID(l *lua.LState, id uint64) (o *model.Object) {
	in.ask(l, func(ctx context.Context) (err error) {
		o, err = in.config.Host.ObjectByID(ctx, model.ObjectID(id))
		return err
	})
	return o
}

// byPath gives nil for a path that is not valid, too.
func (in *Instance) byPath(l *lua.LState, path string) (o *model.Object) {
	path, err := in.absolute(path)
	if err != nil || path == "/" {
		return nil
	}
	in.ask(l, func(ctx context.Context) (err error) {
		o, err = in.config.Host.Object(ctx, path)
		return err
	})
	return o
}

// absolute resolves a path against the buffer's component.
func (in *Instance) absolute(path string) (string, error) {
	base := "/"
	if path != "" && path[0] != '/' {
		if owner := in.config.Host.Owner(in.config.Self.Path); owner != nil {
			base = owner.Path
		}
	}
	return model.Resolve(base, path)
}

// find gives the object that the first argument specifies, or nil.
func (in *Instance) find(l *lua.LState) *model.Object {
	spec := l.Get(1)
	if path, ok := spec.(lua.LString); ok {
		return in.byPath(l, string(path))
	}
	if o, ok := unwrap[*object](spec); ok {
		return in.refresh(l, o).Object
	}
	id, negative, _, ok := lua53.Integer(spec)
	if !ok || negative {
		l.RaiseError("a path, an object or an id is expected, not %s", describe(spec))
	}
	return in.byID(l, id)
}

// checkPath gives the path that the first argument specifies. One that the
// script wrote out need not exist, and is left as it is.
func (in *Instance) checkPath(l *lua.LState) string {
	if path, ok := l.Get(1).(lua.LString); ok {
		return string(path)
	}
	o := in.find(l)
	if o == nil {
		l.RaiseError("there is no object with the id %s", describe(l.Get(1)))
	}
	return o.Path
}

func (in *Instance) checkAbsolutePath(l *lua.LState) string {
	path, err := in.absolute(in.checkPath(l))
	check(l, err)
	return path
}

func (in *Instance) objectMetatable() *lua.LTable {
	method := func(f func(*lua.LState, *object) lua.LValue) lua.LGFunction {
		return func(l *lua.LState) int {
			o, ok := unwrap[*object](l.Get(1))
			if !ok {
				l.RaiseError("call an object's methods with a colon, as in object:path()")
			}
			return push(l, f(l, in.refresh(l, o)))
		}
	}
	path := method(func(_ *lua.LState, o *object) lua.LValue { return lua.LString(o.Path) })
	methods := in.newTable(map[string]lua.LGFunction{
		"path":     path,
		"numid":    method(func(_ *lua.LState, o *object) lua.LValue { return in.vm.Uint(o.ID) }),
		"type":     method(func(_ *lua.LState, o *object) lua.LValue { return lua.LString(o.Kind) }),
		"parent":   method(func(l *lua.LState, o *object) lua.LValue { return in.wrap(in.byPath(l, model.Dir(o.Path))) }),
		"child":    method(in.child),
		"children": method(in.children),
		"enabled":  method(in.enabled),
		"good":     method(in.good),
		"commit":   method(in.commit),
	})
	return in.newMetatable("object", map[string]lua.LGFunction{
		"__tostring": path,
		"__eq": func(l *lua.LState) int {
			a, _ := unwrap[*object](l.Get(1))
			b, _ := unwrap[*object](l.Get(2))
			return push(l, lua.LBool(a != nil && b != nil && a.ID == b.ID))
		},
		"__index": method(func(l *lua.LState, o *object) lua.LValue {
			name := l.ToString(2)
			if v := methods.RawGetString(name); v != lua.LNil {
				return v
			}
			return in.property(l, o, propertyNames()[name])
		}),
		"__newindex": method(func(l *lua.LState, o *object) lua.LValue {
			in.assign(l, o, []string{l.ToString(2)}, l.Get(3))
			return lua.LNil
		}),
	})
}

func (in *Instance) child(l *lua.LState, o *object) lua.LValue {
	name := in.checkText(l, 2)
	if name == "" {
		return lua.LNil
	}
	return in.wrap(in.byPath(l, o.Path+"/"+model.Escape(name)))
}

func (in *Instance) children(l *lua.LState, o *object) lua.LValue {
	var children []*model.Object
	in.wait(l, func(ctx context.Context) (err error) {
		children, err = in.config.Host.Children(ctx, o.Path)
		return err
	})
	list := l.CreateTable(len(children), 0)
	for _, child := range children {
		list.Append(in.wrap(child))
	}
	return list
}

// enabled is false below a disabled object too.
func (in *Instance) enabled(l *lua.LState, o *object) lua.LValue {
	enabled := o.Spec.Base().Enabled
	for path := model.Dir(o.Path); enabled && path != "/"; path = model.Dir(path) {
		ancestor := in.byPath(l, path)
		enabled = ancestor == nil || ancestor.Spec.Base().Enabled
	}
	return lua.LBool(enabled)
}

func (in *Instance) good(l *lua.LState, o *object) lua.LValue {
	var good bool
	in.wait(l, func(ctx context.Context) (err error) {
		good, err = in.config.Host.Good(ctx, o.Path)
		return err
	})
	return lua.LBool(good)
}

func (in *Instance) getObject(l *lua.LState) int { return push(l, in.wrap(in.find(l))) }

func (in *Instance) self(l *lua.LState) *model.Object {
	return in.refresh(l, &in.buffer).Object
}

func (in *Instance) getSelf(l *lua.LState) int { return push(l, in.wrap(in.self(l))) }

func (in *Instance) getSelfPath(l *lua.LState) int { return push(l, lua.LString(in.self(l).Path)) }

// componentPath makes a function that finds the nearest component of some kinds.
func (in *Instance) componentPath(wanted func(kind.Name) bool) lua.LGFunction {
	return func(l *lua.LState) int {
		path := in.self(l).Path
		if l.Get(1) != lua.LNil {
			path = in.checkAbsolutePath(l)
		}
		for o := in.config.Host.Owner(path); o != nil; o = in.config.Host.Owner(model.Dir(o.Path)) {
			if wanted(o.Kind) {
				return push(l, lua.LString(o.Path))
			}
		}
		return push(l, lua.LNil)
	}
}

func (in *Instance) getParentPath(l *lua.LState) int {
	if parent := model.Dir(in.checkAbsolutePath(l)); parent != "/" {
		return push(l, lua.LString(parent))
	}
	return push(l, lua.LNil)
}

func (in *Instance) splitPath(l *lua.LState) int {
	path := in.checkAbsolutePath(l)
	return push(l, lua.LString(model.Dir(path)), lua.LString(model.Base(path)))
}

func (in *Instance) getPropertyID(l *lua.LState) int {
	o, name := in.find(l), l.OptString(2, itemValue)
	if path, ok := l.Get(1).(lua.LString); ok && o == nil {
		if owner, names := in.cutProperty(l, string(path)); owner != nil {
			o, name = owner.Object, names[0]
		}
	}
	if o == nil || o.Kind != kind.ItemKind || name != itemValue {
		return push(l, lua.LNil)
	}
	return push(l, in.vm.Uint(model.ValueID(o.ID)))
}

func getPropertyName(l *lua.LState) int {
	if id := uint64(checkInteger(l, 1, "a property's id", 0, 1<<53)); id > leastID && id == model.ValueID(model.ObjectID(id)) {
		return push(l, lua.LString(itemValue))
	}
	return push(l, lua.LNil)
}
