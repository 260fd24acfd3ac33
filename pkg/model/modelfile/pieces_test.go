package modelfile

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	penstockv1 "penstock/proto/penstock/v1"
)

const (
	itemA = "- path: /System/Core/a\n  kind: Item\n"
	itemB = "- path: /System/Core/b\n  kind: Item\n  units: bar\n"
	itemC = "- {path: /System/Core/c, kind: Item}\n"
)

func TestAPlainListIsReadInPieces(t *testing.T) {
	pieces := 0
	for _, err := range inPieces([]byte("# tags\nobjects: # all\n\n# first\n"+itemA+itemB+"\n# last\n"+itemC), 40) {
		if pieces++; err != nil {
			t.Fatal(err)
		}
	}
	if pieces < 2 {
		t.Fatalf("got %d pieces, want several", pieces)
	}
}

// FuzzPiecesMeanWhatTheWholeDoes tries every size, and compares the edits with their lines.
func FuzzPiecesMeanWhatTheWholeDoes(f *testing.F) {
	for _, text := range []string{
		itemA + itemB + itemC,
		itemA + itemB + itemA,
		itemA + "  description: \"x\n" + itemB + "\"\n" + itemC,
		itemA + "  description: |+\n    x\n\n" + itemB,
		itemA + "  description: 'x\u2028y'\n" + itemB + itemC,
		itemA + "  units: &u m\n" + itemC + itemB + "  description: *u\n",
		itemA + "x-spare:\n" + itemB + itemC,
		itemA + "---\nobjects:\n  - {path: /System/Core/d, kind: Item}\n" + itemB,
		itemA + "---\nobjects:\n" + itemB + itemC,
		itemA + "...\n" + itemB,
		itemA + itemC + "objects:\n" + itemB,
		itemA + itemB + "  nosuch: 1\n" + itemC,
	} {
		f.Add("objects:\n" + text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if len(text) > 400 || strings.Contains(text, "_file") { // which could be any file of this machine
			return
		}
		want, fault := parse([]byte(text), "m.yaml", len(text))
		for size := range len(text) {
			got, err := parse([]byte(text), "m.yaml", size)
			// Of two faults, either may be found first.
			if (err == nil) != (fault == nil) || !slices.EqualFunc(got, want, func(a, b *penstockv1.Edit) bool { return proto.Equal(a, b) }) {
				t.Fatalf("in pieces of %d: got %v, %v; want %v, %v", size, got, err, want, fault)
			}
		}
	})
}

func BenchmarkRead(b *testing.B) {
	text := []byte("objects:\n")
	for i := range 200_000 {
		text = fmt.Appendf(text, "  - path: /System/Core/Plant1/Line3/site1/line3/pump%d/pressure\n    kind: Item\n    units: bar\n", i)
	}
	for b.Loop() {
		if _, err := parse(text, "m.yaml", pieceSize); err != nil {
			b.Fatal(err)
		}
	}
}
