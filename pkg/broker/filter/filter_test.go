package filter_test

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"penstock/pkg/broker/filter"
)

func TestFiltersMatchAsMQTTSays(t *testing.T) {
	for f, want := range map[string]string{
		"#": "a a/ a/b a/b/c /a", "a/#": "a a/ a/b a/b/c", "+": "a", "a/+": "a/ a/b", "+/+": "a/ a/b /a",
		"/+": "/a", "+/b/#": "a/b a/b/c", "$SYS/#": "$SYS/b", "a/b": "a/b", "A": "",
	} {
		got := slices.DeleteFunc(strings.Fields("a a/ a/b a/b/c /a $SYS/b"), func(topic string) bool { return !filter.Match(f, topic) })
		if strings.Join(got, " ") != want {
			t.Errorf("%s matches %q, want %q", f, got, want)
		}
	}
}

func TestAnIndexFindsWhatMatches(t *testing.T) {
	levels := func(of ...string) *rapid.Generator[[]string] { return rapid.SliceOfN(rapid.SampledFrom(of), 1, 4) }
	rapid.Check(t, func(t *rapid.T) {
		var index filter.Index[string]
		held := map[string]bool{}
		for range 30 {
			f := strings.Join(levels("a", "", "$a", "+").Draw(t, "filter"), "/") + rapid.SampledFrom([]string{"", "/#"}).Draw(t, "end")
			if held[f] = rapid.IntRange(0, 3).Draw(t, "kept") > 0; held[f] {
				index.Put(f, f)
			} else {
				index.Delete(f)
			}
		}
		topic := strings.Join(levels("a", "b", "", "$a").Draw(t, "topic"), "/")
		found := map[string]int{}
		index.Match(topic, func(f string) { found[f]++ })
		for f, kept := range held {
			prefix, _ := filter.Prefix(f)
			if want := kept && filter.Match(f, topic); found[f] > 1 || (found[f] == 1) != want || want && !strings.HasPrefix(topic, prefix) {
				t.Fatalf("%q was found %d times for %q", f, found[f], topic)
			}
		}
	})
}
