package model_test

import (
	"errors"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"penstock/pkg/model"
)

func TestResolve(t *testing.T) {
	for name, want := range map[string]string{"b": "/a/b", "b/c/": "/a/b/c", "/b": "/b", "km^/": "/a/km^/", "x^^/": "/a/x^^"} {
		if got, err := model.Resolve("/a", name); got != want {
			t.Errorf("%q gave %q, %v; want %q", name, got, err, want)
		}
	}
	for name, want := range map[string]string{
		"": "empty", "b//c": "empty name", "../b": `".."`, "m^2": "escapes nothing", "b^": "escapes nothing",
		"b\n": "control character", "\xff": "UTF-8", strings.Repeat("b", 1024): "longer", strings.Repeat("b/", 32): "deep",
	} {
		if _, err := model.Resolve("/a", name); !errors.Is(err, model.ErrInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("%.20q gave %v, want %s", name, err, want)
		}
	}
}

func TestEscapedNamesComeBack(t *testing.T) {
	name := rapid.StringMatching(`[/^aé ]{1,4}`)
	rapid.Check(t, func(t *rapid.T) {
		a, b := name.Draw(t, "a"), name.Draw(t, "b")
		dir := "/" + model.Escape(a)
		path, err := model.Resolve(dir, "x"+model.Escape(b))
		equal(t, err, nil)
		equal(t, strings.Join(model.Split(path), "|"), a+"|x"+b)
		equal(t, model.Dir(path), dir)
		equal(t, model.Base(path), "x"+b)
		equal(t, model.Within(path, dir), true)
		equal(t, model.Within(dir+model.Escape(b), dir), false)
	})
}
