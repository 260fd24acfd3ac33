package cli

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"

	"go.yaml.in/yaml/v4"
)

func TestYAMLReadsBackAsItsValue(t *testing.T) {
	pieces := []string{"", " ", "\n", "\t", "\r", "a", "#", ": ", "- ", "'", `"`, `\`, "~", "null", "true", "No", "1", "0x", ".", "e", "<<", "é", "\x00", "\x1b", "\u0085", "\u00a0", "\u2028", "\ufeff", "---", "|", "2026-03-01"}
	random := rand.New(rand.NewPCG(1, 2))
	var list []any
	for range 20 * yamlBatch {
		var text string
		for range random.IntN(5) {
			text += pieces[random.IntN(len(pieces))]
		}
		list = append(list, text, map[string]any{text: []any{text, nil, true, -1, 0.5}})
	}
	for _, want := range []any{list, map[string]any{"a": list, "b": list[:yamlBatch], "c": []any{}, "d": "x\n", "e": nil}, []any{}, map[string]any{}, "x", nil} {
		var out bytes.Buffer
		var got any
		if err := writeYAML(&out, want); err != nil {
			t.Fatal(err)
		} else if err := yaml.Unmarshal(out.Bytes(), &got); err != nil {
			t.Fatal(err)
		}
		if gotList, ok := got.([]any); ok && len(gotList) == len(list) {
			for i := range list {
				if !reflect.DeepEqual(gotList[i], list[i]) {
					t.Errorf("%#v came back as %#v", list[i], gotList[i])
				}
			}
		} else if !reflect.DeepEqual(got, want) {
			t.Errorf("%.100s came back as %.100s", fmt.Sprint(want), fmt.Sprint(got))
		}
	}
}

func TestYAMLQuotesWhatOlderReadersTakeForNoText(t *testing.T) {
	var out strings.Builder
	if err := writeYAML(&out, []string{"off", "12:30", "office", "a\nb\n"}); err != nil || out.String() != "- \"off\"\n- \"12:30\"\n- office\n- |\n  a\n  b\n" {
		t.Errorf("got %q, %v", out.String(), err)
	}
}

func BenchmarkYAML(b *testing.B) {
	entries := make([]treeEntry, 10_000)
	for i := range entries {
		entries[i] = treeEntry{Path: fmt.Sprint("/System/Core/Line/tag", i), Kind: "Item", ID: uint64(i) << 16, Enabled: true}
	}
	for b.Loop() {
		if err := writeYAML(io.Discard, entries); err != nil {
			b.Fatal(err)
		}
	}
	b.ReportMetric(float64(b.Elapsed())/float64(b.N*len(entries)), "ns/object")
}
