package modelfile_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"penstock/pkg/model"
	"penstock/pkg/model/modelfile"
	penstockv1 "penstock/proto/penstock/v1"
)

func export(t failer, tree *model.Tree) string {
	t.Helper()
	var objects []*penstockv1.Object
	for o := range tree.Walk("/") {
		objects = append(objects, o.Public())
	}
	var text strings.Builder
	if err := modelfile.Write(&text, objects); err != nil {
		t.Fatalf("write: %v", err)
	}
	return text.String()
}

func appliesBack(t failer, tree *model.Tree) string {
	t.Helper()
	text := export(t, tree)
	if after, result, err := apply(tree, text, "m.yaml"); err != nil || after != tree {
		t.Fatalf("got %v, %v from\n%s", result.Differences, err, text)
	}
	return text
}

func TestExport(t *testing.T) {
	tree := mustApply(t, founded(t), readFile(t, "testdata/plant.yaml"))
	text := appliesBack(t, tree)
	const want = "  - path: /System/Core/Plant1/ToKafka\n    kind: Buffer\n    script: |\n      local iter, sink = ...\n"
	if !strings.HasPrefix(text, "objects:\n") || !strings.Contains(text, want) {
		t.Errorf("got\n%s", text)
	}
	if copied := export(t, mustApply(t, founded(t), text)); copied != text {
		t.Errorf("a new system holds\n%s", copied)
	}
}

func TestExportHidesSecrets(t *testing.T) {
	tree := mustApply(t, founded(t), `objects: [{path: /System/Core/B, kind: Buffer, sink: {mqtt: {broker: b, username: u, password: hunter2}}}]`)
	text := appliesBack(t, tree)
	if strings.Contains(text, "hunter2") {
		t.Errorf("the password shows in\n%s", text)
	}
	if _, _, err := apply(founded(t), text, "m.yaml"); !strings.Contains(fmt.Sprint(err), "sink.mqtt.password: <redacted> stands for a stored secret") {
		t.Errorf("a new system said %v", err)
	}
}

func TestExportLeavesOutRemovals(t *testing.T) {
	text := "objects:\n- {path: /System/Core/Old/B, kind: Buffer}\n- {path: /System/Core/Older, kind: Item}\n"
	for i := range 600 { // several batches, one of which is left out whole
		text += fmt.Sprintf("- {path: /System/Core/Old/i%d, kind: Item}\n", i)
	}
	tree := mustApply(t, founded(t), text)
	if got := strings.Count(appliesBack(t, tree), "- path"); got != tree.Len() {
		t.Errorf("wrote %d objects of %d", got, tree.Len())
	}
	tree, _, err := change(tree, &penstockv1.Edit{Operation: penstockv1.Operation_OPERATION_REMOVE, Path: "/System/Core/Old"})
	if err != nil {
		t.Fatal(err)
	}
	if text := appliesBack(t, tree); strings.Contains(text, "/Old/") || !strings.Contains(text, "/Older") {
		t.Errorf("got\n%s", text)
	}
}

func TestAnyPropertiesApplyBack(t *testing.T) {
	pieces := rapid.SampledFrom([]string{
		"\n", "\r\n", " ", "\t", "#", ": ", "- ", "<<", "~", "null", "True", "no", "007", "1e400", "1.0", "0x1F", "2026-03-01",
		"---", "...", "'", `"`, `\`, "|", "&a", "*a", "!a", "=", "?", "\ufeff", "\u2028", "\u0085", "\u00a0", "\x00", "é", "e\u0301", "😀", "text",
		strings.Repeat("long ", 30),
	})
	text := rapid.OneOf(rapid.String(), rapid.Map(rapid.SliceOfN(pieces, 0, 5), func(s []string) string { return strings.Join(s, "") }))
	number := rapid.SampledFrom([]json.Number{"0", "-0", "1.0", "1e400", "1E+2", "18446744073709551617"})
	scalar := rapid.OneOf(text.AsAny(), number.AsAny(), rapid.Bool().AsAny())
	cell := rapid.OneOf(scalar, rapid.Just[any](nil), rapid.SliceOfN(scalar, 0, 2).AsAny())
	rapid.Check(t, func(t *rapid.T) {
		properties, _ := json.Marshal(map[string]any{
			"script": text.Draw(t, "script"),
			"limits": map[string]any{"max_size": rapid.SampledFrom([]any{1024, "1024", "1 KiB"}).Draw(t, "size")},
			"custom": map[string]any{
				"properties": rapid.MapOfN(text, scalar, 0, 3).Draw(t, "properties"),
				"tables":     map[string]any{"t": rapid.SliceOfN(rapid.MapOfN(text, cell, 0, 3), 0, 2).Draw(t, "table")},
			},
		})
		path, err := model.Clean("/System/Core/Z" + model.Escape(text.Draw(t, "name")))
		if err != nil {
			path = "/System/Core/Z"
		}
		tree, _, err := change(founded(t), &penstockv1.Edit{
			Operation: penstockv1.Operation_OPERATION_PUT, Path: path, Kind: "Buffer", Properties: string(properties),
		})
		if err != nil {
			t.Fatal(err)
		}
		appliesBack(t, tree)
	})
}
