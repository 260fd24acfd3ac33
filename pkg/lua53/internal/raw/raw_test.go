package raw

import (
	"reflect"
	"runtime"
	"testing"

	lua "github.com/yuin/gopher-lua"
)

func TestTableHasTheLayoutOfLTable(t *testing.T) {
	ours, theirs := reflect.TypeFor[Table](), reflect.TypeFor[lua.LTable]()
	if ours.NumField() != theirs.NumField() {
		t.Fatalf("LTable has %d fields", theirs.NumField())
	}
	for i := range ours.NumField() {
		if a, b := ours.Field(i), theirs.Field(i); a.Name != b.Name || a.Type != b.Type || a.Offset != b.Offset {
			t.Errorf("%+v differs from %+v", a, b)
		}
	}
}

func TestThreadHasTheLayoutOfLState(t *testing.T) {
	var compare func(ours, theirs reflect.Type)
	compare = func(ours, theirs reflect.Type) {
		for a := range ours.Fields() {
			switch b, _ := theirs.FieldByName(a.Name); {
			case a.Name == "_":
			case a.Offset != b.Offset || a.Type.Kind() != b.Type.Kind():
				t.Errorf("%+v differs from %+v", a, b)
			case a.Type.Kind() == reflect.Pointer:
				compare(a.Type.Elem(), b.Type.Elem())
			}
		}
	}
	compare(reflect.TypeFor[Thread](), reflect.TypeFor[lua.LState]())
}

func TestRegisters(t *testing.T) {
	l := lua.NewState(lua.Options{SkipOpenLibs: true})
	defer l.Close()
	want := []lua.LValue{lua.LString("a"), lua.LTrue}
	for _, v := range want {
		l.Push(v)
	}
	if got := ThreadOf(l).Stack().Values(); !reflect.DeepEqual(got, want) {
		t.Error(got)
	}
}

func TestBoxedNumbersKeepTheirValues(t *testing.T) {
	var numbers Numbers
	values, pages := make([]lua.LValue, 320), map[uintptr]bool{}
	for i := range values {
		values[i] = numbers.Box(float64(i) / 2)
		pages[Address(values[i])] = true
	}
	runtime.GC()
	for i, v := range values {
		if v != lua.LNumber(i)/2 {
			t.Fatalf("number %d is %v", i, v)
		}
	}
	if len(pages) != len(values)*8/PageSize {
		t.Errorf("the numbers take %d pages", len(pages))
	}
}
