package kind_test

import (
	"testing"

	"pgregory.net/rapid"

	"penstock/pkg/kind"
)

func TestParseSize(t *testing.T) {
	for text, want := range map[string]kind.Size{"0": 0, "4096": 4096, "16MiB": 16 << 20, "16 mib": 16 << 20, "1.5GB": 1_500_000_000} {
		if got, err := kind.ParseSize(text); err != nil || got != want {
			t.Errorf("%q gave %d, %v; want %d", text, got, err, want)
		}
	}
	for _, text := range []string{"", "-1", "MiB", "1,5GiB", "16 apples", "8EiB"} {
		if got, err := kind.ParseSize(text); err == nil {
			t.Errorf("%q gave %d", text, got)
		}
	}
}

func TestSizeReadsBack(t *testing.T) {
	if got := kind.Size(1536 << 20).String(); got != "1536MiB" {
		t.Errorf("got %s", got)
	}
	rapid.Check(t, func(t *rapid.T) {
		size := kind.Size(rapid.Int64Range(0, 1<<20).Draw(t, "count") << rapid.IntRange(0, 42).Draw(t, "shift"))
		if got, err := kind.ParseSize(size.String()); err != nil || got != size {
			t.Fatalf("%d is written %s, which gave %d, %v", int64(size), size, got, err)
		}
	})
}

// The model reads a component's or core's spec by its type.
func TestSpecsMatchRoles(t *testing.T) {
	for _, d := range kind.All() {
		_, core := d.Spec.(*kind.Core)
		_, connector := d.Spec.(*kind.Component)
		if core != d.Name.IsCore() || (core || connector) != d.Name.IsComponent() {
			t.Errorf("%s has the spec %T", d.Name, d.Spec)
		}
	}
}
